"""The regular grid of steps that a table's times lie on.

`pandas.infer_freq` finds none once a row is absent, or a clock is a little late.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import pandas as pd

DAY, MONTH = 86400.0, 30.44  # in seconds; in days
JITTER = 0.3  # how far from a whole number of steps two rows may be


@dataclass(frozen=True)
class Interval:
    """The time from one step to the next."""

    count: float
    unit: str  # second, month, business day, or number where the times are plain numbers

    @classmethod
    def of(cls, times: Any, follows: NDArray[np.bool_]) -> Interval:
        """For sorted times. `follows` says which rows have one of their own series before them."""
        unit = "number" if times.dtype.kind == "f" else "second"
        gaps = np.diff(_positions(times, unit))[follows[1:]]
        if not len(gaps := gaps[gaps > 0]):  # a time that comes twice is refused later
            return cls(1, unit)
        sizes, counts = np.unique(gaps.round(6 if unit == "second" else 9), return_counts=True)
        is_exact = counts.max() >= len(gaps) / 4
        step = float(sizes[counts.argmax()]) if is_exact else float(f"{np.median(gaps):.2g}")
        if unit == "second" and step >= 27 * DAY:
            months = round(step / DAY / MONTH)
            keeps_its_day = times.day.nunique() == 1 or times.is_month_end.all()
            if keeps_its_day or ((gaps % step).any() and abs(step / DAY - months * MONTH) < 3):
                return cls(months, "month")
        if unit == "second" and step == DAY and gaps.max() > DAY and times.day_of_week.max() < 5:
            return cls(1, "business day")
        return cls(step, unit)

    def steps(self, times: Any) -> NDArray[np.float64]:
        """From each time to the next."""
        return np.diff(_positions(times, self.unit)) / self.count

    def after(self, last: Any, count: int, start: int = 1) -> Any:
        """`count` times in a row, from `start` steps after `last`."""
        ahead = np.arange(start, start + count)
        if self.unit == "number":
            return pd.Index(last + self.count * ahead)
        if self.unit == "second":
            return last + pd.to_timedelta(self.count * ahead, unit="s")
        if self.unit == "business day":
            return pd.bdate_range(last + pd.offsets.BDay(start), periods=count, normalize=False)
        months = pd.offsets.MonthEnd if last.is_month_end else lambda n: pd.DateOffset(months=n)
        return pd.DatetimeIndex([last + months(int(self.count * step)) for step in ahead])

    @property
    def season(self) -> int | None:
        """The steps in the calendar's shortest cycle that holds several."""
        if self.unit == "second":
            cycles = (DAY, 7 * DAY, 364 * DAY)
            return next(
                (int(c // self.count) for c in cycles if c > self.count and not c % self.count),
                None,
            )
        if self.unit == "month":
            return int(12 // self.count) if not 12 % self.count else None
        return 5 if self.unit == "business day" else None

    def __str__(self) -> str:
        count, unit = self.count, self.unit
        for name, size in (
            (("day", DAY), ("hour", 3600), ("minute", 60)) if unit == "second" else ()
        ):
            if not count % size:
                count, unit = count / size, name
                break
        return f"{count:g}" if unit == "number" else f"{count:g} {unit}{'s' * (count != 1)}"


def _positions(times: Any, unit: str) -> NDArray[np.float64]:
    if unit == "number":
        return np.asarray(times, np.float64)
    if unit == "second":
        return np.asarray((times - times[0]).total_seconds())
    if unit == "month":
        return np.asarray(12 * times.year + times.month, np.float64)
    days = times.tz_localize(None).to_numpy().astype("datetime64[D]")
    return np.asarray(np.busday_count(days[0], days), np.float64)
