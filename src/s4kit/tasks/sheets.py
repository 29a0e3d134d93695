"""Results as CSV, safe to open in a spreadsheet."""

import csv
import io
import math
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache


def as_csv(rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in rows)
    return text.getvalue().encode(errors="replace")


def _cell(value: object) -> object:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.10g}"
    return _as_text(value) if isinstance(value, str) else value


@lru_cache(2**12)  # dates, ids and labels come again and again
def _as_text(text: str) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe, which keeps it text."""
    if re.fullmatch(r"[-+]?\d+(\.\d+)?", text):
        return text
    # Some spreadsheets split cells at a semicolon or a tab, whatever the file uses.
    return re.sub(r"(^|[;\t\r\n])(?=\s*[-+=@])", r"\1'", text)
