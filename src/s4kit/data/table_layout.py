"""A CSV file's separator and header, found from its first lines.

`csv.Sniffer` is misled by title rows and by decimal commas.
"""

import csv
from collections import Counter
from itertools import dropwhile, islice
from pathlib import Path

from s4kit.data.numerals import MISSING, STARTS_AS_NUMBER, is_number

SAMPLE_LINES = 500
TITLE_ROWS = 30


def find_separator(path: Path, lines: list[str]) -> tuple[str, dict[int, list[str]]]:
    """The separator, and the cells of each row that has any, by the line on which it ends."""

    def rows(separator: str) -> dict[int, list[str]]:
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


def find_header(path: Path, rows: dict[int, list[str]]) -> tuple[int, list[str]]:
    """The line of the column names, or 0 if there is none, and a name for every cell of a row."""
    if not rows:
        raise ValueError(f"{path} has no data in its first {SAMPLE_LINES} lines")

    def reach(row: list[str]) -> int:
        return max(index + 1 for index, cell in enumerate(row) if cell)

    def is_words(row: list[str]) -> bool:
        return not any(map(STARTS_AS_NUMBER.match, row))

    width = Counter(map(reach, reversed(rows.values()))).most_common(1)[0][0]
    full = [(n, row) for n, row in islice(rows.items(), TITLE_ROWS) if reach(row) >= width]
    # A title is narrower than the table, unless the data's last columns are mostly empty.
    widest = max((reach(row) for _, row in full), default=0)
    named = [(n, row) for n, row in full if is_words(row) and reach(row) == widest]
    if width == widest == 1:
        named = [(n, row) for n, row in named if row[0] not in MISSING]
        first_value = next((n for n, row in full if not is_words(row)), len(rows) + 1)
        named = [(n, row) for n, row in named if n < first_value][-1:]
    elif (
        full
        and not STARTS_AS_NUMBER.match(full[0][1][0])
        and (not named or named[0][0] > full[0][0] + 3)
    ):
        named = full[:1]  # some names are numbers, as in date,0,1,2
    if named and not (full[0][0] == next(iter(rows)) and STARTS_AS_NUMBER.match(full[0][1][0])):
        line, names = named[0]
    elif full and full[0][0] == next(iter(rows)):
        line, names = 0, [f"column {index + 1}" for index in range(width)]
    else:
        raise ValueError(f"{path} has no row of column names above its data. Add one.")
    for number, row in rows.items():
        if line and number > line and reach(row) > len(names):
            raise ValueError(
                f"{path}, line {number}: {len(row)} cells, under {len(names)} column names. Put "
                "quotes around cells that hold the separator."
            )
    longest = max(len(row) for number, row in rows.items() if number >= line)
    return line, names + [""] * (longest - len(names))
