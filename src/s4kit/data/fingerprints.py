"""Short digests by which a resumed run notices that its data has been edited."""

import hashlib
from collections.abc import Iterable
from pathlib import Path


def of_contents(files: Iterable[Path]) -> str:
    """The same wherever the files lie, and whatever they are named."""
    digests = []
    for path in files:
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return of_listing(digests)


def of_listing(entries: Iterable[object]) -> str:
    """For recordings, which may be too many to read for this: their names, sizes and labels."""
    return hashlib.sha256(ascii(list(entries)).encode()).hexdigest()
