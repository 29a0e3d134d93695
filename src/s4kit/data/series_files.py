"""Files that hold many short series: the UCR and UEA archives' .ts and .tsv, and NumPy's .npz."""

import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from s4kit.data.audio import Sound
from s4kit.data.examples import TEST, TRAIN, VAL
from s4kit.data.numerals import MISSING
from s4kit.data.tables import decoding, read_content
from s4kit.limits import require_readable
from s4kit.nn import Schema

SPLIT_NAMES = {"train": TRAIN, "training": TRAIN, "test": TEST, "testing": TEST}
SPLIT_NAMES |= dict.fromkeys(("val", "valid", "validation", "dev"), VAL)
_LABEL_NAMES = ("label", "class", "target", "y")
_STAMPED = re.compile(r"\([^()]*,([^(),]*)\)")  # (time,value)


class Example(NamedTuple):
    name: str  # what a prediction for it is listed under
    content: Tensor | Sound  # (length, channels), or a file not read yet
    label: tuple[str, ...]  # as written: a class, or a number for each target; empty if unknown
    split: int | None = None  # where the files decide it


class Collection(NamedTuple):
    examples: list[Example]
    target_names: tuple[str, ...] = ()
    fingerprint: str = ""


def read_ts(path: Path) -> Iterator[Example]:
    """Channels are separated by colons, and any label comes last. Time stamps are passed over."""
    lines, header = _lines(path), {}
    for number, line in lines:
        key, *words = line.split()
        if key.lower() == "@data":
            break
        if not key.startswith("@"):
            raise ValueError(f"{path}, line {number}: a .ts file has @data above its series")
        header[key.lower()] = words
    declared = [header.get(key, []) for key in ("@classlabel", "@targetlabel")]
    labelled = any(words and words[0].lower() == "true" for words in declared)
    classes = {name.lower() for name in declared[0][1:]}
    length = header.get("@serieslength", [""])[0]
    is_equal = header.get("@equallength", [""])[0].lower() == "true" and length.isdecimal()
    for index, (number, line) in enumerate(lines, 1):
        where = f"{path}, line {number}"
        channels = (_STAMPED.sub(r"\1", line) if "(" in line else line).split(":")
        label = (channels.pop().strip(),) if labelled else ()
        if not channels or (classes and label and label[0].lower() not in {*classes, "?"}):
            raise ValueError(f"{where} does not end with a colon and one of the header's labels")
        series = [_numbers(channel.split(","), where) for channel in channels]
        if is_equal and {len(values) for values in series} != {int(length)}:
            raise ValueError(f"{where} does not have the {length} values that the header promises")
        values = np.full((max(map(len, series)), len(series)), np.nan, np.float32)
        for channel, found in enumerate(series):
            values[: len(found), channel] = found
        yield Example(str(index), _filled(values, where), label)


def read_tsv(path: Path, trained: Schema | None = None) -> Iterator[Example]:
    """A row for each series, which begins with its label. For a `trained` model it need not."""
    lines = list(_lines(path))
    separator = next((mark for mark in "\t;," if lines and mark in lines[-1][1]), None)
    lines = [(number, line) for number, line in lines if line.strip(f"{separator or ''} ")]
    if lines and _is_header(lines[0][1].split(separator)):
        del lines[0]
    rows = (line.split(separator) for _, line in lines)
    labelled = trained is None or not lines or _has_labels(rows, trained)
    for index, (number, line) in enumerate(lines, 1):
        where, cells = f"{path}, line {number}", line.split(separator)
        label = (cells.pop(0).strip(' "'),) if labelled else ()
        yield Example(str(index), _filled(_numbers(cells, where)[:, None], where), label)


def read_npz(path: Path, channels_first: bool | None, channels: int | None) -> Iterator[Example]:
    """Arrays x and y, or x_train, y_train and so on. `channels` is how many a model expects."""
    arrays = _arrays(path)
    parts: dict[str, int | None] = {f"_{name}": split for name, split in SPLIT_NAMES.items()}
    parts = {part: split for part, split in parts.items() if f"x{part}" in arrays} or {"": None}
    if len(arrays) == 1:
        arrays = {"x": next(iter(arrays.values()))}
        parts = {"": None}
    for part, split in parts.items():
        if (x := arrays.get(f"x{part}")) is None:
            raise ValueError(f"{path} has {', '.join(arrays) or 'no arrays'}, but needs x and y")
        x = _channels_last(x, f"{path}: x{part}", channels_first, channels)
        y = arrays.get(f"y{part}", np.empty((len(x), 0)))
        lengths = arrays.get(f"lengths{part}", np.full(len(x), x.shape[1]))
        if y.ndim not in (1, 2) or len(y) != len(x):
            raise ValueError(f"{path}: y{part} has shape {y.shape}, for {len(x):,} series")
        fits = lengths.shape == (len(x),) and lengths.dtype.kind in "iu"
        if not fits or not ((lengths > 0) & (lengths <= x.shape[1])).all():
            raise ValueError(
                f"{path}: lengths{part} needs one integer from 1 to {x.shape[1]} a row"
            )
        labels = y.reshape(len(y), -1 if y.size else 0).astype(str).tolist()
        contents = list(torch.from_numpy(x).unbind())
        for index in np.flatnonzero((lengths < x.shape[1]) | ~np.isfinite(x).all((1, 2))).tolist():
            contents[index] = _filled(x[index, : lengths[index]], f"{path}: x{part}[{index}]")
        for index, (content, label) in enumerate(zip(contents, labels, strict=True)):
            yield Example(str(index + 1), content, tuple(label), split)


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    with decoding(path):
        text = read_content(path).decode("utf-8-sig")
    for number, line in enumerate(text.splitlines(), 1):
        if line.strip() and not line.lstrip().startswith(("#", "%")):
            yield number, line.strip(" ")


def _numbers(cells: Sequence[str], where: str) -> NDArray[np.float32]:
    with suppress(ValueError):  # most rows hold nothing but numbers
        return _single(np.array(cells, np.float64))
    cells = ["nan" if (bare := cell.strip(' "')) in MISSING else bare for cell in cells]
    try:
        return _single(np.array(cells, np.float64))
    except ValueError as error:
        cell = str(error).rpartition(": ")[2][:60]
        raise ValueError(f"{where}: {cell} is not a number with a decimal point") from None


def _single(values: NDArray[Any]) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):  # `_filled` names the place
        return values.astype(np.float32, copy=False)


def _filled(values: NDArray[np.float32], where: str) -> Tensor:
    """NaN at the end is padding. Elsewhere it is a missing value, and is interpolated."""
    known = np.isfinite(values)
    if len(values) and known.all():
        return torch.from_numpy(values)
    if np.isinf(values).any():
        raise ValueError(f"{where} holds infinity, or a number past 3e38")
    if not known.any(0).all():
        raise ValueError(f"{where} has no values{' in one channel' if known.any() else ''}")
    steps = np.arange(np.flatnonzero(known.any(1))[-1] + 1)
    channels = [
        np.interp(steps, np.flatnonzero(k), v[k]) for v, k in zip(values.T, known.T, strict=True)
    ]
    return torch.tensor(np.stack(channels, 1), dtype=torch.float32)


def _is_header(cells: list[str]) -> bool:
    """Names, or the steps' numbers under a word."""
    names = [cell.strip(' "') for cell in cells]
    counting = [str(step) for step in range(len(names))]
    counts = names[1:] in (counting[1:], counting[:-1]) and names[0].lower() in _LABEL_NAMES
    return counts or all(re.match(r"[^\W\d]", name) and name not in MISSING for name in names)


def _has_labels(rows: Iterable[list[str]], trained: Schema) -> bool:
    starts, sizes = zip(*((cells[0].strip(' "'), len(cells)) for cells in rows), strict=True)
    first, is_full_length = set(starts) - MISSING, set(sizes) == {trained.length}
    if not trained.classes:
        return not is_full_length
    if first <= set(trained.classes):
        return True
    is_fraction = any(re.fullmatch(r"[-+]?\d*\.\d*[1-9]\d*", cell) for cell in first)
    return not (is_full_length or is_fraction)


def _arrays(path: Path) -> dict[str, NDArray[Any]]:
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(entry.file_size for entry in archive.infolist())
    except zipfile.BadZipFile as error:
        cause = "is not a whole .npz file" if path.stat().st_size else "is empty"
        raise ValueError(f"{path} {cause}") from error
    require_readable(path, size)
    try:
        with np.load(path, allow_pickle=False) as archive:
            return {name.lower(): np.asarray(archive[name]) for name in archive.files}
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        cause = str(error)
        if "pickle" in cause:
            cause = "it holds Python objects. Save labels as str, and pad short series with NaN."
        raise ValueError(f"cannot read {path}: {cause}") from error


def _channels_last(
    x: NDArray[Any], where: str, channels_first: bool | None, channels: int | None
) -> NDArray[np.float32]:
    if x.ndim not in (2, 3) or x.dtype.kind not in "fiub" or 0 in x.shape[1:]:
        raise ValueError(
            f"{where} must be numbers of shape (series, length) or (series, length, channels), "
            f"not {x.dtype} of shape {x.shape}"
        )
    if x.ndim == 2:
        return _single(x)[..., None]
    if x.shape[1] != x.shape[2] and (channels or 1) in x.shape[1:]:
        channels_first = x.shape[1] == (channels or 1)
    if channels_first is None and x.shape[2] > x.shape[1] and channels is None:
        raise ValueError(
            f"{where} has shape {x.shape}: more channels than steps. Set "
            "dataset.channels_first=true if time is the last axis, and false if not."
        )
    return _single(x.swapaxes(1, 2) if channels_first else x)
