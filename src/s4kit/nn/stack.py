"""The residual stack: the backbone between an encoder and a decoder."""

from collections.abc import Callable
from functools import partial
from typing import Any

from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from s4kit.nn.dropout import Dropout
from s4kit.nn.feed_forward import FeedForward
from s4kit.nn.norms import LayerNorm, NoNorm
from s4kit.nn.pooling import AveragePool
from s4kit.ops.residual import add
from s4kit.ssm.options import counting

type Factory = Callable[[int], nn.Module]  # builds a module of a given width
type StackState = tuple[Any, ...]  # one entry for each residual block


class Residual(nn.Module):
    """x + layer(norm(x)) with `prenorm`, else norm(x + layer(x))."""

    def __init__(
        self, layer: nn.Module, norm: nn.Module, dropout: nn.Module, prenorm: bool, recompute: bool
    ) -> None:
        super().__init__()
        self.layer: Any = layer
        self.norm: Callable[[Tensor, Tensor | None], Tensor] = norm
        self.dropout = dropout
        self.prenorm = prenorm
        self.recompute = recompute

    def forward(self, x: Tensor, mask: Tensor | None, rate: float) -> Tensor:
        # The norm stays outside: run twice, a batch norm would count every batch twice.
        layer = self.layer
        if self.recompute and self.training:
            layer = partial(checkpoint, layer, use_reentrant=False)
        return self._join(x, layer(self._branch(x, mask), mask=mask, rate=rate), mask)

    def scan(self, x: Tensor, state: Any, mask: Tensor | None, rate: float) -> tuple[Tensor, Any]:
        y, state = self.layer.scan(self._branch(x, mask), state, mask=mask, rate=rate)
        return self._join(x, y, mask), state

    def step(self, x: Tensor, state: Any, mask: Tensor | None, rate: float) -> tuple[Tensor, Any]:
        y, state = self.layer.step(self._branch(x, mask), state, mask=mask, rate=rate)
        return self._join(x, y, mask), state

    def _branch(self, x: Tensor, mask: Tensor | None) -> Tensor:
        return self.norm(x, mask) if self.prenorm else x

    def _join(self, x: Tensor, y: Tensor, mask: Tensor | None) -> Tensor:
        x = add(x, self.dropout(y))
        return x if self.prenorm else self.norm(x, mask)


class Stack(nn.Module):
    """`n_layers` residual blocks around `layer`, on (batch, length, d_model).

    Args:
        layer: builds a layer from a width. Where it is a `partial` whose `l_max`, `dropout` or
            `tie_dropout` is "auto", the stack fills in its own.
        norm: builds a norm from a width.
        prenorm: normalise each block's input and the stack's output, not each block's output.
        ff: the widening of a feed-forward block after each layer; 0 leaves it out.
        ff_every: put that block only after every so many layers.
        pool_stride: average this many positions between layers.
        dropinp: dropout on the stack's input.
        tie_dropout: drop the same features at every position.
        checkpoint_activations: run each layer again in the backward pass, to save memory.
        length: the longest input expected, if known.
    """

    def __init__(
        self,
        d_model: int,
        n_layers: int,
        layer: Factory,
        *,
        norm: Factory = LayerNorm,
        prenorm: bool = True,
        ff: int = 0,
        ff_every: int = 1,
        pool_stride: int = 1,
        dropout: float = 0.0,
        dropinp: float = 0.0,
        tie_dropout: bool = True,
        checkpoint_activations: bool = False,
        length: int | None = None,
    ) -> None:
        super().__init__()
        counting("n_layers", n_layers)
        counting("ff_every", ff_every)
        if ff != 0:
            counting("ff, unless it is 0,", ff)

        def residual(inner: nn.Module) -> Residual:
            drop = Dropout(dropout, tie=tie_dropout)
            return Residual(inner, norm(d_model), drop, prenorm, checkpoint_activations)

        self.d_model = counting("d_model", d_model)
        self.input_dropout = Dropout(dropinp, tie=tie_dropout)
        self.blocks = nn.ModuleList()
        self.pool = AveragePool(counting("pool_stride", pool_stride))
        self.pooled_before: set[int] = set()
        for depth in range(n_layers):
            if depth and pool_stride > 1:
                self.pooled_before.add(len(self.blocks))
                length = length and -(-length // pool_stride)
            shared = {"l_max": length, "dropout": dropout, "tie_dropout": tie_dropout}
            self.blocks.append(residual(_build(layer, d_model, shared)))
            if ff and (depth + 1) % ff_every == 0:
                mix = FeedForward(d_model, ff, dropout=dropout, tie_dropout=tie_dropout)
                self.blocks.append(residual(mix))
        self.norm = norm(d_model) if prenorm else NoNorm(d_model)

    @property
    def keeps_length(self) -> bool:
        return not self.pooled_before

    def forward(
        self, x: Tensor, mask: Tensor | None = None, rate: float = 1.0
    ) -> tuple[Tensor, Tensor | None]:
        """The features, and their mask, which pooling shortens with them."""
        x = self.input_dropout(x)
        for index, block in enumerate(self.blocks):
            if index in self.pooled_before:
                x, mask = self.pool(x, mask)
            x = block(x, mask, rate)
        return self.norm(x, mask), mask

    def scan(
        self,
        x: Tensor,
        state: StackState | None = None,
        mask: Tensor | None = None,
        rate: float = 1.0,
    ) -> tuple[Tensor, StackState]:
        """Continue from `state` over a chunk, (batch, length, d_model)."""
        return self._stream("scan", x, state, mask, rate)

    def step(
        self, x: Tensor, state: StackState | None, mask: Tensor | None = None, rate: float = 1.0
    ) -> tuple[Tensor, StackState]:
        """Continue from `state` over one position, (batch, d_model)."""
        return self._stream("step", x, state, mask, rate)

    def initial_state(self, batch: int) -> StackState:
        layers: list[Any] = [block.layer for block in self.blocks]
        for layer in layers:
            if not hasattr(layer, "initial_state"):
                raise ValueError(
                    f"{type(layer).__name__} cannot stream or generate: give it initial_state, "
                    "scan and step, or train it with callbacks.samples=null"
                )
        return tuple(layer.initial_state(batch) for layer in layers)

    def _stream(
        self, view: str, x: Tensor, state: StackState | None, mask: Tensor | None, rate: float
    ) -> tuple[Tensor, StackState]:
        if not self.keeps_length:
            raise ValueError(f"a stack that pools cannot {view}: build it with pool_stride=1")
        x = self.input_dropout(x)
        carried = []
        for block, before in zip(self.blocks, state or (None,) * len(self.blocks), strict=True):
            x, after = getattr(block, view)(x, before, mask, rate)
            carried.append(after)
        return self.norm(x, mask), tuple(carried)


def _build(layer: Factory, width: int, shared: dict[str, Any]) -> nn.Module:
    given = layer.keywords if isinstance(layer, partial) else {}
    built = layer(width, **{key: shared[key] for key in shared if given.get(key) == "auto"})
    if getattr(built, "transposed", False):
        raise ValueError(
            "a stack works on (batch, length, width); leave the layer's transposed off"
        )
    if (outputs := getattr(built, "d_output", width)) != width:
        raise ValueError(
            f"the layer turns {width} features into {outputs}, which a residual cannot add; "
            "set its final_act, so that it ends in a linear map"
        )
    return built
