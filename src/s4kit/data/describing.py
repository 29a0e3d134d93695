"""From examples and the split of each to `Splits`, with the statistics of those for training."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import batched

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from s4kit.data.audio import Sound
from s4kit.data.collection import as_ragged
from s4kit.data.examples import TEST, TRAIN, VAL, Ragged, Splits
from s4kit.data.series_files import Example
from s4kit.limits import MEMORY
from s4kit.nn import Schema

KEPT_AUDIO_BYTES = min(2**31, MEMORY // 8)
MEASURED_VALUES = 2**24  # about as many as the statistics are taken from
CACHED_VALUES = 2**16  # and as many as are worked on at once


def split_up(
    examples: Sequence[Example],
    targets: Tensor,
    splits: Sequence[int] | NDArray[np.int64],
    classes: tuple[str, ...],
    rate: int | None = None,
) -> Splits:
    """Share out the examples, and describe those for training."""
    sounds = [one.content for one in examples if isinstance(one.content, Sound)]
    rate = (
        (rate or Counter(sound.rate for sound in sounds).most_common(1)[0][0]) if sounds else None
    )
    keep = 4 * sum(sound.length(rate or 1) for sound in sounds) <= KEPT_AUDIO_BYTES
    rows = [np.flatnonzero(np.equal(splits, split)).tolist() for split in (TRAIN, VAL, TEST)]
    parts = [as_ragged([examples[i] for i in own], targets[own], rate, keep) for own in rows]
    return Splits(describe(parts[TRAIN], classes, rate), *parts)


def describe(train: Ragged, classes: tuple[str, ...], rate: int | None = None) -> Schema:
    if not len(train):
        raise ValueError("no example is left to train on: add more")
    channels = train.rows[0].shape[1]
    size = int(train.lengths.sum()) * channels
    sample = range(0, len(train), math.ceil(size / MEASURED_VALUES))
    values, changes = _Moments(), _Moments()
    for indices in batched(sample, math.ceil(CACHED_VALUES * len(train) / size), strict=False):
        rows = [train.rows[index] for index in indices]
        values.add(joined := torch.cat(rows).double())
        lasts = np.cumsum([row.shape[0] for row in rows[:-1]], dtype=int) - 1
        changes.add(torch.from_numpy(np.delete(joined.diff(dim=0).numpy(), lasts, 0)))
    targets = _Moments()
    if not classes:
        targets.add(train.targets)
    return Schema(
        channels=channels,
        length=int(train.lengths.max()),
        classes=classes,
        mean=values.mean,
        std=values.std,
        change_std=changes.std or (1.0,) * channels,
        target_mean=targets.mean,
        target_std=targets.std,
        sample_rate=rate,
    )


class _Moments:
    """Each column's mean and deviation, over parts of (rows, columns). Empty with no rows."""

    def __init__(self) -> None:
        self.count, self.centre, self.squares = 0, torch.zeros(()), torch.zeros(())

    def add(self, part: Tensor) -> None:
        if count := len(part):  # by Chan's rule for joining two samples
            centre = part.mean(0)
            gap, share = centre - self.centre, count / (self.count + count)
            between = gap**2 * self.count * share
            self.squares = self.squares + (part - centre).square_().sum(0) + between
            self.centre, self.count = self.centre + gap * share, self.count + count

    @property
    def mean(self) -> tuple[float, ...]:
        return tuple(self.centre.tolist()) if self.count else ()

    @property
    def std(self) -> tuple[float, ...]:
        """1 for a constant column."""
        std = (self.squares / self.count).sqrt()
        return tuple(std.where(std > 1e-9 * self.centre.abs(), 1).tolist()) if self.count else ()
