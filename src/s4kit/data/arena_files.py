"""The lists in which the Long Range Arena is published. They may be too large to read whole."""

from collections.abc import Iterator
from pathlib import Path

from s4kit.data.tables import decoding


def read_rows(path: Path, width: int | None, source: str) -> Iterator[tuple[str, list[str]]]:
    """Each line's place and its `width` cells between tabs, or else its words."""
    if not path.is_file():
        raise missing(path, source)
    is_empty = True
    with decoding(path), path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(file, 1):
            where, cells = f"{path}, line {number}", line.strip().split("\t" if width else None)
            if line.strip():
                if width and (len(cells) != width or not all(cells)):
                    raise ValueError(f"{where} does not have {width} filled cells between tabs")
                is_empty = False
                yield where, cells
    if is_empty:
        raise ValueError(f"{path} is empty. It comes from {source}: replace it.")


def missing(path: Path, source: str) -> FileNotFoundError:
    return FileNotFoundError(
        f"there is no {path.absolute()}. It comes from {source}: put it there, or set data_dir or "
        "dataset.path."
    )
