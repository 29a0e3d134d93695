"""A folder of audio clips, labelled by its sub-folders or by a list."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from s4kit.data import fingerprints
from s4kit.data.audio import Sound
from s4kit.data.audio_layouts import LISTS, audio_files, listed_splits
from s4kit.data.examples import TRAIN
from s4kit.data.series_files import SPLIT_NAMES, Collection, Example
from s4kit.data.tables import INDEX, Table, loosely, read_table
from s4kit.data.text import standard_form
from s4kit.limits import at_most

LABELS = "labels.csv"
MAX_SECONDS = 120
STRAY = 0.1

type Labels = dict[str, tuple[str, ...]]  # by each file's path within the folder


def read_clips(path: Path, labelled: bool, columns: Sequence[str] | None) -> Collection:
    folder = path if path.is_dir() else path.parent
    try:
        files = audio_files(path) if path.is_dir() else [path]
    except FileNotFoundError:
        raise FileNotFoundError(
            f"{path.absolute()} holds no audio, and no .ts, .tsv or .npz file"
        ) from None
    depth = len(folder.parts)
    paths = {"/".join(file.parts[depth:]): file for file in files}
    if not labelled:
        return Collection([Example(name, _sound(file), ()) for name, file in paths.items()])
    splits = _splits_of(folder, list(paths))
    names = list(splits or paths)
    if (folder / LABELS).is_file():
        targets, labels = _listed_labels(folder / LABELS, names, columns)
    else:
        targets, labels = (), {name: (_class_of(folder, name, bool(splits)),) for name in names}
    sounds = {name: _sound(paths[name]) for name in names}
    examples = [Example(name, sounds[name], labels[name], splits.get(name)) for name in names]
    listing = ((name, sounds[name].frames, labels[name], splits.get(name)) for name in names)
    return Collection(examples, targets, fingerprints.of_listing(listing))


def _sound(path: Path) -> Sound:
    sound = Sound.at(path)
    seconds = sound.frames // sound.rate
    at_most(f"the length of {path} in seconds", seconds, MAX_SECONDS, "Cut it into clips.")
    return sound


def _splits_of(folder: Path, names: list[str]) -> dict[str, int]:
    """By sub-folders named train, test and so on, or by Speech Commands' lists. Else empty."""
    tops = {name: SPLIT_NAMES.get(name.partition("/")[0].lower()) for name in names}
    splits = {name: split for name, split in tops.items() if split is not None}
    if len(splits) == len(names):
        return splits
    if len(set(splits.values())) > 1:  # one such folder may be a class, as trains make a sound
        raise ValueError(
            f"{folder / min(tops.keys() - splits.keys())} is outside the folders that set the "
            "split. Move it into one, or away."
        )
    if all((folder / name).is_file() for name in LISTS):
        listed = listed_splits(folder)
        return {name: listed.get(name, TRAIN) for name in names if not name.startswith("_")}
    return {}


def _class_of(folder: Path, name: str, is_split: bool) -> str:
    parts = name.split("/")
    if is_split and parts[0].lower() in SPLIT_NAMES:
        del parts[0]
    if len(parts) < 2:
        raise ValueError(
            f"{folder / name} has no label. Put each file in a sub-folder named after its class, "
            f"or list the files and their labels in {folder / LABELS}."
        )
    return parts[0]


def _listed_labels(
    path: Path, names: list[str], columns: Sequence[str] | None
) -> tuple[tuple[str, ...], Labels]:
    """The targets' names, and each file's labels."""
    table = read_table(path, text=read_table(path).frame.columns)
    spellings = _spellings(names)
    header = list(table.frame.columns)
    if any("." in name and _plain(name) in spellings for name in header):
        raise ValueError(f"{path} needs a first row of column names, such as file,label")
    named = {
        name: table.frame[name].astype("str").map(_plain, "ignore").map(spellings)
        for name in header
    }
    # A count of the rows may match files that are numbered, but it has no suffix.
    key = max(
        header, key=lambda name: (named[name].nunique(), "." in str(table.frame[name].iloc[0]))
    )
    table.refuse(key, named[key].isna(), "does not name one audio file in this folder")
    table.refuse(key, named[key].duplicated(), "is listed twice")
    if unlisted := set(names) - set(named[key]):
        raise ValueError(f"{path} does not list {min(unlisted)}. Add it, or move the file away.")
    others = [name for name in header if name not in (key, INDEX)]
    targets = tuple(map(table.column, columns) if columns else others)
    if not targets:
        raise ValueError(f"{path} needs a column of file names, and one for each target")
    labels = zip(*(_labels(table, name) for name in targets), strict=True)
    return targets, dict(zip(named[key], labels, strict=True))


def _spellings(names: list[str]) -> dict[str, str]:
    """A file goes by its path, or by any end of it that is its alone, with or without a suffix."""

    def ends(name: str) -> list[str]:
        paths = (name.split("/"), name.rpartition(".")[0].split("/"))
        return [_plain("/".join(parts[cut:])) for parts in paths for cut in range(len(parts))]

    pairs = [(end, name) for name in names for end in ends(name)]
    counts = Counter(end for end, _ in pairs)
    return {end: name for end, name in pairs if counts[end] == 1} | {_plain(n): n for n in names}


def _plain(name: str) -> str:
    return standard_form(name).strip().replace("\\", "/").removeprefix("./")


def _labels(table: Table, name: str) -> Any:
    cells = table.frame[name].str.normalize("NFC").str.replace(r"\s+", " ", regex=True).str.strip()
    table.refuse(name, cells.isna(), "needs a label")
    if not table.holds_numbers(name):  # A and a may be two classes, but not if one is a stray
        own, alike = (each.map(each.value_counts()) for each in (cells, loosely(cells)))
        is_stray = (own <= STRAY * alike) | ((own == 1) & (alike > 2))
        table.refuse(name, is_stray, "is a commoner label spelt a little differently. Mend it.")
    is_spelt_oddly = table.holds_numbers(name) and cells.str.contains(r"[^\d-]").any()
    return table.numbers(name).astype(str) if is_spelt_oddly else cells
