"""Layers to compare S4 with, from torch's own parts. They take `S4Block`'s calls."""

import inspect
from typing import Any, override

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from s4kit.nn.block import S4Block
from s4kit.nn.pooling import padded_on_the_right
from s4kit.ssm.options import choose, counting, flag

type State = tuple[Tensor, ...]


class _Baseline(nn.Module):
    """An experiment's options for `S4Block` are accepted and have no effect. Others are refused."""

    def __init__(self, bidirectional: bool, state_space: dict[str, Any]) -> None:
        super().__init__()
        for name in state_space:
            choose("option", name, inspect.signature(S4Block).parameters)
        self.bidirectional = flag("bidirectional", bidirectional)

    def scan(
        self, x: Tensor, state: State | None = None, mask: Tensor | None = None, rate: float = 1.0
    ) -> tuple[Tensor, State]:
        return self._run(x, self._streaming(state or self._empty(len(x))), mask, rate)

    def step(
        self, x: Tensor, state: State | None, mask: Tensor | None = None, rate: float = 1.0
    ) -> tuple[Tensor, State]:
        y, state = self.scan(x[:, None], state, None if mask is None else mask[:, None], rate)
        return y[:, 0], state

    def forward(self, x: Tensor, mask: Tensor | None = None, rate: float = 1.0) -> Tensor:
        return self._run(x, self._empty(len(x)), mask, rate)[0]

    def initial_state(self, batch: int) -> State:
        return self._streaming(self._empty(batch))

    def _streaming(self, state: State) -> State:
        if self.bidirectional:
            raise ValueError("a bidirectional layer sees the future, so it cannot scan or step")
        return state

    def _empty(self, batch: int) -> State:
        raise NotImplementedError

    def _run(
        self, x: Tensor, state: State, mask: Tensor | None, rate: float
    ) -> tuple[Tensor, State]:
        raise NotImplementedError


class LSTM(_Baseline):
    """`torch.nn.LSTM` and a linear map. It has no notion of time, so `rate` changes nothing."""

    def __init__(self, d_model: int, bidirectional: bool = False, **state_space: Any) -> None:
        super().__init__(bidirectional, state_space)
        self.lstm = nn.LSTM(d_model, d_model, batch_first=True, bidirectional=bidirectional)
        self.output = nn.Linear(d_model * (1 + bidirectional), d_model)

    @override
    def forward(self, x: Tensor, mask: Tensor | None = None, rate: float = 1.0) -> Tensor:
        if mask is None or not x.is_cpu:
            return super().forward(x, mask, rate)
        # On a CPU, the backward pass of a packed sequence is several times slower.
        x, weights = x.where(mask[..., None], 0), [*self.lstm.parameters()]
        y = self._one_way(x, mask, weights[:4])
        if self.bidirectional:
            y = torch.cat([y, self._one_way(x.flip(1), mask.flip(1), weights[4:]).flip(1)], 2)
        out: Tensor = self.output(y)
        return out * mask[..., None]

    def _one_way(self, x: Tensor, mask: Tensor, weights: Any) -> Tensor:
        zeros = [x.new_zeros(1, len(x), x.shape[2])] * 2
        x, _ = padded_on_the_right(x, mask)
        y, *_ = torch.lstm(x, zeros, weights, True, 1, 0.0, self.training, False, True)
        return _padded_as(mask, y)

    @override
    def _empty(self, batch: int) -> State:
        zeros = self.output.weight.new_zeros(batch, 1 + self.bidirectional, self.lstm.hidden_size)
        return zeros, zeros

    @override
    def _run(
        self, x: Tensor, state: State, mask: Tensor | None, rate: float
    ) -> tuple[Tensor, State]:
        before = tuple(part.transpose(0, 1).to(x.dtype).contiguous() for part in state)
        if mask is None:
            y, after = self.lstm(x, before)
            return self.output(y), tuple(part.transpose(0, 1) for part in after)
        lengths = mask.sum(1).clamp(min=1).cpu()
        x, _ = padded_on_the_right(x.where(mask[..., None], 0), mask)
        y, after = self.lstm(pack_padded_sequence(x, lengths, True, enforce_sorted=False), before)
        y, _ = pad_packed_sequence(y, batch_first=True, total_length=x.shape[1])
        y = self.output(_padded_as(mask, y))
        moved = mask.any(1)[:, None, None]
        pairs = zip(after, state, strict=True)
        return y * mask[..., None], tuple(a.transpose(0, 1).where(moved, b) for a, b in pairs)


def _padded_as(mask: Tensor, y: Tensor) -> Tensor:
    """Undo `padded_on_the_right`."""
    return y.take_along_dim((mask.cumsum(1) - 1).clamp(min=0)[..., None], 1)


class Attention(_Baseline):
    """Multi-head attention with rotary positions. Its state is every key and value so far."""

    def __init__(
        self, d_model: int, n_heads: int = 2, bidirectional: bool = False, **state_space: Any
    ) -> None:
        super().__init__(bidirectional, state_space)
        if d_model % (2 * counting("n_heads", n_heads)):
            raise ValueError(f"the width, {d_model}, must be a multiple of twice n_heads={n_heads}")
        self.n_heads, self.d_head = n_heads, d_model // n_heads
        self.project, self.output = nn.Linear(d_model, 3 * d_model), nn.Linear(d_model, d_model)

    @override
    def _empty(self, batch: int) -> State:
        nothing = self.output.weight.new_zeros(batch, self.n_heads, 0, self.d_head)
        return nothing, nothing, nothing.new_zeros(batch, 0, dtype=torch.bool)

    @override
    def _run(
        self, x: Tensor, state: State, mask: Tensor | None, rate: float
    ) -> tuple[Tensor, State]:
        own = torch.ones_like(x[..., 0], dtype=torch.bool) if mask is None else mask
        real, seen = torch.cat([state[2], own], 1), state[2].shape[1]
        parts = self.project(x.where(own[..., None], 0))
        q, k, v = rearrange(parts, "b l (part h d) -> part b h l d", part=3, h=self.n_heads)
        cos, sin = (part.to(q) for part in self.turns(rate * real.cumsum(1)[:, None, seen:]))
        first, second = torch.stack([q, k]).chunk(2, -1)
        q, k = torch.cat([first * cos - second * sin, first * sin + second * cos], -1)
        k, v = torch.cat([state[0].to(k), k], 2), torch.cat([state[1].to(v), v], 2)
        allowed = None if mask is None and not seen else real[:, None, None]
        if allowed is not None and not self.bidirectional:
            allowed = allowed & own.new_ones(x.shape[1], real.shape[1]).tril(seen)
        is_causal = allowed is None and not self.bidirectional
        y = F.scaled_dot_product_attention(q, k, v, allowed, is_causal=is_causal)
        return self.output(y.transpose(1, 2).flatten(2)) * own[..., None], (k, v, real)

    def turns(self, positions: Tensor) -> tuple[Tensor, Tensor]:
        """The cosine and the sine of the angle by which each pair of features turns there."""
        pairs = self.d_head // 2
        speeds = 1e-4 ** (torch.arange(pairs, device=positions.device) / pairs)
        angles = positions[..., None] * speeds
        return angles.cos(), angles.sin()
