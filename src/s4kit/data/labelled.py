"""Your own sequences, each with a class or with numbers to predict."""

import logging
import math
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from s4kit.data.audio import Sound
from s4kit.data.audio_layouts import natural
from s4kit.data.collection import read_collection
from s4kit.data.describing import split_up
from s4kit.data.examples import TEST, TRAIN, VAL, Splits, check_shares
from s4kit.data.numerals import MISSING
from s4kit.data.series_files import Example
from s4kit.data.store import Store
from s4kit.data.tables import listed, shown
from s4kit.ssm.options import choose, counting

log = logging.getLogger(__name__)

FEWEST_TO_VALIDATE = 1000  # with fewer, the "best" checkpoint is mostly the luckiest
_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"


@dataclass(frozen=True, kw_only=True)
class Labelled:
    """A folder of audio, or .ts, .tsv or .npz files. docs/own-data.md describes the layouts.

    Splits that the files do not give are drawn at random, in equal shares from each class.
    """

    path: str | None = None
    targets: str = "classes"  # or numbers
    target: Any = None  # the columns of labels.csv to learn; None is all but that of the files
    val_split: float | None = None  # None is a tenth, or nothing where examples are few
    test_split: float = 0.2
    seed: int = 42  # of the split, which `train.seed` leaves alone
    sample_rate: int | None = None  # None is that of most files
    channels_first: bool | None = None  # whether an .npz has (series, channels, length)

    def __post_init__(self) -> None:
        choose("targets", self.targets, ("classes", "numbers"))
        check_shares(self.val_split or 0.0, self.test_split)
        if self.sample_rate is not None:
            counting("sample_rate", self.sample_rate)

    def load(self, store: Store) -> Splits:
        if self.path is None:
            raise ValueError("name the data to learn from: add dataset.path=PATH")
        path = store.folder("", self.path)
        examples, target_names, fingerprint = read_collection(
            path, self.channels_first, columns=listed(self.target)
        )
        for example in examples:
            if not example.label or {"", "?", "nan", "NaN"} & set(example.label):
                raise ValueError(f"{path}: example {example.name} has no label")
        if self.targets == "classes":
            classes, targets = _classes(path, examples)
            splits = self._splits(examples, targets.numpy())
        else:
            classes, targets = (), numeric_targets(path, examples)
            splits = self._splits(examples, np.zeros(len(examples), int))
        _check_training(path, classes, targets[torch.from_numpy(splits == TRAIN)])
        if classes:
            log.info("%s", _summary(classes, targets))
        found = split_up(examples, targets, splits, classes, self.sample_rate)
        schema = replace(
            found.schema,
            channels_first=bool(self.channels_first),
            target_names=() if classes else target_names,
            fingerprint=fingerprint,
        )
        return replace(found, schema=schema)

    def _splits(self, examples: list[Example], strata: NDArray[np.int64]) -> NDArray[np.int64]:
        splits = np.array([TRAIN if one.split is None else one.split for one in examples])
        random = np.random.default_rng(self.seed)

        def draw(split: int, share: float) -> None:
            free = random.permutation(np.flatnonzero(splits == TRAIN))
            free = free[strata[free].argsort(kind="stable")]
            # Evenly along the sorted examples. Each class keeps its first for training.
            taken = np.diff(np.floor(np.arange(len(free) + 1) * share + 0.5)) > 0
            splits[free[taken & (np.diff(strata[free], prepend=-1) == 0)]] = split

        if TEST not in splits:
            draw(TEST, self.test_split)
        if VAL not in splits:
            usual = 0.1 if (splits == TRAIN).sum() >= FEWEST_TO_VALIDATE else 0.0
            draw(VAL, usual if self.val_split is None else self.val_split)
        return splits


def _classes(path: Path, examples: list[Example]) -> tuple[tuple[str, ...], Tensor]:
    labels = [_one_label(path, example) for example in examples]
    distinct = set(labels)
    numbers = {label: float(label) for label in distinct if re.fullmatch(_NUMBER, label)}
    spelling = {label: label for label in distinct}
    if len(numbers) == len(distinct):
        if all(map(float.is_integer, numbers.values())):  # 1.0 and 1 are one class
            spelling |= {label: f"{numbers[label]:.0f}" for label in distinct if "." in label}
        elif len(distinct) > max(10, len(labels) // 5):
            raise ValueError(
                f"{path} has {len(distinct):,} different numbers as labels. To predict numbers, "
                "use experiment=regress."
            )
    classes = tuple(sorted(set(spelling.values()), key=lambda name: (natural(name), name)))
    if len(classes) < 2:
        advice = (
            f". Did you mean dataset.path={inner}?" if (inner := path / classes[0]).is_dir() else ""
        )
        raise ValueError(f"{path} has only the class {classes[0]!r}, and needs two or more{advice}")
    index = {name: place for place, name in enumerate(classes)}
    return classes, torch.tensor([index[spelling[label]] for label in labels])


def _one_label(path: Path, example: Example) -> str:
    if len(example.label) == 1:
        return example.label[0]
    hot = [index for index, cell in enumerate(example.label) if cell not in ("0", "0.0", "False")]
    if len(hot) != 1 or example.label[hot[0]] not in ("1", "1.0", "True"):
        advice = ". Choose the column with dataset.target=NAME." * isinstance(
            example.content, Sound
        )
        raise ValueError(
            f"{path}: example {example.name} has {len(example.label)} labels, not one{advice}"
        )
    return str(hot[0])


def numeric_targets(path: Path, examples: list[Example]) -> Tensor:
    for name, _, label, _ in examples:
        if len(label) != len(examples[0].label):
            raise ValueError(f"{path}: example {name} has another number of targets than the first")
        for cell in label:
            if not (re.fullmatch(_NUMBER, cell) and math.isfinite(float(cell))):
                advice = "" if cell in MISSING else " For classes, use experiment=classify."
                advice += " To leave a column out, set dataset.target." * (len(label) > 1)
                raise ValueError(f"{path}: example {name}'s {cell!r} is not a number.{advice}")
    return torch.tensor([list(map(float, one.label)) for one in examples], dtype=torch.float64)


def _check_training(path: Path, classes: tuple[str, ...], targets: Tensor) -> None:
    if len(targets) < 2:
        raise ValueError(f"{path} is too small: {len(targets)} of its examples are for training")
    if classes and (unseen := set(range(len(classes))) - set(targets.tolist())):
        raise ValueError(f"{path} has no training example of the class {classes[min(unseen)]!r}")


def _summary(classes: tuple[str, ...], targets: Tensor) -> str:
    counted = zip(classes, targets.bincount().tolist(), strict=True)
    return f"{len(classes):,} classes: {shown([f'{name} ({count:,})' for name, count in counted])}."
