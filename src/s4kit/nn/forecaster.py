"""A linear forecast, which a sequence model corrects and gives a spread."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional as F

from s4kit.distributions import BetaHead, GammaHead, Head, NegativeBinomialHead
from s4kit.nn.buffers import register_optional
from s4kit.nn.model import SequenceModel
from s4kit.nn.schema import Schema, Timing
from s4kit.ssm.options import counting

LEAST_SPREAD = 0.05  # of a window, as a share of its whole series': a flat past may not stay so
FURTHEST = 20  # deviations from the mean that an input may be


class History(NamedTuple):
    """A batch of windows, each brought to its own level and scale."""

    values: Tensor  # (batch, lookback, channels), with the last known value where one is missing
    known: Tensor  # (batch, lookback), of the target, which is channel 0
    level: Tensor  # float64 (batch, 1), of the target
    scale: Tensor
    unit: Tensor  # the deviation of the target's whole series


class Forecaster(nn.Module):
    """Each target is forecast on its own, by shared weights, from its past and that of the inputs.

    Args:
        patch: the steps that the network reads, and writes, at each of its positions.
        normalize: take level and scale from each window, not from the training split.
        skip: start from the linear forecast, whose weights `Forecasting` fits.
    """

    linear: Tensor
    linear_error: Tensor
    optimism: Tensor  # how much larger the linear errors are on new windows than in training
    trust: Tensor  # the share of each of the head's outputs that counts, outside training
    moments: Tensor

    def __init__(
        self,
        schema: Schema,
        build_model: Callable[[Schema, int], SequenceModel],
        head: Callable[..., Head],
        patch: int,
        normalize: bool,
        skip: bool,
    ) -> None:
        super().__init__()
        self.schema, self.timing, self.make_head = schema, Timing(**schema.timing), head
        self.lookback, self.horizon = schema.length or 1, schema.horizon
        self.patch, self.normalize, self.skip = counting("patch", patch), normalize, skip
        inputs = schema.channels - len(schema.target_names)
        positions = -(-self.lookback // patch) - (-self.horizon // patch)
        patches = Schema(channels=patch * (inputs + 2), length=positions)
        self.network = build_model(patches, patch * head().size)
        if not self.network.decoder.per_step:
            raise ValueError("a forecast is read out at every step: set decoder.mode=step")
        if skip:  # so that training begins at the linear forecast
            for parameter in self.network.decoder.parameters():
                nn.init.zeros_(parameter)
        self.register_buffer("linear", torch.zeros(self.lookback, self.horizon))
        self.register_buffer("linear_error", torch.ones(self.horizon))
        self.register_buffer("optimism", torch.ones(()))
        register_optional(self, "trust", torch.ones(head().size))
        moments = torch.tensor(self.timing.moments, dtype=torch.float64)
        self.register_buffer("moments", moments.view(-1, 2, schema.channels), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        """(batch, steps, targets and then inputs) -> (batch, horizon, targets), in their units."""
        head, raw = self.distribution(self._by_target(x))
        return rearrange(head.expectation(raw), "(b target) h -> b h target", b=len(x))

    def quantiles(self, x: Tensor, shares: Sequence[float]) -> Tensor:
        """Like `forward`, with a first axis for `shares`."""
        head, raw = self.distribution(self._by_target(x))
        return rearrange(head.quantiles(raw, shares), "q (b target) h -> q b h target", b=len(x))

    def history(self, x: Tensor, moments: Tensor) -> History:
        """x: (batch, lookback, 1 + inputs), NaN where missing. moments: (batch, 2, 1 + inputs)."""
        x, known = x.double(), x.isfinite()
        mean, unit = moments.double().split(1, 1)
        level = x.nanmean(1, keepdim=True)
        level, mean = (
            level.where(level.isfinite(), mean.nan_to_num()),
            mean.where(mean.isfinite(), level),
        )
        deviation = (x - level).square().nanmean(1, keepdim=True).sqrt().nan_to_num()
        # For a series that was constant in training, or not there yet.
        unit = unit.where(unit.isfinite(), deviation.where(deviation > 1e-9 * level.abs(), 1))
        scale = deviation.hypot(LEAST_SPREAD * unit)
        if not self.normalize:
            level, scale = mean.nan_to_num(), unit
        values = ((x - level) / scale).to(self.linear.dtype)
        if not known.all():
            steps = torch.arange(x.shape[1], device=x.device)[:, None]
            latest, first = (steps * known).cummax(1).values, known.byte().argmax(1, keepdim=True)
            values = values.gather(1, latest.maximum(first)).nan_to_num()
        return History(values, known[..., 0], level[..., 0], scale[..., 0], unit[..., 0])

    def linear_forecast(self, history: History) -> Tensor:
        """(batch, horizon), in the target's units."""
        return history.level + history.scale * (
            history.values[..., 0].double() @ self.linear.double()
        )

    def distribution(self, history: History) -> tuple[Head, Tensor]:
        """A head that is centred on each step of each forecast, and the outputs for it to read."""
        values = history.values.clamp(-FURTHEST, FURTHEST)
        steps = torch.cat([values, history.known[..., None].to(values)], -1)
        ahead = self.horizon + -self.horizon % self.patch
        steps = F.pad(steps, (0, 0, -self.lookback % self.patch, ahead))
        outputs = self.network(rearrange(steps, "b (l patch) c -> b l (patch c)", patch=self.patch))
        head = self.make_head()
        raw = outputs[:, -ahead // self.patch :].flatten(1)[:, : self.horizon * head.size]
        mean, head.std = history.level.expand(-1, self.horizon), history.scale
        if self.skip:
            error = self.linear_error * (1 if self.training else self.optimism)
            mean, head.std = self.linear_forecast(history), history.scale * error
        if not self.training:
            raw = raw * self.trust.repeat(self.horizon)
        head.mean = _within_support(head, mean)
        return head, raw.double()

    def _by_target(self, x: Tensor) -> History:
        count, channels = len(self.schema.target_names), self.schema.channels
        if x.ndim != 3 or x.shape[2] != channels:
            raise ValueError(
                f"the input must have shape (batch, steps, {channels}), not {tuple(x.shape)}"
            )
        x = F.pad(x.double(), (0, 0, self.lookback - x.shape[1], 0), value=torch.nan)
        columns = torch.tensor([[target, *range(count, channels)] for target in range(count)])
        # Nothing here says which of several ids a row is, so then it is taken as a new one.
        moments = self.moments[:1] if len(self.moments) == 1 else self.moments[:1] * torch.nan
        parts = x, moments.expand(len(x), -1, -1)
        return self.history(*(part[..., columns].transpose(1, 2).flatten(0, 1) for part in parts))


def _within_support(head: Head, mean: Tensor) -> Tensor:
    """A linear forecast of a positive or bounded series may leave its range."""
    margin = 0.1 * head.std
    if isinstance(head, BetaHead):
        margin = margin.clamp(max=0.1 * head.span)
        return mean.clamp(head.low + margin, head.low + head.span - margin)
    return mean.maximum(margin) if isinstance(head, GammaHead | NegativeBinomialHead) else mean
