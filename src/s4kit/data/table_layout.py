"""A CSV file's separator and header, found from its first lines.

`csv.Sniffer` is misled by title rows and by decimal commas.
"""

import csv
import re
from collections import Counter
from itertools import dropwhile, islice, starmap, takewhile
from pathlib import Path

from s4kit.data.numerals import MISSING, STARTS_AS_NUMBER, is_number

SAMPLE_LINES = 500
TITLE_ROWS = 30

type Rows = dict[int, list[str]]  # the cells of each row that has any, by the line on which it ends

_LEADS_WORD = re.compile(r"\d+[\W_]?[^\W\d]")
_SPOILT = re.compile(r"^#\S+[!?]$|^[-+]?inf(inity)?$|\W\d[\d.,]*$", re.IGNORECASE)  # #DIV/0!, ca. 5


def find_separator(path: Path, lines: list[str]) -> tuple[str, Rows]:
    def rows(separator: str) -> Rows:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        try:
            found = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
        except csv.Error as error:
            raise ValueError(f"{path}, line {reader.line_num}: {error}") from error
        return {line: row for line, row in found if any(row)}

    for separator in "\t;|":  # before the comma, which may be a decimal mark
        found = rows(separator)
        if sum(len(row) > 1 for row in found.values()) > 0.6 * len(found):
            return separator, found
    found = rows(",")
    texts = [",".join(row) for row in found.values()]
    values = list(dropwhile(lambda text: "," not in text and not is_number(text), texts))
    if len(values) < len(texts) and all(is_number(text) or text in MISSING for text in values):
        return ";", rows(";")  # one column, whose commas are a part of its numbers
    return ",", found


def find_header(path: Path, rows: Rows) -> tuple[int, list[str]]:
    """The line of the column names, or 0 if there is none, and a name for every cell of a row."""
    if not rows:
        raise ValueError(f"{path} has no data in its first {SAMPLE_LINES} lines")
    width = Counter(map(_reach, reversed(rows.values()))).most_common(1)[0][0]
    # A title is narrower than the table, unless the data's last columns are mostly empty.
    full = {n: row for n, row in islice(rows.items(), TITLE_ROWS) if _reach(row) >= width}
    has_no_title = min(rows) in full
    if full and (line := _header_line(full, rows, has_no_title)):
        names = rows[line]
    elif has_no_title:
        line, names = 0, [f"column {index + 1}" for index in range(width)]
    else:
        raise ValueError(f"{path} has no row of column names above its data. Add one.")
    for number, row in rows.items():
        if line and number > line and _reach(row) > len(names):
            raise ValueError(
                f"{path}, line {number}: {len(row)} cells, under {len(names)} column names. Put "
                "quotes around cells that hold the separator."
            )
    longest = max(len(row) for number, row in rows.items() if number >= line)
    return line, names + [""] * (longest - len(names))


def _header_line(full: Rows, rows: Rows, has_no_title: bool) -> int | None:
    """Among the first rows that are as wide as the table."""
    top, last = min(full), rows[max(rows)]
    below = [row for number, row in rows.items() if number > top]
    # Nameless columns as pandas writes them: 0,1,2 above 0.5,1.0,1.5.
    counts = full[top] == list(map(str, range(len(full[top]))))
    if counts and below and not any(row[0].lstrip("-").isdecimal() for row in below):
        return top

    def is_name(column: int, cell: str) -> bool:
        """A word, or such as 2m_wind above numbers."""
        leads_word = _LEADS_WORD.match(cell) and not is_number(cell)
        above_numbers = any(map(is_number, last[column : column + 1]))
        return not STARTS_AS_NUMBER.match(cell) or bool(leads_word and above_numbers)

    if has_no_title and not is_name(0, full[top][0]):
        return None
    widest = max(map(_reach, full.values()))
    wordy = {n for n, row in full.items() if all(starmap(is_name, enumerate(row)))}
    if widest == 1:  # where titles are as wide as the header, and so is a first value gone wrong
        words = [n for n in takewhile(wordy.__contains__, full) if full[n][0] not in MISSING]
        spoilt = [n for n in words if n - 1 in words and _SPOILT.search(full[n][0])]
        return max(set(words) - set(spoilt), default=None)
    line = min((n for n in wordy if _reach(full[n]) == widest), default=None)
    if is_name(0, full[top][0]) and (line is None or line > top + 3):
        return top  # some names are numbers, as in date,0,1,2
    return line


def _reach(row: list[str]) -> int:
    return max(index + 1 for index, cell in enumerate(row) if cell)
