"""Which columns of a table tell each row's time."""

import re
from typing import Any

import numpy as np
lazy import pandas as pd

from s4kit.data.dates import has_any_clock, holds_clocks, holds_dates
from s4kit.data.tables import Table

_TIME_NAME = re.compile(
    r"t|ds|step|index|period|year|month|week|day|hour|epoch|unnamed 1|.*date(?!d).*|time.?(st.*)?"
    r"|.*timestamp.*|time[\W_].*",
    re.IGNORECASE,
)


def time_columns(table: Table, named: str | None, taken: list[str]) -> list[str]:
    """What tells each row's time: nothing, one column, a date and a clock, or year, month, …"""
    free = [name for name in table.frame.columns if name not in taken]
    clocks = [name for name in free if holds_clocks(table, name)]
    dates = [name for name in free if holds_dates(table, name)]
    if named is not None:
        dates = [table.column(named)]
    elif len(dates) > 1:
        dates = [name for name in dates if _TIME_NAME.fullmatch(name)] or dates
    if dates:
        return [dates[0], *(() if has_any_clock(table, dates[0]) else clocks[:1])]
    lowered = {name.lower(): name for name in free}
    if {"year", "month"} <= lowered.keys():
        parts = "year", "month", "day", "hour", "minute"
        return [lowered[part] for part in parts if part in lowered]
    for name in filter(_TIME_NAME.fullmatch, free):
        # Under a vague name such as day or time there may be a measurement.
        is_plain = re.search(r"date|stamp|^(t|ds|step)$", name, re.IGNORECASE)
        if is_plain or (table.holds_numbers(name) and _orders_rows(table, name)):
            return [name, *(clock for clock in clocks[:1] if clock != name)]
    first_name = table.frame.columns[0]
    if first_name in free and len(table.frame.columns) > 1 and _counts(table.frame[first_name]):
        return [first_name, *clocks[:1]]
    return clocks[:1]


def _orders_rows(table: Table, name: str) -> bool:
    """Whether it only rises or only falls: in the whole file, or for each of a few names."""

    def is_strict(changes: Any) -> bool:
        return bool(len(changes) and ((changes > 0).all() or (changes < 0).all()))

    values = pd.Series(table.numbers(name), table.frame.index)
    labels = (column for _, column in table.frame.items() if column.dtype.kind not in "fiu")
    return is_strict(values.dropna().diff().dropna()) or any(
        is_strict(values.groupby(column).diff().dropna())
        for column in labels
        if column.nunique() <= len(column) / 3
    )


def _counts(column: Any) -> bool:
    """Whether it goes one way, and nearly always by the same amount."""
    if column.dtype.kind not in "fiu" or len(column) < 10:
        return False
    changes = np.diff(column.to_numpy(np.float64))
    usual = np.median(changes)
    return bool((changes * usual > 0).all() and np.isclose(changes, usual).mean() > 0.7)
