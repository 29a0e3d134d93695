"""Forecasting series, beside the two baselines that a model has to beat."""

import logging
import math
from collections.abc import Callable
from functools import partial
from typing import override

import torch
from torch import Tensor

from s4kit.data import Batch, Examples, Splits
from s4kit.distributions import Head, NormalHead, PointHead, StudentTHead
from s4kit.nn import Forecaster, Schema
from s4kit.nn.forecaster import History
from s4kit.tasks.evidence import proven_share
from s4kit.tasks.intervals import INTERVAL, within_interval
from s4kit.tasks.linear_forecast import Design, fit_linear
from s4kit.tasks.task import Mean, ModelFactory, Task

log = logging.getLogger(__name__)

CALIBRATED_WINDOWS = 1024
# Standard errors by which a gain has to show. Narrow intervals pay off on any calm stretch.
CAUTION, SPREAD_CAUTION = 1, 3
FITTED_VALUES = 2**25  # about as many as the linear map is fitted to


class Forecasting(Task):
    """The loss is the head's negative log-likelihood. Missing targets are left out of everything.

    It and the errors are in units of each series' deviation in training. The options are
    `Forecaster`'s, and a `patch` of None gives the network about 24 positions of the past.
    """

    model: Forecaster

    def __init__(
        self,
        schema: Schema,
        build_model: ModelFactory,
        head: Callable[..., Head] = NormalHead,
        patch: int | None = None,
        normalize: bool = True,
        skip: bool = True,
    ) -> None:
        super().__init__()
        if not schema.horizon:
            raise ValueError("forecasting needs a table of series: try experiment=forecast")
        patch = -(-(schema.length or 1) // 24) if patch is None else patch
        self.model = Forecaster(schema, build_model, head, patch, normalize, skip)

    @override
    def prepare(self, splits: Splits) -> None:
        model = self.model
        val = self._design(splits.val) if len(splits.val) else None
        overlap = model.horizon * len(model.schema.target_names)
        fit = fit_linear(self._design(splits.train), val, model.timing.season, overlap)
        model.linear.copy_(fit.weights)
        usual = StudentTHead() if isinstance(model.make_head(), StudentTHead) else NormalHead()
        reach = usual.quantiles(torch.zeros(usual.size), INTERVAL[1:])  # in units of its `std`
        model.linear_error.copy_(fit.error / reach.item())
        model.optimism.fill_(fit.optimism)
        model.trust.fill_(1)  # a fine-tuned run has loaded another network's
        if val is None:
            log.warning("With no validation split, nothing keeps the intervals from shrinking.")

    @override
    def calibrate(self, splits: Splits) -> None:
        """Keep as much of the network's correction as validation bears out, then of its spread."""
        model, count = self.model, len(splits.val)
        if not (model.skip and count):
            return
        batch = splits.val[_some(count, CALIBRATED_WINDOWS)].on(model.linear.device)
        history, trust = self._history(batch), model.trust
        trust.fill_(1)
        head, raw = model.distribution(history)
        targets, scored = _scorable(head, batch, history)

        def losses(outputs: slice, share: float) -> Tensor:
            trust[outputs] = share
            return (
                -head.log_prob(raw * trust.repeat(model.horizon), targets).where(scored, 0).sum(1)
            )

        trust.zero_()
        # The targets of one table count for more than one series, and less than as many.
        span = model.horizon * math.isqrt(len(model.schema.target_names))
        windows = round(count * getattr(splits.val, "thinning", 1))
        stretches = min(1 + windows // span, count)
        parts = (slice(1), CAUTION), (slice(1, None), SPREAD_CAUTION)
        for outputs, caution in parts[: head.size]:
            trust[outputs] = proven_share(partial(losses, outputs), stretches, caution)

    def _design(self, windows: Examples) -> Design:
        most = FITTED_VALUES // (self.model.lookback + self.model.horizon)
        parts = []
        for indices in _some(len(windows), most).split(1024):
            batch = windows[indices]
            history = self._history(batch, channels=1)
            scale = history.scale / history.unit
            future = (batch.targets - history.level) / history.unit
            parts.append((history.values[..., 0] * scale, future, scale))
        return Design(*(torch.cat(part).float() for part in zip(*parts, strict=True)))

    @override
    def forward(self, batch: Batch) -> dict[str, Mean]:
        return self._scores(batch, testing=False)

    @override
    def test(self, batch: Batch) -> dict[str, Mean]:
        return self._scores(batch, testing=True)

    def _history(self, batch: Batch, channels: int | None = None) -> History:
        if batch.moments is None:
            raise ValueError("forecasting needs each batch's moments")
        return self.model.history(batch.inputs[..., :channels], batch.moments[..., :channels])

    def _scores(self, batch: Batch, testing: bool) -> dict[str, Mean]:
        history = self._history(batch)
        head, raw = self.model.distribution(history)
        targets, scored = _scorable(head, batch, history)

        def mean(values: Tensor) -> Mean:
            return Mean(values.where(scored, 0).sum(), scored.sum().clamp(min=int(self.training)))

        def errors(forecast: Tensor) -> Tensor:
            return (forecast - targets) / history.unit

        error = errors(head.expectation(raw.detach()))
        losses = -head.log_prob(raw, targets)
        losses = losses if head.name == "negative_binomial" else losses - history.unit.log()
        metrics = {"loss": mean(losses), "mse": mean(error**2), "mae": mean(error.abs())}
        if testing:
            metrics["mse_linear"] = mean(errors(self.model.linear_forecast(history)) ** 2)
            metrics["mse_naive"] = mean(errors(self._seasonal_naive(history)) ** 2)
            if self.model.skip:
                metrics["trust"] = Mean.of(self.model.trust[0])
            if not isinstance(head, PointHead):
                metrics["coverage"] = mean(within_interval(head, raw, targets))
        return metrics

    def _seasonal_naive(self, history: History) -> Tensor:
        """The last season, over and over. Where it has no value, the season before it stands in."""
        season, values = self.model.timing.season, history.values[..., 0]
        last = values[:, -season:]
        for end in range(values.shape[1] % season + season, values.shape[1] + 1, season):
            last = values[:, end - season : end].where(history.known[:, end - season : end], last)
        steps = torch.arange(self.model.horizon, device=values.device) % season
        return history.level + history.scale * last[:, steps]


def _some(count: int, most: int) -> Tensor:
    """All indices, or `most` at random, in order. A stride could pass over whole targets."""
    if count <= most:
        return torch.arange(count)
    return torch.randint(count, (most,), generator=torch.Generator().manual_seed(0)).sort().values


def _scorable(head: Head, batch: Batch, history: History) -> tuple[Tensor, Tensor]:
    """The targets, and which of them count. The others get any value that the head accepts."""
    scored = batch.targets.isfinite() & history.known.any(1, keepdim=True)
    filler = head.mean.round() if head.name == "negative_binomial" else head.mean
    return batch.targets.double().where(scored, filler), scored
