"""Time each reader beside the plain library call, and time `s4kit predict`.

python scripts/benchmark_data.py readers [WORD ...]
python scripts/benchmark_data.py predict [WORD ...]

Words keep only the rows whose names hold one of them. The files are made up, and in the page cache.
"""

import argparse
import contextlib
import io
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import data_files as files
import runs
import torch
from measure import seconds_each

from s4kit.cli import main
from s4kit.data import DataSource, Pathfinder, Store

type Writer = Callable[[Path, int], files.Written]

# Each with a small and a large count of what its name begins with.
READERS: dict[str, tuple[Writer, int, int]] = {
    "clips, WAV": (files.clips, 50, 3000),
    "clips, FLAC": (partial(files.clips, suffix="flac"), 50, 1000),
    "clips, WAV from 44.1 kHz": (partial(files.clips, rate=44100), 50, 1000),
    "clips, to µ-law": (files.quantized_clips, 50, 2000),
    "rows, ISO dates": (files.table, 1000, 500_000),
    "rows, German": (
        partial(files.table, dates="%d.%m.%Y %H:%M", sep=";", decimal=","),
        1000,
        200_000,
    ),
    "rows, American": (partial(files.table, dates="%b %d, %Y %I:%M %p"), 1000, 200_000),
    "rows, 100 for each id": (
        lambda at, count: files.table(at, count, count // 100),
        1000,
        500_000,
    ),
    "rows, with $ and commas": (files.prices, 1000, 200_000),
    "series, .ts": (partial(files.series, suffix="ts"), 100, 20_000),
    "series, .tsv": (partial(files.series, suffix="tsv"), 100, 20_000),
    "series, .npz": (partial(files.series, suffix="npz"), 100, 50_000),
    "words, by character": (partial(files.text, unit="character"), 20_000, 3_000_000),
    "words, by word": (partial(files.text, unit="word"), 20_000, 3_000_000),
    "images, MNIST": (files.mnist, 600, 60_000),
    "images, CIFAR-10": (files.cifar, 600, 60_000),
    "images, Pathfinder": (files.pathfinder, 100, 3000),
    "texts, ListOps": (files.listops, 90, 15_000),
    "texts, IMDB": (files.imdb, 100, 10_000),
    "pairs, AAN": (files.aan, 90, 3000),
}
PREDICTIONS = {
    "clips, WAV": ("experiment=classify",),
    "series, .tsv": ("experiment=classify",),
    "rows, 100 for each id": ("experiment=forecast", "dataset.horizon=12"),
}
BRIEF = "trainer.max_steps=2", "train.test=false", "trainer.enable_progress_bar=false"


def read(source: DataSource) -> None:
    splits = source.load(Store(Path(), download=False))
    if isinstance(source, Pathfinder):  # which opens an image only when a batch needs it
        for part in splits.train, splits.val, splits.test:
            part[torch.arange(len(part))]


def written(name: str) -> Iterator[tuple[int, files.Written]]:
    """The small files, and then the large ones."""
    write, *counts = READERS[name]
    for count in counts:
        with tempfile.TemporaryDirectory() as folder:
            yield count, write(Path(folder), count)


def time_readers(names: list[str]) -> None:
    print("| Input | Small | s4kit, ms | Plain, ms | Large | s4kit, ms | Plain, ms | Ratio |")
    print("|---" * 8 + "|")
    for name in names:
        row = f"| {name} |"
        for count, (source, plain) in written(name):
            ours, floor = seconds_each([partial(read, source), plain])
            row += f" {count:,} | {1e3 * ours:,.0f} | {1e3 * floor:,.0f} |"
        print(f"{row} {ours / floor:.1f} |", flush=True)


def time_predictions(names: list[str]) -> None:
    print(f"Python with torch starts in {process_seconds('-c', 'import torch'):.1f} s.\n")
    print("| Input | Count | Whole command, s | After start-up, s |\n|---|---|---|---|")
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            run, out = Path(folder) / "run", Path(folder) / "out.csv"
            for count, (source, _) in written(name):
                if not run.exists():
                    places = f"dataset.path={source.path}", f"hydra.run.dir={run}"
                    if runs.finish(runs.start([*PREDICTIONS[name], *BRIEF, *places], out)) != 0:
                        raise SystemExit(out.read_text())
                command = ["predict", f"ckpt={run}/checkpoints/last.ckpt", f"input={source.path}"]
                command += [f"out={out}", "overwrite=true"]
                whole = process_seconds("-m", "s4kit", *command)
                with contextlib.redirect_stdout(io.StringIO()):
                    [warm] = seconds_each([partial(main, command)])
                print(f"| {name} | {count:,} | {whole:.1f} | {warm:.2f} |", flush=True)


def process_seconds(*arguments: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("what", choices=["readers", "predict"])
    parser.add_argument("words", nargs="*", default=[""])
    options = parser.parse_args()
    rows, timer = (
        (READERS, time_readers) if options.what == "readers" else (PREDICTIONS, time_predictions)
    )
    timer([name for name in rows if any(word in name for word in options.words)])
