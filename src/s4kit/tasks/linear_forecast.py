"""The linear forecast that a network starts from, and how far it errs on windows that are new."""

from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from s4kit.tasks.intervals import COVERAGE
from s4kit.tasks.ridge import Ridge

PENALTIES = (0.03, 1e-4, 1e-3, 0.003, 0.01, 0.1, 0.3, 1.0, 3.0, 30.0)  # ties go to the first
CALM = 0.1  # a share of the series' deviation, below which a window gains little more weight
FOLDS = 5
PLENTY = 200  # horizons of training windows, from which validation alone is evidence enough
SCORED_ROWS = 500  # of a fold


class Design(NamedTuple):
    """Windows by id and then by time, each less its level, and in its series' deviations."""

    past: Tensor  # (windows, lookback)
    future: Tensor  # (windows, horizon), NaN where missing
    scale: Tensor  # (windows, 1)

    def take(self, rows: Tensor) -> Design:
        return Design(*(part[rows] for part in self))

    def errors(self, weights: Tensor) -> Tensor:
        return self.past @ weights - self.future


class LinearFit(NamedTuple):
    weights: Tensor  # (lookback, horizon)
    error: Tensor  # (horizon): what `COVERAGE` of errors in training are within, in windows' scales
    optimism: float  # how much larger errors are on held-out windows


def fit_linear(train: Design, val: Design | None, season: int, overlap: int) -> LinearFit:
    """Ridge regression toward the simple forecast, and by the penalty, that do best held out.

    Windows within `overlap` rows of each other share a part of their futures.
    """
    priors = simple_forecasts(train.past.shape[1], train.future.shape[1], season)
    ridge = _ridge(train)
    trials = [] if val is None else [(ridge, val)]
    if val is None or len(train.past) < PLENTY * overlap:
        trials += _folds(train, ridge.weights(PENALTIES[0], priors[0]), overlap)

    def miss(choice: tuple[float, Tensor]) -> float:
        return sum(
            float(held.errors(fit.weights(*choice)).square().nansum()) for fit, held in trials
        )

    choice = min(product(PENALTIES, priors), key=miss)
    weights = ridge.weights(*choice)
    seen = train.errors(weights) / train.scale
    squares = seen.square().nanmean(0)
    error = squares.where(squares.isfinite(), squares.nanmean()).sqrt().clamp(min=0.01)
    unseen = torch.cat([held.errors(fit.weights(*choice)) / held.scale for fit, held in trials])
    spread, held_spread = (_interval(errors / error) for errors in (seen, unseen))
    # A width that is measured on few horizons is itself in doubt.
    doubt = 1 + 1 / (2 + len(train.past) / overlap)
    return LinearFit(weights, error * spread, max(1.0, held_spread / spread) * doubt)


def _interval(errors: Tensor) -> float:
    """The half-width that holds `COVERAGE` of errors whose root mean square is about one."""
    return max(0.3, float(np.nanquantile(errors.abs().numpy(), COVERAGE)))


def simple_forecasts(lookback: int, horizon: int, season: int) -> list[Tensor]:
    """As weights on a past less its mean: that mean, the last value, and the average season.

    The season comes at the past's level, and at that of its last season.
    """
    past, future = torch.arange(-lookback, 0)[:, None], torch.arange(horizon)
    last = (past == -1).float().expand(-1, horizon)
    in_phase = ((future - past) % season == 0).float()
    usual_season = in_phase / in_phase.sum(0)
    recent = (past >= -season).float()
    return [torch.zeros(lookback, horizon), last, usual_season, usual_season + recent / season]


def _ridge(design: Design) -> Ridge:
    # Windows count about equally, or the liveliest would decide for all.
    weight = (design.scale + CALM).mean() / (design.scale + CALM)
    return Ridge(design.past * weight, design.future * weight)


def _folds(train: Design, rough: Tensor, overlap: int) -> list[tuple[Ridge, Design]]:
    """Stretches of windows, each with a fit that saw none of its future. `rough` fills gaps."""
    filled = train._replace(future=train.future.where(train.future.isfinite(), train.past @ rough))
    rows, folds = torch.arange(len(train.past)), []
    for held in rows.tensor_split(min(FOLDS, len(rows))):
        apart = (rows <= held[0] - overlap) | (rows >= held[-1] + overlap)
        folds.append(
            (_ridge(filled.take(apart)), train.take(held[:: 1 + len(held) // SCORED_ROWS]))
        )
    return folds
