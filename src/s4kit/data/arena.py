"""The Long Range Arena's tasks on text, in their publishers' layouts."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from s4kit.data.arena_files import missing, read_rows
from s4kit.data.examples import Batch, Ragged, Splits, check_shares, shuffled_parts
from s4kit.data.packed import read_archive
from s4kit.data.store import Store
from s4kit.data.tables import decoding
from s4kit.data.vocabulary import CODE_POINTS, code_points
from s4kit.nn import Schema
from s4kit.ssm.options import counting

type Texts = list[tuple[str, int]]  # each with its label

SPECIAL = PAD, UNKNOWN, END = "<pad>", "<unk>", "<eos>"
# One character for each token of ListOps, so that it is read like any other text.
OPERATORS = {"[MIN": "n", "[MAX": "x", "[MED": "d", "[SM": "s"}
UNREAD = str.maketrans("", "", "() ")
DIGITS = tuple(map(str, range(10)))


@dataclass(frozen=True, kw_only=True)
class _Characters:
    """Texts are cut to `l_max` − 1 characters and get an <eos>."""

    path: str | None = None
    l_max: int
    min_count: int = 1  # characters that are rarer in training become <unk>

    def __post_init__(self) -> None:
        counting("l_max - 1", self.l_max - 1)
        counting("min_count", self.min_count)

    def _encode(
        self, parts: Sequence[Texts], classes: tuple[str, ...]
    ) -> tuple[Schema, list[Ragged]]:
        """The first part is for training."""
        if not parts[0]:
            raise ValueError("no text is left to train on")
        counts: Counter[int] = Counter()
        for start in range(0, len(parts[0]), 1000):
            text = "".join(text[: self.l_max - 1] for text, _ in parts[0][start : start + 1000])
            found = np.bincount(code_points(text))
            counts.update({int(code): int(found[code]) for code in found.nonzero()[0]})
        codes = [code for code, count in counts.most_common() if count >= self.min_count]
        vocabulary = (*SPECIAL, *map(chr, codes))
        ids = np.full(
            CODE_POINTS, SPECIAL.index(UNKNOWN), np.uint8 if len(vocabulary) <= 256 else np.int32
        )
        ids[codes] = range(len(SPECIAL), len(vocabulary))

        def row(text: str) -> Tensor:
            values = ids[code_points(text[: self.l_max - 1] + " ")]
            values[-1] = SPECIAL.index(END)
            return torch.from_numpy(values[:, None])

        schema = Schema(
            channels=1,
            length=self.l_max,
            levels=len(vocabulary),
            classes=classes,
            vocabulary=vocabulary,
        )
        labels = [torch.tensor([label for _, label in part], dtype=torch.long) for part in parts]
        rows = ([row(text) for text, _ in part] for part in parts)
        return schema, list(map(Ragged.of, rows, labels, strict=True))


@dataclass(frozen=True, kw_only=True)
class ListOps(_Characters):
    """basic_train.tsv, basic_val.tsv and basic_test.tsv, from listops-1000 in lra_release.gz."""

    l_max: int = 2048

    def load(self, store: Store) -> Splits:
        folder = store.folder("listops", self.path)
        parts = [
            list(self._read(folder / f"basic_{name}.tsv")) for name in ("train", "val", "test")
        ]
        schema, examples = self._encode(parts, DIGITS)
        return Splits(schema, *examples)

    @staticmethod
    def _read(path: Path) -> Iterator[tuple[str, int]]:
        for where, (written, target) in read_rows(path, 2, "listops-1000 in lra_release.gz"):
            if written.strip().lower() == "source":
                continue
            source = written.translate(UNREAD)
            for token, character in OPERATORS.items():
                source = source.replace(token, character)
            if target not in DIGITS or not re.fullmatch(r"[nxds\d\]]+", source):
                raise ValueError(f"{where} is not a ListOps expression and its value")
            yield source, int(target)


@dataclass(frozen=True, kw_only=True)
class IMDB(_Characters):
    """The Text task: Stanford's aclImdb_v1.tar.gz, or the aclImdb folder that it holds."""

    l_max: int = 4096
    min_count: int = 15
    val_split: float = 0.0
    seed: int = 42  # of the split, which `train.seed` leaves alone

    def __post_init__(self) -> None:
        super().__post_init__()
        check_shares(self.val_split)

    def load(self, store: Store) -> Splits:
        folder = store.folder("imdb", self.path)
        review = re.compile(r"(?:.*/)?(train|test)/(neg|pos)/[^./][^/]*\.txt")
        if (archive := folder / "aclImdb_v1.tar.gz").is_file():
            files = dict(read_archive(archive, lambda name: bool(review.fullmatch(name))))
        else:
            paths = (path for path in folder.rglob("*.txt") if review.fullmatch(path.as_posix()))
            files = {path.as_posix(): path.read_bytes() for path in paths}
        if not files:
            raise missing(archive, "ai.stanford.edu/~amaas/data/sentiment")
        parts: dict[str, Texts] = {"train": [], "test": []}
        for name in sorted(files):
            *_, split, label, _ = name.split("/")
            with decoding(folder / name):
                parts[split].append((files[name].decode(), int(label == "pos")))
        count = len(parts["train"])
        shares = shuffled_parts(count, [round(count * self.val_split)], self.seed)
        train, val = ([parts["train"][index] for index in share.tolist()] for share in shares)
        schema, examples = self._encode([train, val, parts["test"]], ("negative", "positive"))
        return Splits(schema, *examples)


@dataclass(frozen=True)
class Pairs:
    """A batch has two rows of inputs, one after the other, for each target."""

    texts: Ragged
    members: Tensor  # (pairs, 2)
    targets: Tensor

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, indices: Tensor) -> Batch:
        return self.texts[self.members[indices].flatten()]._replace(targets=self.targets[indices])


@dataclass(frozen=True, kw_only=True)
class AAN(_Characters):
    """The Retrieval task: whether one paper cites another. From tsv_data in lra_release.gz."""

    l_max: int = 4000

    def load(self, store: Store) -> Splits:
        folder = store.folder("aan", self.path)
        parts, pairs = [], []
        for name in ("train", "eval", "test"):
            papers: dict[str, int] = {}  # each is in many pairs, and is kept once
            rows = []
            path = folder / f"new_aan_pairs.{name}.tsv"
            for where, (label, _, _, *texts) in read_rows(path, 5, "tsv_data in lra_release.gz"):
                if label not in ("0", "1", "0.0", "1.0"):
                    raise ValueError(f"{where} begins with {label[:20]!r}, not a label of 0 or 1")
                members = [papers.setdefault(text[: self.l_max], len(papers)) for text in texts]
                rows.append([int(label[0]), *members])
            parts.append([(text, 0) for text in papers])
            pairs.append(torch.tensor(rows, dtype=torch.long).view(-1, 3))
        schema, examples = self._encode(parts, ("unrelated", "citation"))
        both = zip(examples, pairs, strict=True)
        return Splits(schema, *(Pairs(texts, rows[:, 1:], rows[:, 0]) for texts, rows in both))
