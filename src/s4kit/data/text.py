"""Text to model: a file of your own, Tiny Shakespeare and WikiText."""

import unicodedata
from dataclasses import dataclass, replace
from pathlib import Path
from typing import override

from s4kit.data import fingerprints
from s4kit.data.examples import Splits, check_shares
from s4kit.data.packed import read_file
from s4kit.data.store import Store
from s4kit.data.streams import Stream
from s4kit.data.vocabulary import UNITS, Vocabulary
from s4kit.ssm.options import choose, counting

SHAKESPEARE_URL = "https://raw.githubusercontent.com/karpathy/char-rnn/master/data/tinyshakespeare"
SHAKESPEARE_CHECKSUM = "sha256:86c4e6aa9db7c042ec79f339dcb96d42b0075e16b8fc2e86bf0ca57e2dc565ed"


@dataclass(frozen=True, kw_only=True)
class _Corpus:
    path: str | None = None
    unit: str = "character"
    length: int = 256
    carry_state: bool = False
    min_count: int = 1  # rarer words become <unk>
    max_vocabulary: int | None = None  # of words

    def __post_init__(self) -> None:
        choose("unit", self.unit, UNITS)
        counting("length", self.length)
        counting("min_count", self.min_count)
        if self.max_vocabulary is not None and self.max_vocabulary < 3:
            raise ValueError(f"max_vocabulary must be at least 3, not {self.max_vocabulary}")

    def load(self, store: Store) -> Splits:
        files = self._files(store)
        texts = self._share_out([read_text(file, any_bytes=self.unit == "byte") for file in files])
        # A held-out word may be unknown, but every character has to be scored as itself.
        known = "".join(texts) if self.unit == "character" else texts[0]
        vocabulary = Vocabulary.learn(known, self.unit, self.min_count, self.max_vocabulary)
        streams = [Stream(vocabulary.encode(text), self.length, self.carry_state) for text in texts]
        if not streams[0]:
            raise ValueError(f"the text is too short: no {self.unit} is left to train on")
        schema = vocabulary.schema(self.length)
        return Splits(replace(schema, fingerprint=fingerprints.of_contents(files)), *streams)

    def _files(self, store: Store) -> list[Path]:
        raise NotImplementedError

    def _share_out(self, texts: list[str]) -> list[str]:
        """From the files' texts to those for training, validation and testing."""
        return texts


@dataclass(frozen=True, kw_only=True)
class TextFile(_Corpus):
    """One file, plain or gzipped. Its last parts are held out: validation's, then the test's."""

    val_split: float = 0.05
    test_split: float = 0.05

    def __post_init__(self) -> None:
        super().__post_init__()
        check_shares(self.val_split, self.test_split)

    @override
    def _share_out(self, texts: list[str]) -> list[str]:
        [text] = texts
        cuts = [
            int(len(text) * (1 - s)) for s in (self.val_split + self.test_split, self.test_split)
        ]
        if self.unit == "word":
            for index in range(2):
                while cuts[index] < len(text) and not text[cuts[index]].isspace():
                    cuts[index] += 1
        return [text[: cuts[0]], text[cuts[0] : cuts[1]], text[cuts[1] :]]

    @override
    def _files(self, store: Store) -> list[Path]:
        if self.path is None:
            raise ValueError("name the text to learn from: add dataset.path=FILE")
        return [store.folder("", self.path)]


@dataclass(frozen=True, kw_only=True)
class Shakespeare(TextFile):
    """Andrej Karpathy's 1.1 million characters. By custom, the last tenth validates."""

    val_split: float = 0.1
    test_split: float = 0.0

    @override
    def _files(self, store: Store) -> list[Path]:
        folder = store.folder("tinyshakespeare", self.path)
        if folder.is_file():
            return [folder]
        if not (folder / "input.txt").is_file():
            store.fetch(folder, SHAKESPEARE_URL, {"input.txt": SHAKESPEARE_CHECKSUM})
        return [folder / "input.txt"]


@dataclass(frozen=True, kw_only=True)
class WikiText(_Corpus):
    """A folder with a file for each split: train.txt or wiki.train.tokens, and so on."""

    name: str = "wikitext-2"  # the folder under data_dir
    unit: str = "word"

    @override
    def _files(self, store: Store) -> list[Path]:
        folder = store.folder(self.name, self.path)
        return [_split_file(folder, split) for split in ("train", "valid", "test")]


def _split_file(folder: Path, split: str) -> Path:
    names = f"{split}.txt", f"wiki.{split}.tokens"
    for path in (folder / f"{name}{packed}" for name in names for packed in ("", ".gz")):
        if path.is_file():
            return path
    raise FileNotFoundError(
        f"{folder.absolute()} lacks {' or '.join(names)}. Put WikiText's word-level files there, "
        "or set data_dir or dataset.path."
    )


def standard_form(text: str) -> str:
    """Each line ending as \\n, and each accent joined to its letter, whatever system wrote them."""
    return unicodedata.normalize("NFC", text).replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path, any_bytes: bool = False) -> str:
    """UTF-8, in its standard form. With `any_bytes`, encoding restores the file."""
    if not path.is_file():
        raise FileNotFoundError(f"there is no text file at {path.absolute()}")
    content = read_file(path)
    if not content.strip():
        raise ValueError(f"{path} holds no text")
    if any_bytes:
        return content.decode(errors="surrogateescape")
    try:
        return standard_form(content.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise ValueError(
            f"{path} is not UTF-8 at byte {error.start:,}. Save it as UTF-8, or train with "
            "dataset.unit=byte."
        ) from error
