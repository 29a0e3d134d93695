"""A sequence model whose outputs are a likelihood's parameters."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from s4kit.distributions import Head
from s4kit.nn.buffers import register_optional
from s4kit.nn.model import SequenceModel


class Regressor(nn.Module):
    """Answers in the targets' units. To stream, give `head` the `widened` steps of `network`."""

    widening: Tensor  # (head.size), added to the outputs from which quantiles are read

    def __init__(self, network: SequenceModel, head: Head) -> None:
        super().__init__()
        self.schema, self.network, self.head = network.schema, network, head
        register_optional(self, "widening", torch.zeros(head.size))

    def forward(self, x: Tensor, mask: Tensor | None = None, rate: float = 1.0) -> Tensor:
        """The expected targets."""
        return self.head.expectation(self.network(x, mask, rate))

    def quantiles(
        self, x: Tensor, shares: Sequence[float], mask: Tensor | None = None, rate: float = 1.0
    ) -> Tensor:
        """Like `forward`, with a first axis for `shares`."""
        return self.head.quantiles(self.widened(self.network(x, mask, rate)), shares)

    def widened(self, raw: Tensor) -> Tensor:
        """The network's outputs, with the spread that validation called for. The mean is kept."""
        return raw + self.widening.repeat(raw.shape[-1] // self.head.size)
