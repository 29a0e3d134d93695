"""From logits to a symbol."""

from dataclasses import dataclass

import torch
from torch import Tensor

from s4kit.ssm.options import counting, positive


@dataclass(frozen=True)
class Sampler:
    """Divides the logits by `temperature`, keeps the `top_k` likeliest symbols, and of those the
    fewest that hold `top_p` of their mass. Symbols that tie with the last are kept too.

    A temperature of 0 and a `top_k` of 1 take the first of the likeliest.
    """

    temperature: float = 1.0
    top_k: int | None = None
    top_p: float = 1.0

    def __post_init__(self) -> None:
        positive("temperature", self.temperature, or_zero=True)
        if self.top_k is not None:
            counting("top_k", self.top_k)
        if not 0 < self.top_p <= 1:
            raise ValueError(f"top_p must be above 0 and at most 1, not {self.top_p}")

    @property
    def is_greedy(self) -> bool:
        return self.top_k == 1 or self.temperature < 1e-20  # or dividing by it would overflow

    def choose(self, logits: Tensor, uniform: Tensor) -> Tensor:
        """A symbol for each row of (batch, levels), given a draw from (0, 1] each, (batch, 1)."""
        if self.is_greedy:
            return logits.argmax(1)
        chances = (logits if self.temperature == 1 else logits / self.temperature).softmax(1)
        if self.top_k is not None or self.top_p < 1:
            highest, order = logits.topk(min(self.top_k or logits.shape[1], logits.shape[1]))
            chances = chances.where(logits >= highest[:, -1:], 0)
            if self.top_p < 1:
                wanted = self.top_p * chances.sum(1, keepdim=True)
                last = _first_to_reach(chances.gather(1, order).cumsum(1), wanted)
                chances = chances.where(logits >= highest.gather(1, last), 0)
        mass = chances.cumsum(1)
        return _first_to_reach(mass, uniform * mass[:, -1:]).view(-1)


def _first_to_reach(rising: Tensor, level: Tensor) -> Tensor:
    return torch.searchsorted(rising, level).clamp_(max=rising.shape[1] - 1)  # NaN reaches nothing
