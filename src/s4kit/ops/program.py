"""Writes and runs the instructions of csrc/cpu/program.h: a network's steps in one native call."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import accumulate
from typing import NamedTuple

import torch
from einops import rearrange
from torch import Tensor
from torch.nn import functional as F

from s4kit.ops import extension

ACTIVATIONS = "elu", "gelu", "relu", "sigmoid", "silu", "softplus", "tanh", "glu"
OPERATIONS = (
    "add", "multiply", *ACTIVATIONS, "norm", "renorm", "linear", "recur", "attend", "detour",
    "embed", "cluster", "mixture", "draw",
)  # fmt: skip
PANEL = 32
STRIP = 16  # every place starts on one, so that no vector straddles two cache lines


class Place(NamedTuple):
    """A stretch of every sequence's row of memory."""

    start: int
    width: int

    def split(self, *widths: int) -> list[Place]:
        return [*map(Place, accumulate(widths, initial=self.start), widths, strict=False)]


def _padded(values: Tensor, multiple: int) -> Tensor:
    missing = -values.shape[-1] % multiple
    return F.pad(values, (0, missing)) if missing else values


def _joined(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts, -1)  # a copy less


def _in_strips(values: Tensor) -> Tensor:
    """(count, values, features) -> (count, strips, values·STRIP)"""
    return rearrange(_padded(values, STRIP), "c v (s feature) -> c s (v feature)", feature=STRIP)


class _Arena:
    """Tensors laid end to end along their last axis."""

    def __init__(self) -> None:
        self.parts: list[Tensor] = []
        self.size = 0

    def add(self, values: Tensor) -> int:
        start = self.size
        self.parts.append(_padded(values, STRIP))
        self.size += self.parts[-1].shape[-1]
        return start


class Program:
    """Each method adds an instruction, and returns the place of its result.

    Weights and states are copied in, so later changes to them do not reach the program. `steps` is
    the most that it will take, if that is known.
    """

    def __init__(
        self, batch: int, width: int, dtype: torch.dtype, steps: int | None = None
    ) -> None:
        self._batch, self._dtype, self.steps = batch, dtype, steps
        self._code: list[list[int]] = []
        self._memory, self._constants = _Arena(), _Arena()
        self.input = self.place(width)

    def pointwise(
        self, operation: str, x: Place, y: Place | None = None, out: Place | None = None
    ) -> Place:
        width = x.width // 2 if operation == "glu" else x.width
        return self._emit(operation, out or self.place(width), x, y)

    def norm(self, x: Place, gain: Tensor, bias: Tensor | None, eps: float, centre: bool) -> Place:
        constants = gain, torch.zeros_like(gain) if bias is None else bias, eps
        return self._emit("norm", self.place(x.width), x, None, constants, centre)

    def renorm(self, x: Place, gain: Tensor, p: float, maxnorm: float) -> Place:
        return self._emit("renorm", self.place(x.width), x, None, (gain, p, maxnorm))

    def linear(
        self, x: Place, weight: Tensor, bias: Tensor | None, out: Place | None = None
    ) -> Place:
        count = -(-len(weight) // PANEL)
        rows = weight.new_zeros(count * PANEL, 1 + x.width)
        rows[: len(weight), 0], rows[: len(weight), 1:] = 0 if bias is None else bias, weight
        panels = rows.view(count, PANEL, -1).mT
        return self._emit("linear", out or self.place(len(weight)), x, None, (panels,), x.width)

    def recur(self, x: Place, state: Tensor, system: Tensor, skip: Tensor, rank: int) -> Place:
        """One position of `recurrence`."""
        state = _in_strips(rearrange(state, "batch w (part n) -> batch (n part) w", part=2))
        rows = rearrange(system, "w row (part n) -> (row n part) w", part=2)
        constants = (_in_strips(torch.cat([rows, skip])[None]),)
        out, sizes = self.place(skip.numel()), (system.shape[-1] // 2, rank, len(skip))
        return self._emit("recur", out, x, self.variable(state), constants, *sizes)

    def attend(self, x: Place, past: Tensor, counts: Tensor, turns: Tensor) -> Place:
        """x holds a query, a key and a value. Each row has `counts` keys and values in `past`,
        (batch, 2, heads, size, positions). `turns` has each position's cosines and then its sines.
        """
        turns = _padded(turns.T, STRIP).T
        capacity, heads = len(turns), past.shape[2]
        start = F.pad(counts[:, None], (0, STRIP - 1 + capacity))
        state = self.variable(start, F.pad(past, (0, capacity - past.shape[-1])))
        return self._emit("attend", self.place(x.width // 3), x, state, (turns,), heads, capacity)

    def embed(self, symbol: Place, table: Tensor) -> Place:
        return self._emit("embed", self.place(table.shape[1]), symbol, None, (table,), len(table))

    def mixture(self, raw: Place, levels: int) -> Place:
        return self._emit(
            "mixture", self.place(levels), raw, self.place(levels), (), raw.width // 3
        )

    def draw(
        self,
        logits: Place,
        uniform: Place,
        out: Place,
        temperature: float,
        top_k: int,
        top_p: float,
    ) -> Place:
        """`out` gets the symbol, and its ln p under the logits as they are."""
        sizes = logits.width, top_k, self.place(logits.width).start
        return self._emit("draw", out, logits, uniform, (1 / temperature, top_p), *sizes)

    @contextmanager
    def detour(
        self, x: Place, window: Tensor, due: Tensor, phase: Tensor
    ) -> Iterator[tuple[Place, Place, Place]]:
        """Yields the places of the frame that is due now, the window, and the frames due next.

        The instructions added meanwhile run only for rows whose window has just filled.
        """
        stride, size = window.shape[1], window[0].numel()
        state = self.variable(phase[:, None], window, due)
        out = self._emit("detour", self.place(x.width), x, state, (), stride)
        instruction, before = self._code[-1], len(self._code)
        _, filling, next_due = state.split(1, size, size)
        yield out, filling, next_due
        instruction[-2] = len(self._code) - before

    def finish(self) -> Callable[[Tensor], Tensor]:
        """From inputs, (steps·batch, width), to the last instruction's result at each step."""
        run, code = extension.cpu_kernels().run_program, torch.tensor(self._code)
        constants, memory = torch.cat(self._constants.parts), torch.cat(self._memory.parts, 1)
        width = self._code[-1][1]

        def advance(x: Tensor) -> Tensor:
            out = x.new_empty(x.shape[0], width)
            run(code, constants, memory, x.contiguous(), out)
            return out

        return advance

    def variable(self, *parts: Tensor) -> Place:
        """A place that starts with these values, each with the batch first."""
        values = _joined([part.detach().flatten(1).to(self._dtype) for part in parts])
        return Place(self._memory.add(values), values.shape[1])

    def place(self, width: int) -> Place:
        return self.variable(torch.zeros(self._batch, width))

    def _emit(
        self,
        operation: str,
        out: Place,
        x: Place,
        y: Place | None,
        constants: tuple[Tensor | float, ...] = (),
        *sizes: int,
    ) -> Place:
        flat = [torch.as_tensor(part, dtype=self._dtype).detach().flatten() for part in constants]
        start = self._constants.add(_joined(flat)) if flat else 0
        fields = OPERATIONS.index(operation), out.width, out.start, x.start, y.start if y else 0
        self._code.append([*fields, start, *(*sizes, 0, 0, 0)[:3]])
        return out
