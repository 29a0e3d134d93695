"""Numbers as people write them: with either decimal mark, thousands marks and currency signs."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import pandas as pd

VOTES = 1000  # cells that prove a decimal mark, after which no more are asked
_ABSENT = "", "NA", "N/A", "NaN", "NaT", "<NA>", "null", "None", "missing", "?", "-", "--", "—", "."
MISSING = {spell(word) for word in _ABSENT for spell in (str, str.lower, str.upper)} | {"#N/A"}

STARTS_AS_NUMBER = re.compile(r"[-+−($€£\s]*[.,]?\d")
# Between digits, a space only marks thousands: "7 50.3" is two numbers.
_DECORATION = r"[$€£¥%'’]|\s(?:(?<!\d\s)|(?!\d)|(?<!\d{4}\s)(?=\d{3}(?!\d)))"
_WITH_COMMA = re.compile(r"[-+]?(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?([eE][-+]?\d+)?")
_WITH_POINT = re.compile(r"[-+]?(\d*|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?([eE][-+]?\d+)?")


def undecorated(column: Any) -> Any:
    """Text without spaces, units of money or per cent signs, and NaN where it says so."""
    cells = column.astype("str").str.replace(_DECORATION, "", regex=True).str.replace("−", "-")
    if cells.str.startswith("(").any():  # an accountant's minus
        cells = cells.str.replace(r"^\((.*)\)$", r"-\1", regex=True)
    return cells.mask(cells.isin(MISSING))


def is_number(text: str) -> bool:
    fits = _WITH_POINT.fullmatch(text) or _WITH_COMMA.fullmatch(text)
    return bool(fits and STARTS_AS_NUMBER.match(text))


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that most cells prove: 1,234 proves nothing, but 1,23 and 0,234 do."""
    proofs = (
        "," if _WITH_COMMA.fullmatch(cell) else "."
        for cell in cells
        if ("," in cell or "." in cell)
        and is_number(cell)
        and bool(_WITH_COMMA.fullmatch(cell)) != bool(_WITH_POINT.fullmatch(cell))
    )
    votes = Counter(islice(proofs, VOTES))
    return votes.most_common(1)[0][0] if votes else None


def as_numbers(cells: list[str], decimal: str | None) -> NDArray[np.float64]:
    """NaN for what is no number. pandas' own `thousands` would take 1,5 for fifteen."""
    pattern, group = (_WITH_COMMA, ".") if decimal == "," else (_WITH_POINT, ",")
    plain = [c.replace(group, "").replace(",", ".") if pattern.fullmatch(c) else "" for c in cells]
    return np.asarray(pd.to_numeric(plain, errors="coerce"), np.float64)
