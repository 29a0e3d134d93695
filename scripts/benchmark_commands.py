"""Time the commands: their start, each task's steps, checkpoints, and a run that shares its cores.

The data is generated, in the shapes of each recipe's own.
"""

import argparse
import io
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, chdir, redirect_stderr, redirect_stdout
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np
import pytorch_lightning as pl
import soundfile
import torch
from measure import seconds_each

import s4kit
from s4kit.cli import main
from s4kit.training.checkpoints import Checkpoint

RECIPES = {
    "digits": "",
    "mnist": "data_dir=.",
    "classify": "dataset.path=series.npz",
    "synthetic": "",
    "forecast": "dataset.path=table.csv dataset.target=y dataset.horizon=24",
    "digits-vae": "",
    "digits-gen": "",
    "text-gen": "dataset.path=text.txt",
    "audio-gen": "dataset.path=audio",
}
MODELS = {
    "small": "",
    "large": "model.d_model=1024 model.n_layers=16 loader.batch_size=1 trainer.limit_val_batches=1",
}
STEPS, WARM_UP, REPEATS = 24, 4, 3

_folders = (f"hydra.run.dir=run{index}" for index in count())


def write_data() -> None:
    random = np.random.default_rng(0)
    np.savez("series.npz", x=random.normal(size=(2000, 500, 3)), y=random.integers(5, size=2000))
    np.savetxt("table.csv", random.normal(size=20_000).cumsum(), header="y", comments="")
    Path("text.txt").write_bytes(random.integers(32, 127, 500_000, np.uint8).tobytes())
    for folder in "audio", "mnist":
        Path(folder).mkdir()
    for clip in range(20):
        soundfile.write(f"audio/{clip}.wav", random.uniform(-1, 1, 80_000), 8000)
    for split in "train", "t10k":
        for kind, shape in ("images-idx3", (4000, 28, 28)), ("labels-idx1", (4000,)):
            header = np.array([0x800 + len(shape), *shape], ">u4").tobytes()
            values = random.integers(10, size=shape, dtype=np.uint8).tobytes()
            Path(f"mnist/{split}-{kind}-ubyte").write_bytes(header + values)


def train(*overrides: str) -> Path:
    with redirect_stdout(io.StringIO()), redirect_stderr(sys.stdout):
        main(["train", folder := next(_folders), "train.test=false", *overrides])
    return Path(folder.partition("=")[2], "checkpoints/last.ckpt")


def start_up() -> Iterator[Sequence[str]]:
    """Whole processes, from their start to their exit."""
    file = train("trainer.max_steps=1")
    yield "Command", "Seconds"
    for command in (
        ("python", "-c", "import s4kit"),
        ("s4kit", "--help"),
        ("s4kit", "train", "model.d_modle=8"),
        ("python", "-c", "import torch"),
        ("python", "-c", "from s4kit import S4Block"),
        ("python", "-c", f"import s4kit; s4kit.load('{file}')"),
        ("s4kit", "doctor"),
        ("python", "-c", "import pytorch_lightning"),
        ("s4kit", "train", "trainer.max_steps=1"),
        ("s4kit", "eval", f"train.ckpt={file}"),
    ):
        seconds = statistics.median(_process(*command) for _ in range(REPEATS))
        yield " ".join(command).replace(str(file), "FILE"), f"{seconds:.2f}"


def _process(program: str, *arguments: str) -> float:
    module = () if program == "python" else ("-m", program)
    started = time.perf_counter()
    done = subprocess.run([sys.executable, *module, *arguments], capture_output=True, check=False)
    if done.returncode and b"Did you mean" not in done.stderr:
        raise RuntimeError(done.stderr.decode())
    return time.perf_counter() - started


class Stopwatch(pl.Callback):
    """The seconds that each part of each batch takes, from the end of the batch before."""

    latest: Stopwatch

    def __init__(self) -> None:
        self.batches: dict[str, list[dict[str, float]]] = defaultdict(list)
        self.parts: dict[str, float] = defaultdict(float)
        self.since = time.perf_counter()
        Stopwatch.latest = self

    def lap(self, part: str, *_: Any) -> None:
        before, self.since = self.since, time.perf_counter()
        self.parts[part] += self.since - before

    def end(self, kind: str) -> None:
        self.lap("rest")
        self.batches[kind].append(self.parts | {"all": sum(self.parts.values())})
        self.parts.clear()

    def median(self, kind: str, part: str) -> float:
        batches = self.batches[kind]
        return statistics.median(b[part] for b in batches[min(WARM_UP, len(batches) - 1) :])

    def on_train_start(self, trainer: pl.Trainer, module: Any) -> None:
        module.task.register_forward_pre_hook(partial(self.lap, "rest"))
        module.task.register_forward_hook(partial(self.lap, "model"))
        trainer.optimizers[0].register_step_post_hook(partial(self.lap, "optimiser"))

    def on_before_backward(self, *_: Any) -> None:
        self.lap("rest")

    def on_after_backward(self, *_: Any) -> None:
        self.lap("model")

    def on_train_batch_end(self, *_: Any) -> None:
        self.end("train")

    def on_validation_batch_end(self, *_: Any) -> None:
        self.end("val")

    def on_train_end(self, _trainer: pl.Trainer, module: Any) -> None:
        self.lap("rest")
        for _ in islice(module.train_dataloader(), STEPS):
            self.end("loader")


def steps(recipes: Sequence[str]) -> Iterator[Sequence[str]]:
    """The optimiser's share includes clipping and the check for NaN."""
    shares = "Loader", "Optimiser", "Lightning and logs"
    yield "Experiment", "Step, ms", *shares, "Validation batch, ms", "Outside the model"
    for recipe in recipes:
        train(
            *(f"experiment={recipe}", *RECIPES[recipe].split(), f"trainer.max_steps={STEPS}"),
            *(f"trainer.val_check_interval={STEPS}", "trainer.check_val_every_n_epoch=null"),
            *(f"trainer.limit_val_batches={STEPS}", "callbacks.samples=null"),
            "+callbacks.stopwatch._target_=__main__.Stopwatch",
        )
        median = Stopwatch.latest.median
        step, batch, loader = (median(kind, "all") for kind in ("train", "val", "loader"))
        parts = loader, median("train", "optimiser"), median("train", "rest") - loader
        yield (
            *(recipe, f"{1e3 * step:.1f}", *(f"{part / step:.1%}" for part in parts)),
            *(f"{1e3 * batch:.1f}", f"{median('val', 'rest') / batch:.0%}"),
        )


def checkpoints() -> Iterator[Sequence[str]]:
    """Each beside torch's own call, which checks nothing. Both saves wait for the disk."""

    def plain_save(content: Any) -> None:
        with Path("plain.ckpt").open("wb") as file:
            torch.save(content, file)
            os.fsync(file.fileno())

    yield "Model", "MB", "Save, ms", "torch.save", "Read, ms", "s4kit.load", "torch.load"
    for name, overrides in MODELS.items():
        file = train("trainer.max_steps=1", *overrides.split())
        checkpoint = Checkpoint.read(file)
        calls = partial(checkpoint.write, Path("copy.ckpt")), partial(plain_save, vars(checkpoint))
        calls += tuple(partial(read, file) for read in (Checkpoint.read, s4kit.load, torch.load))
        times = (f"{1e3 * seconds:.0f}" for seconds in seconds_each(calls))
        yield name, f"{file.stat().st_size / 1e6:.1f}", *times


def sharing() -> Iterator[Sequence[str]]:
    """Two epochs of the default run, with OpenMP's own spin count and with the command's."""
    yield "Other busy processes", "GOMP_SPINCOUNT=300000, seconds", "s4kit's default"
    for others in 0, 1:
        with ExitStack() as cleanup:
            for _ in range(others):
                busy = subprocess.Popen([sys.executable, "-c", "while True: pass"])
                cleanup.enter_context(busy)
                cleanup.callback(busy.kill)
            yield str(others), *map(_fit_seconds, ({"GOMP_SPINCOUNT": "300000"}, {}))


def _fit_seconds(spin: dict[str, str]) -> str:
    folder = next(_folders)
    command = [sys.executable, "-m", "s4kit", "train", "trainer.max_epochs=2", folder]
    usual = {name: value for name, value in os.environ.items() if name != "GOMP_SPINCOUNT"}
    subprocess.run(command, env=usual | spin, capture_output=True, check=True)
    results = Path(folder.partition("=")[2], "metrics.json")
    return f"{json.loads(results.read_text())['seconds']:.1f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["start", "steps", "checkpoints", "sharing"])
    parser.add_argument("--recipes", nargs="+", choices=RECIPES, default=list(RECIPES))
    options = parser.parse_args()
    tables = {"start": start_up, "checkpoints": checkpoints, "sharing": sharing}
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        write_data()
        for row in tables.get(options.what, partial(steps, options.recipes))():
            print("|", " | ".join(row), "|", flush=True)
