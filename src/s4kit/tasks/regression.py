"""Predicting a distribution over numbers, for each sequence or each of its steps."""

import math
from collections.abc import Callable
from typing import override

import torch
from torch import Tensor

from s4kit.data import Batch, Splits
from s4kit.distributions import Head, NormalHead, PointHead
from s4kit.nn import Regressor, Schema
from s4kit.tasks.intervals import COVERAGE, within_interval
from s4kit.tasks.task import Mean, ModelFactory, Task

FEW = 200  # validation examples, below which the weights that do best on them are also the luckiest
BATCH = 16
# What widens an interval by 5%, in a head's second output: its log scale or its log concentration.
WIDER = {"normal": 0.05, "student_t": 0.05, "gamma": -0.1, "beta": -0.1, "negative_binomial": -0.1}
MOST_STEPS = 40


class Regression(Task):
    """The loss is the head's negative log-likelihood, and `mse` is the error of its mean."""

    model: Regressor

    def __init__(
        self, schema: Schema, build_model: ModelFactory, head: Callable[..., Head] = NormalHead
    ) -> None:
        super().__init__()
        if not schema.target_mean:
            raise ValueError("regression needs a data set with numbers as its targets")
        likelihood = head(schema.target_mean, schema.target_std, None)
        network = build_model(schema, len(schema.target_mean) * likelihood.size)
        self.model = Regressor(network, likelihood)

    @override
    def prepare(self, splits: Splits) -> None:
        self.model.widening.zero_()  # a fine-tuned run has loaded another network's

    @override
    def calibrate(self, splits: Splits) -> None:
        """Widen the intervals until they hold what a conformal one would of a small validation."""
        model, count = self.model, len(splits.val)
        step = WIDER.get(model.head.name)
        if not (step and 0 < count < FEW) or model.network.decoder.per_step:
            return
        batches = (splits.val[part] for part in torch.arange(count).split(BATCH))
        outputs = [self._outputs(batch.on(model.widening.device)) for batch in batches]
        raw, targets = map(torch.cat, zip(*outputs, strict=True))
        needed = min(count, math.ceil((count + 1) * COVERAGE))
        for steps in range(MOST_STEPS):
            model.widening[1] = steps * step
            if self._covered(raw, targets).sum() >= needed * targets.shape[1]:
                break

    @override
    def forward(self, batch: Batch) -> dict[str, Mean]:
        return self._scores(*self._outputs(batch))

    @override
    def test(self, batch: Batch) -> dict[str, Mean]:
        raw, targets = self._outputs(batch)
        metrics = self._scores(raw, targets)
        if not isinstance(self.model.head, PointHead):
            metrics["coverage"] = Mean.of(self._covered(raw, targets))
        return metrics

    def _covered(self, raw: Tensor, targets: Tensor) -> Tensor:
        return within_interval(self.model.head, self.model.widened(raw), targets)

    def _scores(self, raw: Tensor, targets: Tensor) -> dict[str, Mean]:
        head = self.model.head
        errors = head.expectation(raw.detach()) - targets
        return {"loss": Mean.of(-head.log_prob(raw, targets)), "mse": Mean.of(errors**2)}

    def _outputs(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The network's outputs, and the targets that they are for."""
        raw, targets = self.model.network(batch.inputs, batch.mask), batch.targets
        if raw.ndim < targets.ndim:
            raise ValueError("the data has targets at every step: set decoder.mode=step")
        if raw.ndim == 3:  # a sequence's one target stands for all its steps
            targets = targets if targets.ndim == 3 else targets[:, None]
            targets = targets.expand(*raw.shape[:2], -1)
            if batch.mask is not None:
                raw, targets = raw[batch.mask], targets[batch.mask]
        return raw, targets
