"""The contract between a task and the trainer."""

from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor, nn

from s4kit.data import Batch, Splits
from s4kit.nn import Schema, SequenceModel

# Builds the configured encoder, backbone and decoder for inputs of a schema and an output width.
type ModelFactory = Callable[[Schema, int], SequenceModel]


class Mean(NamedTuple):
    """A mean, kept as a sum and a count so that unequal batches add up exactly."""

    total: Tensor
    weight: Tensor | int
    finish: Callable[[Tensor], Tensor] | None = None  # applied to the mean, as for a perplexity

    @classmethod
    def of(cls, values: Tensor) -> Mean:
        return cls(values.sum(), values.numel())


class Task(nn.Module):
    """Builds a model and scores it. Constructed as `Task(schema, build_model, **options)`."""

    model: nn.Module  # what checkpoints hold and `s4kit.load` returns
    step = 0  # optimiser steps so far, which the trainer keeps up to date
    carried: Any = None  # what one training batch leaves the next, which checkpoints keep too

    def prepare(self, splits: Splits) -> None:
        """Fit what has a closed form, before a new run's first step. Never read the test split."""

    def calibrate(self, splits: Splits) -> None:
        """Fit what only held-out data can tell, before each validation of a training run.

        It may set buffers that evaluation alone reads. Never read the test split.
        """

    def forward(self, batch: Batch) -> dict[str, Mean]:
        """The batch's metrics. Training minimises the one named "loss"."""
        raise NotImplementedError

    def test(self, batch: Batch) -> dict[str, Mean]:
        """The metrics of the test split, which may add some that are too costly for validation."""
        metrics: dict[str, Mean] = self(batch)
        return metrics

    def pictures(self, batch: Batch) -> dict[str, Tensor]:  # noqa: ARG002
        """Sequences to draw when a run ends, by name, as (panels, members, length, channels)."""
        return {}
