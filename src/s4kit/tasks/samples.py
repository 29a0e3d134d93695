"""What `s4kit.generate` returns, and the folder that it is saved in."""

import json
import math
import operator
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from s4kit.tasks.media import Medium, Pictures

REPORT = "samples.json"


@dataclass(frozen=True)
class Samples:
    """`samples[i]` is a string, a waveform, or an image's bytes as (height, width, colours)."""

    medium: Medium
    values: Tensor  # (count, length), with the prompts; a VAE's may have channels too
    log_likelihood: Tensor  # (count), in nats: of what follows each prompt, under the model itself
    prompt_lengths: list[int]
    labels: list[str] | None = None

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return [*map(self.medium.decode, self.values[index])]
        return self.medium.decode(self.values[operator.index(index)])

    def __repr__(self) -> str:
        return f"<{len(self)} samples of length {self.values.shape[1]}>"

    def _repr_png_(self) -> bytes | None:
        """A notebook shows images as their grid."""
        is_images = isinstance(self.medium, Pictures)
        return next(self.medium.files(self.values))[1] if is_images else None

    def report(self) -> list[dict[str, Any]]:
        """A row for each sample. `bpd` is in bits for each value generated."""
        rows = []
        for index, given in enumerate(self.prompt_lengths):
            nats, length = self.log_likelihood[index].item(), self.values.shape[1]
            row = {"sample": index, "file": self.medium.file_name(index)}
            row |= {"label": self.labels[index]} if self.labels else {}
            row |= {"l_prefix": given, "l_sample": length, "log_likelihood": nats}
            rows.append(row | {"bpd": -nats / math.log(2) / (self.values[index, given:].numel())})
        return rows

    def save(self, folder: str | os.PathLike[str], overwrite: bool = False) -> list[Path]:
        """Write the samples, and the report as samples.json. Returns the samples' files."""
        folder = prepare_folder(Path(folder), overwrite)
        earlier, paths = _reported_files(folder), []
        for name, content in self.medium.files(self.values):
            paths.append(folder / name)
            paths[-1].write_bytes(content)
        for path in earlier.difference(paths):  # or they would pass for part of this set
            path.unlink()
        (folder / REPORT).write_text(f"{json.dumps(self.report(), indent=2)}\n")
        return paths


def prepare_folder(folder: Path, overwrite: bool) -> Path:
    folder = folder.expanduser()
    if folder.is_file():
        raise NotADirectoryError(f"{folder} is a file, and out names a folder. Choose another.")
    if not overwrite and (_sample_files(folder) or (folder / REPORT).exists()):
        raise FileExistsError(f"{folder} holds samples. Choose another out, or set overwrite=true.")
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _sample_files(folder: Path) -> set[Path]:
    return {*folder.glob("sample-[0-9][0-9][0-9]*.*"), *folder.glob("samples.png")}


def _reported_files(folder: Path) -> set[Path]:
    """The samples that an earlier call wrote, as against files that only look like them."""
    with suppress(OSError, ValueError, TypeError, KeyError):
        rows = json.loads((folder / REPORT).read_bytes())
        return _sample_files(folder) & {folder / row["file"] for row in rows}
    return set()
