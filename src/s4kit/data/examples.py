"""What a data set gives the trainer."""

from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple, Protocol

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from s4kit.data.store import Store
from s4kit.nn import Schema

TRAIN, VAL, TEST = range(3)


class Batch(NamedTuple):
    inputs: Tensor  # (batch, length, channels), in the data's own units
    targets: Tensor
    mask: Tensor | None = None  # (batch, length), False on padding
    # For windows of a stream, each (batch):
    previous: Tensor | None = None  # the value before the window, or -1 if there is none
    continues: Tensor | None = None  # whether to go on from the state that this row last reached
    # For forecasts, (batch, 2, channels): the mean and deviation of each row's series in training.
    moments: Tensor | None = None

    def on(self, device: torch.device) -> Batch:
        return Batch._make(part if part is None else part.to(device) for part in self)


class Examples(Protocol):
    """One split. It is read a batch at a time, and has to pickle for the loader's workers."""

    def __len__(self) -> int: ...

    def __getitem__(self, indices: Tensor) -> Batch: ...


@dataclass(frozen=True)
class InMemory:
    """Examples that are rows of tensors."""

    inputs: Tensor
    targets: Tensor
    mask: Tensor | None = None

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, indices: Tensor) -> Batch:
        mask = None if self.mask is None else self.mask[indices]
        return Batch(self.inputs[indices], self.targets[indices], mask)


class Rows(Protocol):
    """Sequences of (length, channels), in memory or read on demand."""

    def __getitem__(self, index: int, /) -> Tensor: ...


@dataclass(frozen=True)
class Packed:
    """Rows end to end in one tensor, which a loader's workers can share as a whole."""

    values: Tensor
    edges: list[int]

    def __getitem__(self, index: int, /) -> Tensor:
        return self.values[self.edges[index] : self.edges[index + 1]]


@dataclass(frozen=True)
class Ragged:
    """Sequences of different lengths. A batch is padded on the right to its longest."""

    rows: Rows
    lengths: Tensor
    targets: Tensor

    @classmethod
    def of(cls, rows: list[Tensor], targets: Tensor) -> Ragged:
        lengths = [row.shape[0] for row in rows]
        packed = Packed(torch.cat(rows or [torch.empty(0)]), [0, *accumulate(lengths)])
        return cls(packed, torch.tensor(lengths, dtype=torch.long), targets)

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, indices: Tensor) -> Batch:
        rows = [self.rows[index] for index in indices.tolist()]
        inputs = pad_sequence(rows, batch_first=True)
        mask = torch.arange(inputs.shape[1]) < torch.tensor([[len(row)] for row in rows])
        return Batch(inputs, self.targets[indices], None if mask.all() else mask)


def shuffled_parts(count: int, held: list[int], seed: int) -> tuple[Tensor, ...]:
    """Indices drawn as by torch's `random_split`: the rest, and then parts of the `held` sizes."""
    order = torch.randperm(count, generator=torch.Generator().manual_seed(seed))
    return order.split_with_sizes([count - sum(held), *held])


def hold_out(examples: InMemory, share: float, seed: int) -> tuple[InMemory, InMemory]:
    """A random split, whose second part has that share of the examples."""
    kept, held = shuffled_parts(len(examples), [round(share * len(examples))], seed)
    return InMemory(*examples[kept][:3]), InMemory(*examples[held][:3])


def check_shares(val_split: float, test_split: float = 0.0) -> None:
    if not 0 <= val_split < 1:
        raise ValueError(f"val_split must be at least 0 and below 1, not {val_split}")
    if not 0 <= test_split < 1 - val_split:
        raise ValueError(f"test_split must be at least 0 and below 1 - val_split, not {test_split}")


@dataclass(frozen=True)
class Splits:
    schema: Schema
    train: Examples
    val: Examples  # may be empty
    test: Examples  # likewise


class DataSource(Protocol):
    """What `dataset._target_` builds. The constructor only keeps its options."""

    def load(self, store: Store) -> Splits: ...
