"""Between text and integers: by byte, character or word."""

import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, repeat

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from s4kit.nn import Schema
from s4kit.ssm.options import choose

UNITS = ("byte", "character", "word")
END_OF_LINE, UNKNOWN = "<eos>", "<unk>"
CODE_POINTS = sys.maxunicode + 1
PIECE = 2**18  # characters that are worked on at once, which stay in cache


@dataclass(frozen=True)
class Vocabulary:
    """Bytes need no `symbols`. Words are split at white space, and keep their case."""

    unit: str
    symbols: tuple[str, ...] = ()

    @classmethod
    def learn(
        cls, text: str, unit: str, min_count: int = 1, max_size: int | None = None
    ) -> Vocabulary:
        """Words come in order of falling frequency, as an adaptive softmax needs them."""
        if choose("unit", unit, UNITS) == "byte":
            return cls(unit)
        if unit == "character":
            return cls(unit, _characters(text))
        counts = Counter(_words(text))
        common = (word for word, count in counts.most_common() if count >= min_count)
        return cls(unit, tuple(dict.fromkeys([END_OF_LINE, UNKNOWN, *common]))[:max_size])

    @classmethod
    def of(cls, schema: Schema) -> Vocabulary:
        return cls(choose("unit", str(schema.unit), UNITS), tuple(schema.vocabulary))

    def schema(self, length: int) -> Schema:
        """Text with no prompt begins as if after a line break."""
        line_break = "\n" if self.unit != "character" or "\n" in self._ids else self.symbols[0]
        return Schema(
            channels=1,
            length=length,
            levels=len(self.symbols) or 256,
            unit=self.unit,
            vocabulary=self.symbols,
            start=int(self.encode(line_break)),
        )

    def encode(self, text: str) -> Tensor:
        """An unknown word becomes <unk>. An unknown character is an error."""
        if self.unit == "byte":
            return torch.tensor(np.frombuffer(text.encode(errors="surrogateescape"), np.uint8))
        if self.unit == "word":
            ids = map(self._ids.get, _words(text), repeat(self._ids[UNKNOWN]))
            return torch.from_numpy(np.fromiter(ids, np.int32))
        table, values = np.full(CODE_POINTS, -1, np.int32), np.empty(len(text), np.int32)
        table[code_points("".join(self.symbols))] = range(len(self.symbols))
        for start in range(0, len(text), PIECE):
            values[start : start + PIECE] = table.take(code_points(text[start : start + PIECE]))
        if (values < 0).any():
            unknown = sorted(set(text) - set(self.symbols))
            raise ValueError(
                f"the model's vocabulary lacks {', '.join(map(repr, unknown[:10]))}. Leave them "
                "out, or train with dataset.unit=byte, which takes any text."
            )
        return torch.from_numpy(values)

    def decode(self, values: Tensor) -> str:
        if self.unit == "byte":
            return bytes(values.tolist()).decode(errors="replace")
        symbols = [self.symbols[value] for value in values.tolist()]
        if self.unit == "character":
            return "".join(symbols)
        text = " ".join("\n" if word == END_OF_LINE else word for word in symbols)
        return text.replace(" \n", "\n").replace("\n ", "\n")

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {symbol: index for index, symbol in enumerate(self.symbols)}


def code_points(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)


def _characters(text: str) -> tuple[str, ...]:
    """Each one that occurs, sorted."""
    occurs = np.zeros(CODE_POINTS, bool)
    for start in range(0, len(text), PIECE):
        occurs.put(code_points(text[start : start + PIECE]), True)
    return tuple(map(chr, occurs.nonzero()[0]))


def _words(text: str) -> Iterator[str]:
    *lines, unfinished = text.split("\n")
    ended = (f"{line} {END_OF_LINE}" for line in lines)
    return chain.from_iterable(map(str.split, chain(ended, [unfinished])))
