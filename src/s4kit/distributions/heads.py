"""Output likelihoods: from a network's raw outputs to a distribution over each target."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, override

import torch
from torch import Tensor, nn
from torch.distributions import Categorical, Distribution, NegativeBinomial, Normal, StudentT
lazy from scipy import special, stats  # the second takes a second to import

from s4kit.distributions.gamma_family import Beta, Gamma
from s4kit.ops.precision import at_least_single


def bounded_exp(raw: Tensor, limit: float = 15) -> Tensor:
    """e^raw near zero, levelling off at e^±limit so that one bad step cannot overflow."""
    return torch.exp(limit * torch.tanh(raw / limit))


class Head(nn.Module):
    """Reads raw outputs, (..., targets·size), as distributions over targets, (..., targets).

    `mean` and `std` describe the training targets, with one value or one for each. Raw outputs of
    zero then predict about those moments, whatever the data's units. `levels` is set where the
    targets are integers below it.
    """

    name: ClassVar[str]
    support: str  # in words
    size: int  # raw outputs for each target
    mean: Tensor
    std: Tensor

    def __init__(
        self,
        mean: Sequence[float] = (0.0,),
        std: Sequence[float] = (1.0,),
        levels: int | None = None,  # noqa: ARG002
    ) -> None:
        super().__init__()
        self.low, self.span = 0.0, 1.0  # a target is low + span · (the distribution's value)
        self.register_buffer("mean", torch.tensor(mean, dtype=torch.float64), persistent=False)
        self.register_buffer("std", torch.tensor(std, dtype=torch.float64), persistent=False)

    def forward(self, raw: Tensor) -> Distribution:
        """In float64, since the densities' terms cancel when a prediction is sharp."""
        return self._distribution(*raw.double().unflatten(-1, (-1, self.size)).unbind(-1))

    def log_prob(self, raw: Tensor, targets: Tensor) -> Tensor:
        """Raises a `ValueError` if a target is outside the support."""
        targets = targets.double()
        self.check(targets)
        density: Tensor = self(raw).log_prob((targets - self.low) / self.span) - math.log(self.span)
        return density.to(_result_type(raw))

    def expectation(self, raw: Tensor) -> Tensor:
        return self._as_targets(self(raw).mean, raw)

    def sample(self, raw: Tensor) -> Tensor:
        return self._as_targets(self(raw).sample(), raw)

    @torch.no_grad()
    def quantiles(self, raw: Tensor, shares: Sequence[float]) -> Tensor:
        """(shares, ..., targets): the values below which those shares of the mass lie."""
        if not all(0 < share < 1 for share in shares):
            raise ValueError(f"quantiles must lie between 0 and 1, not {list(shares)}")
        distribution = self(raw)
        values = [torch.as_tensor(self._quantile(distribution, share)) for share in shares]
        return self._as_targets(torch.stack(values), raw)

    def check(self, targets: Tensor) -> None:
        fits = targets.isfinite() & self._supports(targets)
        if not fits.all():
            raise ValueError(
                f"head={self.name} needs targets that are {self.support}, but one is "
                f"{targets[~fits][0].item():g}. {_advice(targets, self.name)}"
            )

    def _as_targets(self, values: Tensor, raw: Tensor) -> Tensor:
        return (self.low + self.span * values).to(raw.device, _result_type(raw))

    def _supports(self, targets: Tensor) -> Tensor:
        return torch.ones_like(targets, dtype=torch.bool)

    def _distribution(self, *raw: Tensor) -> Distribution:
        raise NotImplementedError

    def _quantile(self, distribution: Any, share: float) -> Any:
        raise NotImplementedError


class NormalHead(Head):
    """For real values."""

    name, support, size = "normal", "finite", 2

    @override
    def _distribution(self, *raw: Tensor) -> Distribution:
        return Normal(self.mean + self.std * raw[0], self.std * bounded_exp(raw[1]), False)

    @override
    def _quantile(self, distribution: Normal, share: float) -> Any:
        return distribution.icdf(distribution.loc.new_tensor(share))


class StudentTHead(Head):
    """For real values with outliers. It learns its degrees of freedom, from 1 up."""

    name, support, size = "student_t", "finite", 3

    @override
    def _distribution(self, *raw: Tensor) -> Distribution:
        loc, scale = self.mean + self.std * raw[0], self.std * bounded_exp(raw[1])
        return StudentT(1 + 4 * bounded_exp(raw[2]), loc, scale, False)

    @override
    def _quantile(self, distribution: StudentT, share: float) -> Any:
        df, loc, scale = _arrays(distribution.df, distribution.loc, distribution.scale)
        return loc + scale * special.stdtrit(df, share)


class GammaHead(Head):
    """For positive values, whose spread grows with their size."""

    name, support, size = "gamma", "above 0", 2

    @override
    def _supports(self, targets: Tensor) -> Tensor:
        return targets > 0

    @override
    def _distribution(self, *raw: Tensor) -> Distribution:
        typical = _positive(self.mean, self.std)
        shape = (typical / self.std) ** 2 * bounded_exp(raw[1])
        return Gamma(shape, shape / (typical * bounded_exp(raw[0])), False)

    @override
    def _quantile(self, distribution: Gamma, share: float) -> Any:
        shape, rate = _arrays(distribution.concentration, distribution.rate)
        return special.gammaincinv(shape, share) / rate


class BetaHead(Head):
    """For values strictly between `low` and `high`. Calling it gives the Beta on (0, 1)."""

    name, size = "beta", 2

    def __init__(
        self,
        mean: Sequence[float] = (0.0,),
        std: Sequence[float] = (1.0,),
        levels: int | None = None,
        low: float = 0.0,
        high: float = 1.0,
    ) -> None:
        super().__init__(mean, std, levels)
        if not -math.inf < low < high < math.inf:
            raise ValueError(f"low must be below high, and both finite, not {low} and {high}")
        self.low, self.span, self.support = low, high - low, f"between {low:g} and {high:g}"

    @override
    def _supports(self, targets: Tensor) -> Tensor:
        share = (targets - self.low) / self.span
        return (share > 0) & (share < 1)

    @override
    def _distribution(self, *raw: Tensor) -> Distribution:
        typical = (self.mean - self.low) / self.span
        typical = typical.where((typical > 0) & (typical < 1), 0.5)
        total = (typical * (1 - typical) * (self.span / self.std) ** 2 - 1).clamp(min=1)
        odds = typical / (1 - typical) * bounded_exp(raw[0])
        against = total * bounded_exp(raw[1]) / (1 + odds)
        return Beta(odds * against, against, False)

    @override
    def _quantile(self, distribution: Beta, share: float) -> Any:
        shapes = _arrays(distribution.concentration1, distribution.concentration0)
        return special.betaincinv(*shapes, share)


class NegativeBinomialHead(Head):
    """For counts, at least as spread out as Poisson's."""

    name, support, size = "negative_binomial", "whole numbers from 0 up", 2

    @override
    def _supports(self, targets: Tensor) -> Tensor:
        return _is_count(targets)

    @override
    def _distribution(self, *raw: Tensor) -> Distribution:
        typical = _positive(self.mean, self.std)
        shape = (typical / self.std) ** 2 * bounded_exp(raw[1])
        return NegativeBinomial(shape, None, (typical * bounded_exp(raw[0]) / shape).log(), False)

    @override
    def _quantile(self, distribution: NegativeBinomial, share: float) -> Any:
        stop = torch.sigmoid(-distribution.logits)
        return stats.nbinom.ppf(share, *_arrays(distribution.total_count, stop))


class CategoricalHead(Head):
    """For integers below `levels`, with a free probability for each."""

    name = "categorical"

    def __init__(
        self,
        mean: Sequence[float] = (0.0,),
        std: Sequence[float] = (1.0,),
        levels: int | None = None,
    ) -> None:
        super().__init__(mean, std, levels)
        if levels is None:
            raise ValueError(
                "head=categorical needs data with a fixed number of levels. Use "
                "head=negative_binomial for counts, or head=normal for real values."
            )
        self.size = self.levels = levels
        self.support = f"whole numbers from 0 to {levels - 1}"

    def logits(self, raw: Tensor) -> Tensor:
        """From one target's raw outputs, (..., size), to (..., levels)."""
        return at_least_single(raw)

    @override
    def forward(self, raw: Tensor) -> Categorical:
        logits = self.logits(raw.unflatten(-1, (-1, self.size)))
        return Categorical(logits=logits, validate_args=False)

    @override
    def log_prob(self, raw: Tensor, targets: Tensor) -> Tensor:
        self.check(targets.double())
        raw = raw.unflatten(-1, (-1, self.size))
        shape = torch.broadcast_shapes(raw.shape[:-1], targets.shape)
        return self._log_mass(raw.expand(*shape, -1), targets.long().expand(shape))

    def _log_mass(self, raw: Tensor, values: Tensor) -> Tensor:
        return self.logits(raw).log_softmax(-1).gather(-1, values[..., None])[..., 0]

    @override
    def expectation(self, raw: Tensor) -> Tensor:
        chances: Tensor = self(raw).probs
        return (chances * torch.arange(self.levels, device=raw.device)).sum(-1)

    @override
    def _supports(self, targets: Tensor) -> Tensor:
        return _is_count(targets) & (targets < self.levels)

    @override
    def _quantile(self, distribution: Categorical, share: float) -> Tensor:
        return (distribution.probs.cumsum(-1)[..., :-1] < share).sum(-1)


def _advice(targets: Tensor, refused: str) -> str:
    """Names the narrowest head that all these targets fit."""
    if not targets.isfinite().all():
        return "No head takes NaN or infinity: remove or fill in those targets."
    if _is_count(targets).all():
        fitting = "negative_binomial"
    elif (targets > 0).all():
        fitting = "beta" if (targets < 1).all() and refused != "beta" else "gamma"
    else:
        fitting = "normal"
    bounds = ", or widen the head's low and high" if refused == "beta" else ""
    return f"Use head={fitting}{bounds}."


def _is_count(targets: Tensor) -> Tensor:
    return (targets >= 0) & (targets == targets.round())


def _positive(mean: Tensor, std: Tensor) -> Tensor:
    """Where the mean is not positive, as by default, the spread sets the scale."""
    return mean.where(mean > 0, std)


def _result_type(raw: Tensor) -> torch.dtype:
    return torch.promote_types(raw.dtype, torch.float32)


def _arrays(*tensors: Tensor) -> list[Any]:
    return [tensor.numpy(force=True) for tensor in tensors]
