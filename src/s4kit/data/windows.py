"""A table's series as windows of a past and a future."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
lazy import pandas as pd

from s4kit.data.examples import Batch
from s4kit.data.panel import Panel

type Ints = NDArray[np.int64]


@dataclass(frozen=True)
class Windows:
    """One example for each target at each origin, the first step that a forecast has to guess.

    Inputs are (batch, lookback, 1 + inputs), and targets (batch, horizon). Both are NaN where a
    value is missing, before a series began, and past the end of the split.
    """

    values: Tensor  # (rows, targets + inputs)
    moments: Tensor  # (groups, 2, targets + inputs)
    starts: Ints  # where each group of rows starts
    ends: Ints  # where this split ends in each
    origins: Ints  # sorted rows
    targets: int
    lookback: int
    horizon: int
    thinning: float = 1.0  # how many of the split's origins each of these stands for

    def __len__(self) -> int:
        return len(self.origins) * self.targets

    def thinned(self, most: int) -> Windows:
        """At most about that many, evenly spread."""
        before, count = len(self.origins), max(1, most // self.targets)
        if count >= before:
            return self
        kept = np.linspace(0, before - 1, count).round().astype(int)
        return replace(self, origins=self.origins[kept], thinning=before / count)

    def __getitem__(self, indices: Tensor) -> Batch:
        starts, ends, origins = map(torch.from_numpy, (self.starts, self.ends, self.origins))
        origin, target = origins[indices // self.targets], indices % self.targets
        group = torch.searchsorted(starts, origin - 1, right=True) - 1
        inputs = torch.arange(self.targets, self.values.shape[1]).expand(len(target), -1)
        columns = torch.cat([target[:, None], inputs], 1)[:, None]
        past = origin[:, None] + torch.arange(-self.lookback, 0)
        future = origin[:, None] + torch.arange(self.horizon)
        history = self.values[past.clamp(min=0)[..., None], columns]
        truth = self.values[future.clamp(max=len(self.values) - 1), target[:, None]]
        return Batch(
            history.where((past >= starts[group, None])[..., None], torch.nan),
            truth.where(future < ends[group, None], torch.nan),
            moments=self.moments[group[:, None, None], torch.arange(2)[:, None], columns],
        )


def group_moments(values: Tensor, starts: Ints, ends: Ints) -> Tensor:
    """(groups, 2, columns): means and deviations. NaN where there are no values, or no spread."""
    counts = ends - starts
    rows = pd.DataFrame(values.numpy()[_ranges(starts, counts)], copy=False)
    groups = rows.groupby(np.repeat(np.arange(len(starts)), counts))
    mean, std = (
        torch.tensor(found.reindex(range(len(starts))).to_numpy())
        for found in (groups.mean(), groups.std(ddof=0))
    )
    return torch.stack([mean, std.where(std > 1e-9 * mean.abs(), torch.nan)], 1)


def with_calendar(panel: Panel, path: Path) -> Tensor:
    """The values, and then where each step is in its day, week and year, as points on circles."""
    times = panel.times
    if times is None or times.dtype.kind == "f":
        raise ValueError(f"{path} has no dates, which dataset.calendar=true needs")
    turns = [(times.hour + times.minute / 60) / 24, times.day_of_week / 7, times.day_of_year / 366]
    angles = 2 * math.pi * torch.tensor(np.stack(turns, 1))
    features = panel.values.new_full((len(panel.values), 6), torch.nan)
    features[panel.rows] = torch.cat([angles.sin(), angles.cos()], 1)
    return torch.cat([panel.values, features], 1)


def _ranges(firsts: Ints, counts: Ints) -> Ints:
    """From each first, that many numbers in a row."""
    return np.arange(counts.sum()) + np.repeat(firsts - (counts.cumsum() - counts), counts)


def usable_origins(
    known: NDArray[np.bool_], starts: Ints, firsts: Ints, ends: Ints, lookback: int, horizon: int
) -> Ints:
    """Rows whose horizon fits the split, or else its first. Each needs a past and a future."""
    counts = np.where(ends > firsts, np.maximum(1, ends - firsts - horizon + 1), 0)
    rows = _ranges(firsts, counts)
    before = np.concatenate([[0], known.cumsum()])
    has_past = before[rows] > before[np.maximum(rows - lookback, np.repeat(starts, counts))]
    has_future = before[np.minimum(rows + horizon, np.repeat(ends, counts))] > before[rows]
    return np.asarray(rows[has_past & has_future])
