"""Random draws tied to a place in the run, so that a resume needs no generator's state."""

import random
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from s4kit.data import Batch, Examples, Loader
from s4kit.data.loader import ShuffledBatches
from s4kit.training.signals import outlast_signals

MODEL, DATA = 1, 2  # the last part of a place: who draws there


def reseed(*place: int, device: torch.device | None = None) -> None:
    """Seed the global generators. A user's own parts may draw from any of them."""
    seed = int(np.random.SeedSequence(place).generate_state(1)[0])
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    torch.default_generator.manual_seed(seed)
    if device is not None and device.type != "cpu":
        torch.get_device_module(device).manual_seed(seed)


def read_seeded(
    loader: Loader, examples: Examples, batches: ShuffledBatches | list[Tensor], *place: int
) -> DataLoader[Batch]:
    """`loader.read`, with the same augmentations whichever worker reads a batch, and whenever."""
    reader = loader.read(_Reseeding(examples), _Placed(batches, place))  # type: ignore[arg-type]
    if reader.num_workers:
        reader.worker_init_fn = outlast_signals
        reader.multiprocessing_context = "spawn"  # a fork server would die, and take them along
    return reader


@dataclass(frozen=True)
class _Placed:
    """Each batch's indices, with its place in the run. Evaluation is epoch 0."""

    batches: ShuffledBatches | list[Tensor]
    place: tuple[int, ...]

    def set_epoch(self, epoch: int) -> None:
        if not isinstance(self.batches, list):
            self.batches.set_epoch(epoch)

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[tuple[Tensor, tuple[int, ...]]]:
        batches = self.batches
        epoch, first = (0, 0) if isinstance(batches, list) else (batches.epoch + 1, batches.skipped)
        for index, indices in enumerate(batches, first):
            yield indices, (*self.place, epoch, index, DATA)


@dataclass(frozen=True)
class _Reseeding:
    examples: Examples

    def __getitem__(self, placed: tuple[Tensor, tuple[int, ...]]) -> Batch:
        indices, place = placed
        reseed(*place)
        batch = self.examples[indices]
        if not isinstance(batch, Batch):
            raise ValueError(
                "dataset: indexed with a tensor of rows, a split must give a s4kit.data.Batch, "
                f"not a {type(batch).__name__}. Try s4kit.data.InMemory(inputs, targets)."
            )
        return batch
