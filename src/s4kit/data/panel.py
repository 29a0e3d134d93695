"""A CSV file's series, on a regular grid of steps."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from s4kit.data.dates import names_a_time, read_times
from s4kit.data.interval import JITTER, Interval
from s4kit.data.series_ids import Id, find_groups, id_columns
from s4kit.data.tables import INDEX, Table, listed, read_table
from s4kit.data.time_columns import time_columns
from s4kit.limits import require_memory
from s4kit.ssm.options import choose

WIDE = 8  # columns that are named after times, from which a table is taken to lie on its side
EMPTIEST = 20  # steps of the grid for each row of the file


@dataclass(frozen=True, kw_only=True)
class Spelling:
    """What a file may leave open. None lets the file decide, or refuses it if it cannot."""

    date: str | None = None  # the column of times
    id: Any = None  # the column, or a list of them, that says which series a row belongs to
    day_first: bool | None = None  # for 01/02/2024
    decimal: str | None = None  # point or comma, for 1,234
    blank_rows: str | None = None  # skip or missing, in a file without dates

    def __post_init__(self) -> None:
        choose("decimal", self.decimal or "point", ("point", "comma"))
        choose("blank_rows", self.blank_rows or "skip", ("skip", "missing"))


@dataclass(frozen=True)
class Columns:
    """What a file's columns were taken for."""

    targets: list[str]
    inputs: list[str]
    date: str | None
    keys: list[str]  # those that make up a series' id
    ignored: list[str]  # as they hold no numbers


@dataclass(frozen=True)
class Panel:
    """Groups of rows end to end: one group for each id, or one in all."""

    values: Tensor  # float64 (rows, columns), NaN where missing; the targets come first
    columns: Columns
    edges: NDArray[np.int64]  # where each group starts, and where the last ends
    offsets: NDArray[np.int64]  # the step at which each starts, from the earliest's start
    ids: list[Id]  # empty if the file has none
    interval: Interval | None
    times: Any  # of the file's rows, sorted; None if it has none
    rows: NDArray[np.int64]  # where those are in `values`

    @cached_property
    def known(self) -> NDArray[np.bool_]:
        """Which rows of `values` have a target."""
        return np.isfinite(self.values.numpy()[:, : len(self.columns.targets)]).any(1)


def read_panel(
    path: Path,
    spelling: Spelling,
    targets: Sequence[str] | None = None,
    inputs: Sequence[str] | None = None,
    interval: Interval | None = None,
    usual_date: str | None = None,
) -> Panel:
    """None for `targets` or `inputs` is every other column of numbers.

    A trained model knows its `interval`, and its `usual_date` column, which a new file may lack.
    """
    table = read_table(path, spelling.decimal, listed(spelling.id) or ())
    columns, times = _columns(table, spelling, targets, inputs, usual_date)
    numbers = [table.numbers(name) for name in (*columns.targets, *columns.inputs)]
    groups, ids = find_groups(table, columns.keys, times)
    order = np.lexsort((groups,) if times is None else (_raw(times), groups))
    follows = np.diff(groups[order], prepend=-1) == 0
    if columns.date is None:
        steps, interval = _steps_by_line(table, spelling.blank_rows, bool(ids)), None
        offsets = np.zeros(len(ids) or 1, np.int64)
    else:
        times = times[order]
        interval = _interval(path, times, follows, interval)
        steps = _steps_by_time(table, columns.date, order, interval.steps(times), follows, interval)
        starts = times[~follows]
        offsets = interval.steps(starts.insert(0, starts.min())).cumsum().round().astype(np.int64)
    rows = np.concatenate([[0], steps.cumsum()])
    require_memory(8 * (rows[-1] + 1) * len(numbers), f"the series of {path}", "Use fewer.")
    values = np.full((rows[-1] + 1, len(numbers)), np.nan)
    for index, column in enumerate(numbers):
        values[rows, index] = column[order]
    edges = np.append(rows[~follows], len(values))
    return Panel(torch.from_numpy(values), columns, edges, offsets, ids, interval, times, rows)


def _columns(
    table: Table,
    spelling: Spelling,
    targets: Sequence[str] | None,
    inputs: Sequence[str] | None,
    usual_date: str | None,
) -> tuple[Columns, Any]:
    """What each column is for, and each row's time, which finding that out has to read."""
    wanted, helping, keys = (
        [table.column(name) for name in names or ()]
        for names in (targets, inputs, listed(spelling.id))
    )
    taken = [*wanted, *helping, *keys]
    if len(set(taken)) < len(taken):
        raise ValueError(
            f"{table.path}: a column may be a target, an input or an id, and only once"
        )
    timing = time_columns(table, spelling.date, taken)
    if spelling.date is None and usual_date in table.frame and usual_date not in timing:
        timing = time_columns(table, usual_date, taken)
    times = read_times(table, timing, spelling.day_first) if timing else None
    keys = keys or id_columns(table, times, [*timing, *taken])
    others = [name for name in table.frame if name not in (*taken, *timing, *keys, INDEX)]
    if wanted and inputs is not None:
        others = []
    spare = [name for name in others if table.holds_numbers(name)]
    if not (wanted or spare):
        raise ValueError(
            f"{table.path} has no column of numbers to forecast. Cells have to be separated by "
            "commas, semicolons, tabs or bars."
        )
    if not (timing or wanted) and len(spare) >= WIDE and all(map(names_a_time, spare[-WIDE:])):
        raise ValueError(
            f"{table.path} has a column for each step, such as {spare[-1]!r}. Transpose it, so "
            "that each step is a row."
        )
    columns = Columns(
        targets=wanted or spare,
        inputs=spare if wanted and inputs is None else helping,
        date=timing[0] if timing else None,
        keys=keys,
        ignored=[name for name in others if name not in spare],
    )
    return columns, times


def _raw(times: Any) -> NDArray[Any]:
    return np.asarray(times if times.dtype.kind == "f" else times.asi8)


def _interval(
    path: Path, times: Any, follows: NDArray[np.bool_], known: Interval | None
) -> Interval:
    found = Interval.of(times, follows)
    if known is None or (found.unit == "number") != (known.unit == "number"):
        return found
    steps = known.steps(times)[follows[1:]]
    if len(steps) and (steps.round() == 1).mean() < 0.25:
        raise ValueError(f"{path} has a row every {found}, and the model learnt one every {known}")
    return known


def _steps_by_time(
    table: Table,
    name: str,
    order: NDArray[np.int64],
    exact: NDArray[np.float64],
    follows: NDArray[np.bool_],
    interval: Interval,
) -> NDArray[np.int64]:
    """From each sorted row to the next."""

    def refuse(wrong: NDArray[np.bool_], why: str) -> None:
        cells = np.zeros(len(order), bool)
        cells[order[1:]] = wrong
        table.refuse(name, cells, why)

    exact = np.where(follows[1:], exact, 1)
    steps = exact.round()
    advice = "Merge such rows, or for many series set dataset.id=COLUMN or dataset.id=[A,B]."
    refuse(exact == 0, f"comes twice. {advice}")
    is_uneven = (steps == 0) | ((abs(exact - steps) > JITTER) & (steps < 10))
    refuse(is_uneven, f"is off the grid of one row every {interval}. Resample the file.")
    if steps.sum() > EMPTIEST * len(order):
        refuse(steps == steps.max(), f"follows a gap of {steps.max():,.0f} steps of {interval}")
    return steps.astype(np.int64)


def _steps_by_line(table: Table, blank_rows: str | None, has_ids: bool) -> NDArray[np.int64]:
    """From each row to the next, where only their order tells the time."""
    first = table.frame.iloc[-3:, 0].astype("str")
    is_total = np.zeros(len(table.frame), bool)
    is_total[-3:] = first.str.fullmatch(r"\s*(grand |sub)?(totals?|sum)\W*", case=False, na=False)
    table.refuse(table.frame.columns[0], is_total, "is no step of the series. Remove the row.")
    if has_ids:
        return np.ones(len(table.frame) - 1, np.int64)
    if table.unclear and blank_rows is None:
        raise ValueError(
            f"{table.path}, line {table.unclear[0]}: without dates, a blank row is ambiguous. Set "
            "dataset.blank_rows=missing if it is a step with no value, or else to skip."
        )
    missing = sorted(table.gaps + (table.unclear if blank_rows == "missing" else []))
    return 1 + np.diff(np.searchsorted(missing, np.asarray(table.frame.index)))
