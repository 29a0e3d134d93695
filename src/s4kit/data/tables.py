"""CSV files as people save them: with any usual separator, title rows and spelling of numbers."""

import io
import warnings
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import pandas as pd

from s4kit.data.numerals import (
    MISSING,
    STARTS_AS_NUMBER,
    as_numbers,
    decimal_mark,
    is_number,
    undecorated,
)
from s4kit.data.packed import read_file
from s4kit.data.table_layout import SAMPLE_LINES, find_header, find_separator
from s4kit.ssm.options import choose

OTHER_FORMATS = ".xlsx", ".ods", ".parquet", ".feather"
INDEX = "unnamed 1"  # what pandas' nameless first column is called here


@dataclass(frozen=True)
class Table:
    path: Path
    frame: Any  # a DataFrame without empty rows or columns, indexed by line number
    decimal: str | None  # None where nothing in the file tells
    unclear: list[int]  # lines among the data that may be blank rows, or rows of missing values
    gaps: list[int]  # lines that say outright that all their values are missing

    def column(self, name: object) -> str:
        """The file's spelling of a column's name."""
        names, wanted = list(self.frame.columns), str(name).strip()
        alike = [other for other in names if other.casefold() == wanted.casefold()]
        try:
            return alike[0] if len(alike) == 1 else choose("column", wanted, names)
        except ValueError as error:
            raise ValueError(f"{self.path}: {str(error)[:400]}") from None

    def holds_numbers(self, name: str) -> bool:
        column = self.frame[name].dropna()
        if column.dtype.kind in "fiu" or column.empty:
            return not column.empty
        cells = undecorated(column.iloc[:: max(1, len(column) // SAMPLE_LINES)]).dropna()
        return bool(len(cells)) and sum(map(is_number, cells)) >= len(cells) / 2

    def numbers(self, name: str) -> NDArray[np.float64]:
        """NaN where a value is missing."""
        column = values = self.frame[name]
        if column.dtype.kind not in "fiu":
            values = self._parse(name, undecorated(column))
        self.refuse(name, np.isinf(values), "is not a finite number")
        return np.asarray(values, np.float64)

    def refuse(self, name: str, wrong: Any, why: str) -> None:
        """Name the first cell of a column for which `wrong` is true, if there is one."""
        if (wrong := np.asarray(wrong)).any():
            line = self.frame.index[wrong.argmax()]
            cell = self.frame[name][line]
            shown = "the empty cell" if pd.isna(cell) else repr(str(cell)[:60])
            raise ValueError(f"{self.path}, line {line}: {shown} in column {name!r} {why}")

    def _parse(self, name: str, cells: Any) -> Any:
        codes, spellings = pd.factorize(cells)  # each spelling is looked at once
        spellings = spellings.tolist()
        decimal = self.decimal or decimal_mark(spellings)
        if decimal is None:
            unsure = cells.str.contains(r"^[-+]?\d+[.,]\d+$", na=False)
            self.refuse(name, unsure, "is ambiguous: set dataset.decimal to point or comma")
        values = np.append(as_numbers(spellings, decimal), np.nan)[codes]
        mark = "comma" if decimal == "," else "point"
        self.refuse(name, np.isnan(values) & (codes >= 0), f"is not a number with a decimal {mark}")
        return values


def read_table(path: Path, decimal: str | None = None, text: Collection[str] = ()) -> Table:
    """`decimal` is point or comma. Columns named in `text` stay as they are written."""
    if path.suffix.lower() in OTHER_FORMATS:
        raise ValueError(f"{path} is not a CSV file. Save it as one, in UTF-8.")
    content = read_content(path)
    with decoding(path):
        lines = list(islice(io.TextIOWrapper(io.BytesIO(content), "utf-8-sig"), SAMPLE_LINES))
    separator, rows = find_separator(path, lines)
    header_line, names = find_header(path, rows)
    body = [row for line, row in rows.items() if line > header_line]
    cells = [cell for row in body for cell in row]
    mark = {"point": ".", "comma": ",", None: decimal_mark(cells)}[decimal]
    if mark is None and separator == "," and not any("," in cell for cell in cells):
        mark = "."

    def is_text(index: int) -> bool:
        seen = [row[index] for row in body if row[index:] and row[index] not in MISSING]
        named = names[index].casefold() in {str(name).casefold() for name in text}
        return named or (bool(seen) and not any(map(STARTS_AS_NUMBER.match, seen)))

    words = [index for index in range(len(names)) if is_text(index)]
    options = {
        "sep": separator,
        "skiprows": header_line,
        "names": range(len(names)),
        "decimal": mark or "\x01",  # with no mark, only whole numbers pass `Table.numbers` by
        "na_values": {i: [""] if i in words else list(MISSING) for i in range(len(names))},
    }
    frame = _frame(path, content, words, options)
    # pandas reads a long file in parts, and may find numbers in one and text in the next.
    if mixed := [index for index in frame if frame[index].dtype in (object, bool)]:
        frame = _frame(path, content, words + mixed, options)
    frame.index += header_line + 1
    used = [index for index, name in enumerate(names) if name or frame[index].notna().any()]
    frame = frame[used].set_axis(_distinct(path, [names[index] for index in used]), axis=1)
    empty = frame.isna().all(axis=1).to_numpy()
    if empty.all():
        raise ValueError(f"{path} has a header and no data")
    if not empty.any():
        return Table(path, frame, mark, [], [])
    filled, written = frame.index[~empty], content.splitlines()
    inside = [line for line in frame.index[empty] if filled[0] < line < filled[-1]]
    gaps = {line for line in inside if written[line - 1].strip(separator.encode() + b" ")}
    unclear = [n for n in inside if n not in gaps and (written[n - 1].strip() or len(used) == 1)]
    return Table(path, frame[~empty], mark, unclear, sorted(gaps))


def listed(columns: Any) -> list[str] | None:
    """A setting that names one column or several, whose names YAML may have read as numbers."""
    if columns is None:
        return None
    return [str(name) for name in (columns if isinstance(columns, list | tuple) else [columns])]


def loosely(names: Any) -> Any:
    """A column of names, without what a slip of the hand or of the keyboard would change."""
    return names.str.normalize("NFKC").str.casefold().str.rstrip(".")


def shown(names: Sequence[str], most: int = 10) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if names[most:] else "")


def read_content(path: Path) -> bytes:
    if not path.is_file():
        raise FileNotFoundError(f"there is no file at {path.absolute()}")
    content = read_file(path)
    if not content.removeprefix(b"\xef\xbb\xbf").strip():
        raise ValueError(f"{path} is empty")
    if b"\0" in content:
        raise ValueError(f"{path} is not UTF-8 text: it holds zero bytes. Save it as UTF-8.")
    return content


@contextmanager
def decoding(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def _distinct(path: Path, names: list[str]) -> list[str]:
    names = [name or f"unnamed {index + 1}" for index, name in enumerate(names)]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise ValueError(f"{path} has {count} columns named {name!r}. Rename them.")
    return names


def _frame(path: Path, content: bytes, words: list[int], options: dict[str, Any]) -> Any:
    try:
        with (
            decoding(path),
            warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning),
        ):
            return pd.read_csv(
                io.BytesIO(content),
                dtype=dict.fromkeys(words, str),
                header=None,
                keep_default_na=False,
                skip_blank_lines=False,
                skipinitialspace=True,
                **options,
            )
    except pd.errors.ParserError as error:
        raise ValueError(f"cannot read {path}: {str(error).rpartition('error: ')[2]}") from error
