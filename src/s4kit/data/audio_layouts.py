"""Finding audio files, with the labels and splits that their publishers gave them."""

import io
import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, NamedTuple

from s4kit.data.audio import CONVERT, SUFFIXES, UNREADABLE
from s4kit.data.examples import TEST, TRAIN, VAL
from s4kit.data.packed import read_archive

log = logging.getLogger(__name__)

LISTS = {"validation_list.txt": VAL, "testing_list.txt": TEST}


class Recording(NamedTuple):
    path: Path
    split: int | None  # None shares this one recording out among all three
    label: int = 0
    file: IO[bytes] | None = None  # for a member of an archive


def spoken_digits(folder: Path) -> Iterator[Recording]:
    """The Free Spoken Digit Dataset. Takes 0 to 4 are its test set, and 5 and 6 validate."""
    archive = folder / "recordings.tar.gz"
    if (folder / "recordings").is_dir() or not archive.is_file():
        yield from map(_spoken_digit, audio_files(folder))
        return
    for name, content in read_archive(archive, lambda name: _is_audio(Path(name))):
        yield _spoken_digit(archive / name, io.BytesIO(content))


def _spoken_digit(path: Path, file: IO[bytes] | None = None) -> Recording:
    if not (parts := re.fullmatch(r"(\d)_.+_(\d+)", path.stem)):
        raise ValueError(f"{path} is not named DIGIT_SPEAKER_TAKE.wav. Move it away.")
    take = int(parts[2])
    return Recording(path, TEST if take < 5 else VAL if take < 7 else TRAIN, int(parts[1]), file)


def spoken_words(folder: Path, words: Sequence[str]) -> Iterator[Recording]:
    """Speech Commands, split by its two lists."""
    files = [audio_files(folder / word) for word in words]
    held_out = listed_splits(folder)
    for label, paths in enumerate(files):
        for path in paths:
            yield Recording(path, held_out.get(f"{path.parent.name}/{path.name}", TRAIN), label)


def listed_splits(folder: Path) -> dict[str, int]:
    """The split of each file that Speech Commands' lists name, by its path in the folder."""
    held_out: dict[str, int] = {}
    for name, split in LISTS.items():
        if not (folder / name).is_file():
            raise FileNotFoundError(f"{folder} lacks {name}. Copy it from Speech Commands.")
        held_out |= dict.fromkeys((folder / name).read_text("utf-8-sig").split(), split)
    return held_out


def natural(name: object) -> list[str | int]:
    """A key that sorts 2 before 10."""
    return [int(run) if run.isdecimal() else run for run in re.split(r"(\d+)", str(name))]


def audio_files(folder: Path) -> list[Path]:
    """At any depth, apart from hidden folders."""
    found = sorted(_visible_files(folder), key=natural)
    files = list(filter(_is_audio, found))
    if others := [path for path in found if path.suffix.lower() in UNREADABLE]:
        converted = {path.with_suffix("") for path in files}
        if left := [path for path in others if path.with_suffix("") not in converted]:
            cause = f"s4kit does not read the format of {left[0]} ({len(left):,} in all). {CONVERT}"
            if not files:
                raise ValueError(cause)
            log.warning("Some files are left out: %s", cause)
    if not files:
        raise FileNotFoundError(
            f"there are no audio files in {folder.absolute()}. Put them there, or set data_dir or "
            "dataset.path."
        )
    return files


def _visible_files(folder: Path) -> Iterator[Path]:
    seen: set[Path] = set()
    for place, folders, names in folder.walk(follow_symlinks=True):
        if (real := place.resolve()) in seen:  # a link may lead back up
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (place / name for name in names if not name.startswith("."))


def _is_audio(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.name.startswith(".")
