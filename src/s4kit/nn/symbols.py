"""Both ends of an autoregressive model: from symbols to features, and back to their chances."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from s4kit.distributions import CategoricalHead


class Symbols(Protocol):
    def embed(self, x: Tensor) -> Tensor:
        """Integers, (...), to features of about unit size, (..., width)."""

    def logits(self, features: Tensor) -> Tensor:
        """(..., levels), to be normalised by a softmax."""

    def log_prob(self, features: Tensor, targets: Tensor) -> Tensor:
        """What `logits` gives for the targets, (...), often for much less work."""


class SymbolTable(nn.Module):
    """An embedding, and a linear map to the outputs of `head`. With `tie`, they share weights.

    `ordered` symbols, such as shades or amplitudes, start with embeddings like their neighbours'.
    """

    def __init__(
        self, levels: int, width: int, head: CategoricalHead, tie: bool, ordered: bool
    ) -> None:
        super().__init__()
        if tie and type(head) is not CategoricalHead:
            raise ValueError("only a softmax can share the embedding: set tie_embeddings=false")
        self.head = head
        self.embedding = nn.Embedding(levels, width)
        self.output = nn.Linear(width, head.size)
        self.scale = width**0.5 if tie else 1.0  # as outputs, weights of unit size are too large
        with torch.no_grad():
            if ordered:
                self.embedding.weight.copy_(_smooth_curves(levels, width))
            self.embedding.weight /= self.scale
        if tie:
            self.output.weight = self.embedding.weight

    def embed(self, x: Tensor) -> Tensor:
        features: Tensor = self.embedding(x)
        return features if self.scale == 1 else features * self.scale

    def logits(self, features: Tensor) -> Tensor:
        return self.head.logits(self.output(features))

    def log_prob(self, features: Tensor, targets: Tensor) -> Tensor:
        return self.head.log_prob(self.output(features), targets[..., None])[..., 0]


def _smooth_curves(levels: int, width: int) -> Tensor:
    """Sinusoids of random phase and low frequency over the levels, with a variance of one."""
    place = torch.linspace(-1, 1, levels)[:, None]
    return 2**0.5 * torch.sin(3 * torch.randn(width) * place + 2 * torch.pi * torch.rand(width))


class AdaptiveSymbols(nn.Module):
    """Tied adaptive inputs and softmax (Baevski and Auli, 2019), for a large vocabulary.

    Symbols come in order of falling frequency. Past each cutoff, their vectors are `div_value`
    times narrower, and only the positions whose target lies there pay for them.
    """

    def __init__(self, levels: int, width: int, cutoffs: Sequence[int], div_value: float) -> None:
        super().__init__()
        if any(low >= high for low, high in pairwise([0, *cutoffs])):
            raise ValueError(f"cutoffs must be positive and rising, not {list(cutoffs)}")
        if width < div_value ** len(cutoffs):
            raise ValueError(
                f"a width of {width} cannot be divided {len(cutoffs)} times by {div_value}: "
                "lower div_value, or use fewer cutoffs"
            )
        self.softmax = nn.AdaptiveLogSoftmaxWithLoss(width, levels, cutoffs, div_value, True)
        self.scale = math.sqrt(3 * width)  # a linear layer starts with a variance of 1 / 3·inputs

    def embed(self, x: Tensor) -> Tensor:
        starts = self.softmax.cutoffs
        features = F.embedding(x.clamp(max=starts[0] - 1), self.softmax.head.weight)
        for (start, end), cluster in zip(pairwise(starts), self.softmax.tail, strict=True):
            projection, table = cluster.parameters()
            highest = None if end == starts[-1] else end - start - 1  # past the last is an error
            narrow = F.embedding((x - start).clamp(0, highest), table)
            features = (narrow @ projection).where(x[..., None] >= start, features)
        return features * self.scale

    def logits(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):  # torch's module mixes types
            logits: Tensor = self.softmax.log_prob(features.flatten(0, -2))
        return logits.view(*features.shape[:-1], -1)

    def log_prob(self, features: Tensor, targets: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            chosen: Tensor = self.softmax(features.flatten(0, -2), targets.flatten()).output
        return chosen.view_as(targets)
