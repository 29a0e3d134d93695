"""Ending with a few lines on standard error instead of a traceback."""

import logging
import os
import re
import sys
import sysconfig
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from s4kit.credentials import without_credentials

# What s4kit raises with a message written for the user.
EXPLAINED = (ValueError, OSError, FloatingPointError)
LONGEST = 1500  # characters: a message may quote a value of any size


@contextmanager
def short_errors() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        raise SystemExit(130) from None
    except Exception as error:
        if os.environ.get("HYDRA_FULL_ERROR") == "1":
            raise
        message = without_credentials(_message(error))[:LONGEST]
        print(f"error: {message}{_place_in_own_code(error)}", file=sys.stderr)
        raise SystemExit(1) from None


def _message(error: Exception) -> str:
    message = str(error).strip()
    if isinstance(error, MemoryError) or re.search("can't allocate memory|out of memory", message):
        wanted = re.search(r"tried to allocate [\d.]+ \w+", message, re.IGNORECASE)
        return (
            f"out of memory{f' ({wanted[0].lower()})' if wanted else ''}. Use a smaller batch, "
            "a smaller model or shorter sequences."
        )
    if isinstance(error, EXPLAINED):
        return message
    return f"{type(error).__name__}: {message}\nHYDRA_FULL_ERROR=1 shows the traceback."


def _place_in_own_code(error: BaseException) -> str:
    """The last line of the user's own that the error passed through, if there is one."""
    if error.__cause__ and (place := _place_in_own_code(error.__cause__)):
        return place
    libraries = Path(__file__).parents[1], Path(sysconfig.get_path("stdlib"))
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        file = Path(frame.filename)
        is_installed = {"site-packages", "dist-packages"} & {*file.parts}
        if file.is_file() and not (is_installed or any(map(file.is_relative_to, libraries))):
            return f"\n  at {file}:{frame.lineno}, in {frame.name}"
    return ""


def quieten_lightning() -> None:
    """Drop its banner, and the warnings that a user of s4kit can do nothing about."""
    for name in ("pytorch_lightning.utilities", "lightning_fabric.utilities"):
        logging.getLogger(name).setLevel(logging.WARNING)
    for advice in (
        "have many workers",
        "smaller than the logging interval",
        "across ranks is zero",  # no validation split
        "treespec, LeafSpec",
    ):
        warnings.filterwarnings("ignore", f".*{advice}")
