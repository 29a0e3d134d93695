"""`s4kit generate`: samples from a checkpoint."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import rich
from rich.table import Table
from rich.text import Text

from s4kit.cli.options import parse_options
from s4kit.ops.backends import use_backend
from s4kit.tasks import generation
from s4kit.tasks.samples import REPORT, prepare_folder
from s4kit.training.checkpoints import load
from s4kit.training.devices import accelerator_for, working_backend

SYNONYMS = {"temp": "temperature", "class": "label", "save_dir": "out"}
ROWS_SHOWN = 40


@dataclass
class Options:
    ckpt: str = ""
    out: str = ""
    n_samples: int | None = None
    l_sample: int | None = None
    prompt: list[str] = field(default_factory=list)
    prompt_file: list[str] = field(default_factory=list)
    l_prefix: int | None = None
    label: list[str] = field(default_factory=list)
    temperature: float = 1.0
    top_k: int | None = None
    top_p: float = 1.0
    seed: int = 0
    n_batch: int = 64
    backend: str = "auto"
    progress: bool = True
    overwrite: bool = False
    trust: bool = False


def generate(arguments: Sequence[str]) -> None:
    options = parse_options(Options, arguments, SYNONYMS)
    prompts: list[str | Path] = [*options.prompt, *map(Path, options.prompt_file)]
    with use_backend(options.backend):
        device = accelerator_for(options.backend)
        working_backend(device)
        model = load(Path(options.ckpt).expanduser(), trust=options.trust).to(device)
        _refuse_files_as_text(model, options.prompt)
        out = Path(options.out or time.strftime("samples/%Y-%m-%d/%H-%M-%S")).expanduser()
        made = [folder for folder in (out, *out.parents) if not folder.exists()]
        prepare_folder(out, options.overwrite)  # fail before the long wait
        try:
            samples = generation.generate(
                model,
                options.n_samples,
                options.l_sample,
                prompt=prompts or None,
                l_prefix=options.l_prefix,
                label=options.label or None,
                temperature=options.temperature,
                top_k=options.top_k,
                top_p=options.top_p,
                seed=options.seed,
                n_batch=options.n_batch,
                progress=options.progress,
            )
        finally:
            with suppress(OSError):  # a refused request leaves no empty folder
                for folder in made:
                    folder.rmdir()
    samples.save(out, options.overwrite)
    rows = samples.report()
    table = Table(*rows[0], box=None)
    for row in rows[:ROWS_SHOWN]:
        table.add_row(*(Text(f"{v:.3f}" if isinstance(v, float) else str(v)) for v in row.values()))
    rich.print(table)
    if len(rows) > ROWS_SHOWN:
        print(f"{REPORT} lists all {len(rows):,}.")
    print(f"Saved in {out}")


def _refuse_files_as_text(model: Any, prompts: list[str]) -> None:
    """For sound and images prompt=FILE reads the file, so it is an easy slip with text."""
    for prompt in prompts:
        if model.schema.unit and "." in prompt and Path(prompt).is_file():
            raise ValueError(f"prompt is the text itself. For the file, use prompt_file={prompt}.")
