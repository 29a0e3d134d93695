"""From a path that a user gives to the examples that lie there."""

from collections.abc import Sequence
from pathlib import Path
from typing import cast

import torch
from torch import Tensor

from s4kit.data import fingerprints
from s4kit.data.audio import SUFFIXES, UNREADABLE, Sound, Sounds
from s4kit.data.clips import LABELS, read_clips
from s4kit.data.examples import TEST, Ragged
from s4kit.data.series_files import SPLIT_NAMES, Collection, Example, read_npz, read_ts, read_tsv
from s4kit.limits import at_most
from s4kit.nn import Schema

SERIES_SUFFIXES = (".ts", ".tsv", ".npz")  # where a folder has several, the first is read
MAX_STEPS = 2**20


def read_collection(
    path: Path,
    channels_first: bool | None = None,
    trained: Schema | None = None,
    columns: Sequence[str] | None = None,
) -> Collection:
    """For a `trained` model, labels are optional, and of split series only the test's are read.

    `columns` picks targets from a labels.csv.
    """
    if not path.exists():
        raise FileNotFoundError(f"there is no file or folder at {path.absolute()}")
    files: dict[Path, int | None] = _series_files(path) if path.is_dir() else {path: None}
    if columns and not (path / LABELS).is_file():
        raise ValueError(f"dataset.target picks columns of {path / LABELS}, which is not there")
    if path.suffix.lower() in SUFFIXES | UNREADABLE or not files:
        return read_clips(path, trained is None, columns)
    if trained and TEST in files.values():
        files = {file: split for file, split in files.items() if split == TEST}
    examples: list[Example] = []
    for file, split in files.items():
        match file.suffix.lower():
            case ".ts":
                found = list(read_ts(file))
            case ".tsv":
                found = list(read_tsv(file, trained))
            case ".npz":
                found = list(read_npz(file, channels_first, trained.channels if trained else None))
            case _:
                raise ValueError(
                    f"{file} is not a folder of audio, nor a .ts, .tsv or .npz file. For a CSV of "
                    "values over time, use experiment=forecast. If each row is a label and then a "
                    f"series, rename it to .tsv. A list of clips goes in their folder, as {LABELS}."
                )
        if not found:
            raise ValueError(f"{file} holds no series")
        examples += found if split is None else [one._replace(split=split) for one in found]
        _check_shapes(file, found, cast(Tensor, examples[0].content).shape[1])
    if trained:
        examples = [one for one in examples if one.split == TEST] or examples
    return Collection(examples, (), "" if trained else fingerprints.of_contents(files))


def as_ragged(examples: Sequence[Example], targets: Tensor, rate: int | None, keep: bool) -> Ragged:
    """Audio is resampled to `rate`. Unless it is to `keep`, it is read anew for each batch."""
    contents = [example.content for example in examples]
    if rate is None:
        return Ragged.of(cast(list[Tensor], contents), targets)
    sounds = Sounds(cast(list[Sound], contents), rate)
    if keep:
        return Ragged.of([sounds[index] for index in range(len(contents))], targets)
    return Ragged(sounds, torch.tensor([sound.length(rate) for sound in sounds.sounds]), targets)


def _check_shapes(file: Path, examples: list[Example], channels: int) -> None:
    for example in examples:
        length, found = cast(Tensor, example.content).shape
        if length > MAX_STEPS:  # the message would take longer than reading a short series
            at_most(f"{file}: the length of series {example.name}", length, MAX_STEPS, "Cut it up.")
        if found != channels:
            raise ValueError(
                f"{file}: series {example.name} has {found} channels, and the first has {channels}"
            )


def _series_files(folder: Path) -> dict[Path, int | None]:
    """A folder's one data set: a single file, or NAME_TRAIN and NAME_TEST."""
    entries = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    for suffix in SERIES_SUFFIXES:
        sets: dict[str, dict[Path, int | None]] = {}
        for file in (path for path in entries if path.suffix.lower() == suffix and path.is_file()):
            name, _, part = file.stem.rpartition("_")
            split = SPLIT_NAMES.get(part.lower())
            sets.setdefault(file.stem if split is None else name, {})[file] = split
        if len(sets) > 1 and folder.resolve().name not in sets:
            raise ValueError(
                f"{folder} holds several data sets ({', '.join(sets)}). Name one file."
            )
        if sets:
            return sets.get(folder.resolve().name) or next(iter(sets.values()))
    return {}
