"""Dates however they are spelt.

pandas parses them. First they are spelt so that it has nothing to guess: left alone, it would take
the day first in some rows and the month in others, and make up a missing year.
"""

import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, timezone
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import pandas as pd

from s4kit.data.tables import Table

_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_LOOKS_LIKE_DATE = re.compile(
    rf"\d+[-/.]\d+[-/.]\d+|^\d{{4}}[-/]\d\d?$|^\d\d?[-/]\d{{4}}$|\d{{4}}\W?[QW]\d|Q\d\W\d{{4}}"
    rf"|\d{{8}}[T ]\d|({_MONTHS})[a-z]*\W*\d",
    re.IGNORECASE,
)
_CLOCK = re.compile(r"(?<![\d:+])\d\d?:\d\d")
_DAY_AND_MONTH = re.compile(r"(?:[^\W\d]+\W+)?(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)")
_PACKED = {6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}


def read_times(table: Table, columns: list[str], day_first: bool | None) -> Any:
    """A DatetimeIndex, or an Index of numbers where the column only counts."""
    name, frame = columns[0], table.frame
    for column in columns:
        table.refuse(column, frame[column].isna(), "needs a date or a time")
    if name.lower() == "year" and len(columns) > 1:
        parts = {"day": 1} | {column.lower(): _part(table, column) for column in columns}
        times = pd.to_datetime(pd.DataFrame(parts), errors="coerce")
    elif table.holds_numbers(name) and not holds_dates(table, name):
        times = _from_numbers(table.numbers(name), name)
        if times.dtype.kind == "f":
            return times
        if len(columns) > 1:
            times += _clocks(frame[columns[1]])[0]
    else:
        cells = frame[name].astype("str")
        if len(columns) > 1:
            cells = cells + " " + frame[columns[1]]
        times = _from_text(table, name, cells, day_first)
    table.refuse(name, pd.isna(times), "is not a date. Write dates as 2024-12-31 23:59.")
    return pd.DatetimeIndex(times).as_unit("us")


def _part(table: Table, name: str) -> Any:
    """A year, month, day, hour or minute, as a number."""
    if name.lower() != "month" or table.holds_numbers(name):
        return table.numbers(name)
    numbers = {month: index + 1 for index, month in enumerate(_MONTHS.split("|"))}
    return table.frame[name].str[:3].str.lower().map(numbers).to_numpy()


def names_a_time(text: str) -> bool:
    """Whether it is a date or a year."""
    return bool(_LOOKS_LIKE_DATE.search(text) or re.fullmatch(r"(19|20)\d\d", text))


def holds_dates(table: Table, name: str) -> bool:
    return _mostly(_LOOKS_LIKE_DATE.search, table, name)


def holds_clocks(table: Table, name: str) -> bool:
    """Times of day, with no date."""
    return _mostly(_CLOCK.match, table, name)


def has_any_clock(table: Table, name: str) -> bool:
    return any(map(_CLOCK.search, _sample(table, name)))


def _mostly(test: Callable[[str], object], table: Table, name: str) -> bool:
    cells = _sample(table, name)
    return sum(bool(test(cell)) for cell in cells) > len(cells) / 2


def _sample(table: Table, name: str) -> list[str]:
    column = table.frame[name]
    return [] if column.dtype.kind in "fiu" else column.iloc[:50].dropna().tolist()


def _from_numbers(values: NDArray[np.float64], name: str) -> Any:
    """20241231, Unix time or a spreadsheet's count of days. Other numbers stay as they are."""
    low, high = values.min(), values.max()
    packed = _PACKED.get(len(f"{low:.0f}"))
    if packed and f"{low:.0f}"[:2] in ("18", "19", "20") and (values % 1 == 0).all():
        times = pd.to_datetime(values.astype(np.int64).astype(str), format=packed, errors="coerce")
        if times.notna().mean() > 0.9:
            return times
    for unit, size in ("s", 1), ("ms", 1e3), ("us", 1e6), ("ns", 1e9):
        if 3e8 * size < low <= high < 5e9 * size:
            return pd.to_datetime(values, unit=unit, utc=True)
    if "date" in name.lower() and 10_000 < low <= high < 80_000:
        return pd.to_datetime(values, unit="D", origin="1899-12-30").round("s")
    return pd.Index(values)


def _from_text(table: Table, name: str, cells: Any, day_first: bool | None) -> Any:
    """Times with an offset from UTC come back in that of the latest."""
    if re.match(r"\d{4}-\d\d-\d\d", cells.iloc[0]):
        try:
            return pd.to_datetime(cells, format="ISO8601")
        except ValueError:  # several offsets, or another spelling further down
            pass
    cuts = [match.start() if (match := _CLOCK.search(cell)) else None for cell in cells.tolist()]
    pairs = list(zip(cells.tolist(), cuts, strict=True))
    days = _days(table, name, [cell[:cut] for cell, cut in pairs], day_first)
    clocks, offsets = _clocks(["" if cut is None else cell[cut:] for cell, cut in pairs])
    times = days + clocks
    if offsets.isna().all() or times.isna().any():
        return times
    table.refuse(name, offsets.isna(), "has no offset from UTC, and other rows have one")
    zone = timezone(offsets[(times - offsets).argmax()].to_pytimedelta())
    return (times - offsets).tz_localize(UTC).tz_convert(zone)


def _days(table: Table, name: str, cells: list[str], day_first: bool | None) -> Any:
    """NaT for what is no date. Days repeat, so each spelling is read once."""
    codes, spellings = pd.factorize(np.array(cells, object))
    days = [re.sub(r"(?<=\d)T$|\s+at$", "", day.strip(" ,_")).strip(" ,.") for day in spellings]
    pairs = list(map(_DAY_AND_MONTH.fullmatch, days))
    first, second = (np.array([int(pair[at]) if pair else 0 for pair in pairs]) for at in (1, 3))
    if max(first.max(), second.max()) > 12:
        day_first = bool((first > 12).sum() > (second > 12).sum())
    elif day_first is None:
        why = "is ambiguous: set dataset.day_first=true if the day comes first, else false"
        table.refuse(name, (first != second)[codes], why)
    plain = pd.Series([_plain_day(day, bool(day_first)) for day in days], dtype=object)
    is_iso = plain.str.fullmatch(r"\d{4}-\d\d-\d\d")
    with warnings.catch_warnings(action="ignore"):
        found = pd.to_datetime(plain.where(is_iso), format="%Y-%m-%d", errors="coerce")
        others = pd.to_datetime(plain.mask(is_iso), format="mixed", errors="coerce")
    return pd.DatetimeIndex(found.where(is_iso, others))[codes]


def _plain_day(text: str, day_first: bool) -> str:
    """With its year in full, and first where it is all numbers. Empty where it has no year."""
    if not text:  # a column of clock times alone
        return "1970-01-01"
    if pair := _DAY_AND_MONTH.fullmatch(text):
        day, month = (pair[1], pair[3]) if day_first else (pair[3], pair[1])
        return f"{_year(pair[4])}-{int(month):02}-{int(day):02}"
    if not re.search(r"\d{4}", text):
        short = re.fullmatch(r"(.*[a-z]{3}.*?\W)(\d\d)", text, re.IGNORECASE)
        return f"{short[1]}{_year(short[2])}" if short else ""
    if re.fullmatch(r"\d{4}-?W\d\d", text):
        with suppress(ValueError):
            return date.fromisoformat(text).isoformat()
    return re.sub(r"^(Q\d)\W(\d{4})$", r"\2\1", re.sub(r"^(\d{4})\W(Q\d)$", r"\1\2", text))


def _year(digits: str) -> int:
    """Two digits are a year of the last ninety, or of the next ten."""
    latest = datetime.now(UTC).year + 10
    return int(digits) if len(digits) == 4 else latest - (latest - int(digits)) % 100


def _clocks(cells: Any) -> tuple[Any, Any]:
    """The times since midnight, and their offsets from UTC. NaT where there is none."""

    def read(text: str) -> tuple[Any, Any]:
        with suppress(ValueError, OverflowError), warnings.catch_warnings(action="ignore"):
            moment = pd.Timestamp(f"2000-01-01 {text}")
            return moment - moment.normalize(), moment.utcoffset()
        return None, None

    codes, spellings = pd.factorize(np.array(cells, object))
    clocks, offsets = zip(*map(read, spellings), strict=True)
    return pd.TimedeltaIndex(clocks)[codes], pd.TimedeltaIndex(offsets)[codes]
