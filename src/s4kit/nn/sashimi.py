"""SaShiMi (Goel et al., 2022): stacks at several rates, for very long sequences such as audio."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.parametrizations import weight_norm

from s4kit.nn.dropout import Dropout
from s4kit.nn.norms import LayerNorm, NoNorm
from s4kit.nn.stack import Factory, Stack
from s4kit.ssm.options import counting

# The window being filled, (batch, stride, width); the frames due out, likewise; the place in
# both, (batch); and the coarser tier's state.
type DetourState = tuple[Tensor, Tensor, Tensor, Any]


class Detour(nn.Module):
    """Pools each window of `stride` frames into one, runs a coarser tier, and spreads its answer
    over the next window. That delay is what makes it causal.

    Windows count a row's real frames only, so rows may stand at different places in theirs.
    """

    def __init__(self, width: int, stride: int, coarse: Tier) -> None:
        super().__init__()
        self.width, self.stride = width, stride
        self.down = weight_norm(nn.Linear(stride * width, coarse.width))
        self.coarse = coarse
        self.up = weight_norm(nn.Linear(coarse.width, stride * width))

    def forward(self, x: Tensor, mask: Tensor | None, rate: float) -> Tensor:
        if mask is not None:
            empty = x.new_zeros(len(x), self.stride, self.width)
            phase = torch.zeros(len(x), dtype=torch.long, device=x.device)
            windows, whole, slots = self._pack(x, mask, empty, phase)
            coarse = self.coarse(self.down(windows[:, :-1].flatten(2)), whole, rate)
            return _unpack(self._delayed(coarse, empty), slots)
        length = x.shape[1]
        windows = F.pad(x, (0, 0, 0, -length % self.stride)).reshape(
            len(x), -1, self.down.in_features
        )
        spread = self.up(self.coarse(self.down(windows), None, rate)).view(len(x), -1, self.width)
        return F.pad(spread, (0, 0, self.stride, 0))[:, :length]

    def scan(
        self, x: Tensor, state: DetourState, mask: Tensor | None, rate: float
    ) -> tuple[Tensor, DetourState]:
        window, due, phase, inner = state
        mask = torch.ones_like(x[..., 0], dtype=torch.bool) if mask is None else mask
        windows, whole, slots = self._pack(x, mask, window, phase)
        coarse, inner = self.coarse.scan(self.down(windows[:, :-1].flatten(2)), inner, whole, rate)
        spread = self._delayed(coarse, due)
        current = torch.arange(len(x), device=x.device), whole.sum(1)
        phase = (phase + mask.sum(1)) % self.stride
        return _unpack(spread, slots), (windows[current], spread[current], phase, inner)

    def step(
        self, x: Tensor, state: DetourState, mask: Tensor | None, rate: float
    ) -> tuple[Tensor, DetourState]:
        window, due, phase, inner = state
        y = due.gather(1, phase[:, None, None].expand(-1, 1, self.width))[:, 0]
        here = phase[:, None] == torch.arange(self.stride, device=x.device)
        here = here if mask is None else here & mask[:, None]
        window, full = x[:, None].where(here[..., None], window), here[:, -1]
        tracing = torch.compiler.is_compiling()
        if tracing or full.any():  # otherwise the coarser tiers rest
            active = full if tracing or not full.all() else None
            coarse, inner = self.coarse.step(self.down(window.flatten(1)), inner, active, rate)
            due = self.up(coarse).view_as(due).where(full[:, None, None], due)
        return y, (window, due, (phase + here.sum(1)) % self.stride, inner)

    def initial_state(self, batch: int) -> DetourState:
        window, due = (self.up.bias.new_zeros(batch, self.stride, self.width) for _ in range(2))
        phase = window.new_zeros(batch, dtype=torch.long)
        return window, due, phase, self.coarse.initial_state(batch)

    def _pack(
        self, x: Tensor, mask: Tensor, window: Tensor, phase: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Lay each row's real frames behind those in its open window.

        Returns the windows, (batch, count + 1, stride, width), of which the last is never whole;
        which are whole, (batch, count); and each frame's slot. Padding goes to the last slot.
        """
        count = -(-x.shape[1] // self.stride)
        ends = phase[:, None] + mask.cumsum(1)
        slots = (ends - 1).where(mask, (count + 1) * self.stride - 1)[..., None].expand_as(x)
        frames = F.pad(window.to(x.dtype), (0, 0, 0, count * self.stride))
        frames = frames.scatter(1, slots, x.where(mask[..., None], 0))
        whole = torch.arange(count, device=x.device) < ends[:, -1:] // self.stride
        return frames.unflatten(1, (-1, self.stride)), whole, slots

    def _delayed(self, coarse: Tensor, due: Tensor) -> Tensor:
        return torch.cat([due[:, None], self.up(coarse).unflatten(2, (self.stride, -1))], 1)


def _unpack(windows: Tensor, slots: Tensor) -> Tensor:
    return windows.flatten(1, 2).gather(1, slots)


class Tier(nn.Module):
    """One rate: x + blocks(x), after a detour through the coarser tiers has been added to x."""

    def __init__(self, blocks: Stack, detour: Detour | None, first: Stack | None) -> None:
        super().__init__()
        self.width = blocks.d_model
        self.first, self.detour, self.blocks = first, detour, blocks

    def forward(self, x: Tensor, mask: Tensor | None, rate: float) -> Tensor:
        if self.first is not None:
            x, _ = self.first(x, mask, rate)
        if self.detour is not None:
            x = x + self.detour(x, mask, rate)
        y: Tensor = x + self.blocks(x, mask, rate)[0]
        return y

    def scan(self, x: Tensor, state: Any, mask: Tensor | None, rate: float) -> tuple[Tensor, Any]:
        return self._stream("scan", x, state, mask, rate)

    def step(self, x: Tensor, state: Any, mask: Tensor | None, rate: float) -> tuple[Tensor, Any]:
        return self._stream("step", x, state, mask, rate)

    def initial_state(self, batch: int) -> tuple[Any, ...]:
        parts = self.first, self.detour, self.blocks
        return tuple(() if part is None else part.initial_state(batch) for part in parts)

    def _stream(
        self, view: str, x: Tensor, state: Any, mask: Tensor | None, rate: float
    ) -> tuple[Tensor, Any]:
        first, detour, blocks = state or self.initial_state(len(x))
        if self.first is not None:
            x, first = getattr(self.first, view)(x, first, mask, rate)
        if self.detour is not None:
            y, detour = getattr(self.detour, view)(x, detour, mask, rate)
            x = x + y
        y, blocks = getattr(self.blocks, view)(x, blocks, mask, rate)
        return x + y, (first, detour, blocks)


class Sashimi(nn.Module):
    """A backbone on (batch, length, d_model), at any length. Other options are `Stack`'s.

    Args:
        n_layers: the blocks in each tier.
        pool: how many times slower each further tier runs than the one before.
        expand: how many times wider it is.
        unet: put blocks before each pooling too, and not only after it.
    """

    keeps_length = True

    def __init__(
        self,
        d_model: int,
        n_layers: int,
        layer: Factory,
        *,
        pool: Sequence[int] = (4, 4),
        expand: int = 2,
        unet: bool = False,
        norm: Factory = LayerNorm,
        prenorm: bool = True,
        ff: int = 2,
        dropout: float = 0.0,
        dropinp: float = 0.0,
        tie_dropout: bool = True,
        checkpoint_activations: bool = False,
        length: int | None = None,
    ) -> None:
        super().__init__()
        if not isinstance(pool, Sequence):
            raise ValueError(f"pool must be a list of strides, such as [4, 4], not {pool!r}")

        def blocks(width: int, length: int | None) -> Stack:
            stack = Stack(
                width,
                n_layers,
                layer,
                norm=norm,
                prenorm=prenorm,
                ff=ff,
                dropout=dropout,
                tie_dropout=tie_dropout,
                checkpoint_activations=checkpoint_activations,
                length=length,
            )
            stack.norm = NoNorm(width)  # one norm closes the whole model
            return stack

        def tier(width: int, length: int | None, strides: Sequence[int]) -> Tier:
            if not strides:
                return Tier(blocks(width, length), None, None)
            stride = counting("each stride of pool", strides[0])
            coarse = tier(width * expand, length and -(-length // stride), strides[1:])
            first = blocks(width, length) if unet else None
            return Tier(blocks(width, length), Detour(width, stride, coarse), first)

        counting("expand", expand)
        self.d_model = counting("d_model", d_model)
        self.input_dropout = Dropout(dropinp, tie=tie_dropout)
        self.tier = tier(d_model, length, pool)
        self.norm = norm(d_model) if prenorm else NoNorm(d_model)

    def forward(
        self, x: Tensor, mask: Tensor | None = None, rate: float = 1.0
    ) -> tuple[Tensor, Tensor | None]:
        return self.norm(self.tier(self.input_dropout(x), mask, rate), mask), mask

    def scan(
        self, x: Tensor, state: Any = None, mask: Tensor | None = None, rate: float = 1.0
    ) -> tuple[Tensor, Any]:
        """Continue from `state` over a chunk, (batch, length, d_model)."""
        y, state = self.tier.scan(self.input_dropout(x), state, mask, rate)
        return self.norm(y, mask), state

    def step(
        self, x: Tensor, state: Any, mask: Tensor | None = None, rate: float = 1.0
    ) -> tuple[Tensor, Any]:
        """Continue from `state` over one position, (batch, d_model)."""
        y, state = self.tier.step(self.input_dropout(x), state, mask, rate)
        return self.norm(y, mask), state

    def initial_state(self, batch: int) -> Any:
        return self.tier.initial_state(batch)
