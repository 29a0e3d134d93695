"""Series to forecast: your own CSV file, ETT, Weather, ECL."""

import logging
from collections.abc import Sequence
from dataclasses import astuple, dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from s4kit.data import fingerprints
from s4kit.data.examples import Splits, check_shares
from s4kit.data.panel import Panel, Spelling, read_panel
from s4kit.data.series_ids import id_text
from s4kit.data.store import Store
from s4kit.data.tables import listed, shown
from s4kit.data.windows import Ints, Windows, group_moments, usable_origins, with_calendar
from s4kit.limits import at_most
from s4kit.nn import Schema, Timing
from s4kit.ssm.options import counting

log = logging.getLogger(__name__)

MAX_LOOKBACK = MAX_HORIZON = 4096
USUAL_LOOKBACK = 24, 1024  # the least and the most that is chosen unasked
FEWEST_ROWS = 20


@dataclass(frozen=True, kw_only=True)
class Forecasts(Spelling):
    """A CSV file with a row for each step. docs/own-data.md describes it. Splits follow time."""

    path: str | None = None
    file: str | None = None  # under data_dir, in place of `path`; of several, the first that exists
    target: Any = None  # a column or a list of them; None is every column of numbers
    inputs: Any = None  # columns whose past helps; None is the other columns of numbers
    horizon: int | None = None
    lookback: int | None = None  # None is worked out from the horizon and the season
    season: int | None = None  # for the naive baseline; None is the calendar's, or else the data's
    calendar: bool = False  # add the hour, weekday and month as inputs
    val_split: float = 0.1
    test_split: float = 0.2
    split_ends: Sequence[int] | None = None  # three steps, in place of the shares
    val_windows: int | None = 4000  # at most about this many are scored, evenly spread
    test_windows: int | None = 50_000

    def __post_init__(self) -> None:
        super().__post_init__()
        check_shares(self.val_split, self.test_split)
        for name in ("horizon", "lookback", "season", "val_windows", "test_windows"):
            if (value := getattr(self, name)) is not None:
                counting(name, value)
        at_most("horizon", self.horizon or 1, MAX_HORIZON, "Use coarser steps.")
        at_most("lookback", self.lookback or 1, MAX_LOOKBACK, "Use coarser steps.")
        ends = [counting("split_ends", end) for end in self.split_ends or (1, 2, 3)]
        if len(ends) != 3 or ends != sorted(ends):
            raise ValueError(f"split_ends must be three rising steps, not {ends}")

    def load(self, store: Store) -> Splits:
        path, horizon = self._path(store), self.horizon
        if horizon is None:
            raise ValueError("say how many steps to forecast: add dataset.horizon=N")
        spelling = Spelling(**{field.name: getattr(self, field.name) for field in fields(Spelling)})
        panel = read_panel(path, spelling, listed(self.target) or None, listed(self.inputs))
        values = with_calendar(panel, path) if self.calendar else panel.values
        cuts = self._cuts(panel, path)
        starts, trained = panel.edges[:-1], cuts[0] - panel.edges[:-1]
        if trained.max() < (needed := max(FEWEST_ROWS, 2 * horizon)):
            raise ValueError(
                f"{path} is too short: a horizon of {horizon} needs {needed} steps to train on, "
                f"and it has {trained.max()}. Add rows, or shorten dataset.horizon."
            )
        moments = group_moments(values, starts, cuts[0])
        for name, column in zip(panel.columns.targets, moments[:, 0].T, strict=False):
            if column.isnan().all():
                raise ValueError(f"{path}: column {name!r} has no values in the part for training")
        longest = trained.argmax()
        season, lookback = self._scales(panel, values[starts[longest] : cuts[0][longest], 0])
        targets = len(panel.columns.targets)

        def windows(first: Ints, end: Ints, most: int | None) -> Windows:
            origins = usable_origins(panel.known, starts, first, end, lookback, horizon)
            found = Windows(values, moments, starts, end, origins, targets, lookback, horizon)
            return found.thinned(most) if most else found

        parts = (
            windows(starts + np.clip(trained // 2, 1, lookback), cuts[0], None),
            windows(cuts[0], cuts[1], self.val_windows),
            windows(cuts[1], cuts[2], self.test_windows),
        )
        if not len(parts[0]):
            raise ValueError(f"{path} is too short: no target follows another in the training part")
        timing = Timing(
            season=season,
            interval=astuple(panel.interval) if panel.interval else None,
            calendar=self.calendar,
            inputs=tuple(panel.columns.inputs),
            id=tuple(panel.columns.keys),
            date=panel.columns.date,
            ids=tuple(map(id_text, panel.ids)),
            moments=tuple(moments.flatten().tolist()),
            to_come=0 if panel.times is None or self.split_ends else int(_steps(panel)[1].sum()),
        )
        log.info("%s", _summary(panel, timing, lookback, horizon))
        schema = Schema(
            channels=values.shape[1],
            length=lookback,
            target_names=tuple(panel.columns.targets),
            horizon=horizon,
            timing=vars(timing),
            fingerprint=fingerprints.of_contents([path]),
        )
        return Splits(schema, *parts)

    def _scales(self, panel: Panel, trained: Tensor) -> tuple[int, int]:
        """The season and the lookback, given the training part of the longest series."""
        most = min(len(trained) // 3, USUAL_LOOKBACK[1])
        season = panel.interval.season if panel.interval else None
        fits = season is not None and season <= min(len(trained) // 3, MAX_LOOKBACK // 2)
        season = self.season or (season if season and fits else _strongest_period(trained))
        usual = max(USUAL_LOOKBACK[0], 4 * (self.horizon or 1), (7 if season <= 48 else 2) * season)
        lookback = self.lookback or max(season, min(usual, most))
        return min(season, lookback), at_most("lookback", lookback, MAX_LOOKBACK)

    def _path(self, store: Store) -> Path:
        if self.path is not None:
            return store.folder("", self.path)
        if self.file is None:
            raise ValueError("name the series to learn from: add dataset.path=FILE.csv")
        places = [store.folder(name) for name in self.file.split()]
        return next(filter(Path.is_file, places), places[0])

    def _cuts(self, panel: Panel, path: Path) -> list[Ints]:
        """The row at which each split ends, in each group. All are cut at the same three times."""
        lengths = np.diff(panel.edges)
        if panel.times is None and not self.split_ends:  # nothing says how the groups line up
            shares = 1 - self.val_split - self.test_split, 1 - self.test_split, 1
            return [panel.edges[:-1] + (lengths * share + 1e-6).astype(int) for share in shares]
        steps, to_come = _steps(panel)
        span = int(steps.max()) + 1
        steps = steps[~to_come]  # rows that only give the dates to come would fill the test split
        if self.split_ends and span <= self.split_ends[1]:
            raise ValueError(
                f"{path} is too short: {span:,} steps, for splits at {self.split_ends}"
            )
        held = [int(len(steps) * self.test_split + 1e-6), 0]
        ranks = [int(len(steps) * (1 - self.val_split - self.test_split) + 1e-6)]
        ranks += [len(steps) - count for count in held]
        ends = self.split_ends or np.append(np.sort(steps), span)[ranks]
        return [panel.edges[:-1] + np.clip(end - panel.offsets, 0, lengths) for end in ends]


def _steps(panel: Panel) -> tuple[Ints, NDArray[np.bool_]]:
    """Each row's place in time, and whether it is after every known target."""
    shifts = np.repeat(panel.offsets - panel.edges[:-1], np.diff(panel.edges))
    steps = np.arange(panel.edges[-1]) + shifts
    return steps, steps > (steps[panel.known] if panel.known.any() else steps).max()


def _strongest_period(series: Tensor) -> int:
    """The lag at which the series best repeats itself, which is 1 if it has no season."""
    series = series[-(2**14) :]
    lags = range(1, min(len(series) // 3, USUAL_LOOKBACK[1]) + 1)
    errors = torch.stack([(series[lag:] - series[:-lag]).square().nanmean() for lag in lags])
    errors = errors.nan_to_num(torch.inf)
    # A season is a dip after a rise. Of its multiples, the first is taken.
    dips = errors < 0.6 * errors.where(errors.isfinite(), 0).cummax(0).values
    dips[1:-1] &= (errors[1:-1] <= errors[:-2]) & (errors[1:-1] <= errors[2:])
    if not dips.any():
        return 1
    return int((dips & (errors <= 1.2 * errors[dips].min() + 1e-9 * errors[0])).byte().argmax()) + 1


def _summary(panel: Panel, timing: Timing, lookback: int, horizon: int) -> str:
    text = f"Forecasting {shown(panel.columns.targets)}"
    text += f" for each of {len(panel.ids):,} {id_text(panel.columns.keys)}" if panel.ids else ""
    text += f", with the help of {shown(panel.columns.inputs)}" if panel.columns.inputs else ""
    text += (
        f". Left out, for holding no numbers: {shown(panel.columns.ignored)}"
        if panel.columns.ignored
        else ""
    )
    step = f"A step is {panel.interval} of {timing.date!r}" if timing.date else "A step is a row"
    return f"{text}.\n{step}: {lookback} in, {horizon} out, {timing.season} in a season."
