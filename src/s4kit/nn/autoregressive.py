"""A model of sequences of symbols, each predicted from those before it."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from s4kit.nn.causality import require_causal
from s4kit.nn.dropout import Dropout
from s4kit.nn.schema import Schema
from s4kit.nn.symbols import Symbols

type State = tuple[Any, Tensor]  # the backbone's, and how many symbols each row has read


class Autoregressive(nn.Module):
    """Reads integers below `schema.levels`, and gives after each the logits of the next.

    A sequence's first symbol is predicted after reading `schema.start`. A `conditional` model
    also takes `labels`, (batch): indices into `schema.classes`. A mask is False on padding.
    """

    def __init__(
        self,
        schema: Schema,
        symbols: Symbols,
        backbone: Any,
        conditional: bool = False,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        require_causal(backbone)
        if conditional and not schema.classes:
            raise ValueError("conditional=true needs a data set with classes")
        self.schema, self.symbols = schema, symbols
        self.backbone: Any = backbone
        width = backbone.d_model
        self.classes = _small_embedding(len(schema.classes), width) if conditional else None
        # An image's row, column and colour each add a vector of their own.
        axes = (*schema.image, schema.colours) if schema.image else ()
        self.places = nn.ModuleList(_small_embedding(size, width) for size in axes)
        self.axes = axes
        self.dropout = Dropout(dropout)

    def forward(
        self, x: Tensor, mask: Tensor | None = None, labels: Tensor | None = None
    ) -> Tensor:
        """(batch, length) -> (batch, length, levels), by convolution."""
        return self.symbols.logits(self.features(x, mask, labels))

    def scan(
        self,
        x: Tensor,
        state: State | None = None,
        mask: Tensor | None = None,
        labels: Tensor | None = None,
    ) -> tuple[Tensor, State]:
        """Continue from `state` over a chunk, (batch, length)."""
        features, state = self.scan_features(x, state, mask, labels)
        return self.symbols.logits(features), state

    def step(
        self,
        x: Tensor,
        state: State | None,
        mask: Tensor | None = None,
        labels: Tensor | None = None,
    ) -> tuple[Tensor, State]:
        """Continue from `state` over one symbol, (batch)."""
        self._check(x, mask, labels, "batch")
        inner, read = state or self.initial_state(len(x))
        inputs = self.embed(x if mask is None else x.where(mask, 0), read, labels)
        features, inner = self.backbone.step(inputs, inner, mask, 1.0)
        logits = self.symbols.logits(self.dropout(features))
        return logits, (inner, read + (1 if mask is None else mask))

    def initial_state(self, batch: int) -> State:
        read = torch.zeros(batch, dtype=torch.long, device=self.device)
        return self.backbone.initial_state(batch), read

    def log_prob(
        self, x: Tensor, mask: Tensor | None = None, labels: Tensor | None = None
    ) -> Tensor:
        """ln p of each symbol of x, (batch, length), given those before it. Padding gets 0."""
        self._check(x, mask, labels, "batch", "length")
        return self.score(self.features(self.delayed(x, mask), mask, labels), x, mask)

    def delayed(self, x: Tensor, mask: Tensor | None, first: Tensor | None = None) -> Tensor:
        """The inputs whose targets are x. Each row begins with `first`, or else the start."""
        x, start = x.long(), self.schema.start if first is None else first[:, None]
        follows = torch.ones_like(x, dtype=torch.bool) if mask is None else mask.roll(1, 1)
        follows[:, 0] = False
        return x.roll(1, 1).where(follows, start)

    def score(self, features: Tensor, targets: Tensor, mask: Tensor | None) -> Tensor:
        if mask is None:
            return self.symbols.log_prob(features, targets.long())
        return self.symbols.log_prob(features, targets.long().where(mask, 0)).where(mask, 0)

    def features(self, x: Tensor, mask: Tensor | None, labels: Tensor | None) -> Tensor:
        """`forward`, short of the logits."""
        inputs = self._embed_chunk(x, 0, mask, labels)
        if mask is not None and not (mask[:, 1:] & ~mask[:, :-1]).any():
            mask = None  # padding on the right cannot reach the past, and masking takes time
        features: Tensor = self.dropout(self.backbone(inputs, mask, 1.0)[0])
        return features

    def scan_features(
        self, x: Tensor, state: State | None, mask: Tensor | None, labels: Tensor | None
    ) -> tuple[Tensor, State]:
        """`scan`, short of the logits."""
        inner, read = state or self.initial_state(len(x))
        inputs = self._embed_chunk(x, read[:, None], mask, labels)
        features, inner = self.backbone.scan(inputs, inner, mask, 1.0)
        return self.dropout(features), (inner, read + (x.shape[1] if mask is None else mask.sum(1)))

    def embed(self, x: Tensor, places: Tensor, labels: Tensor | None) -> Tensor:
        try:
            features, context = self.symbols.embed(x.long()), self.context(places, labels)
        except IndexError as error:
            classes = "" if labels is None else f", and labels below {len(self.schema.classes)}"
            raise ValueError(f"x must be from 0 to below {self.schema.levels}{classes}") from error
        return features if context is None else features + context

    def context(self, places: Tensor, labels: Tensor | None) -> Tensor | None:
        """What is added to the symbols' embeddings. `places` and `labels` broadcast together."""
        terms = [
            table(places // math.prod(self.axes[axis + 1 :]) % self.axes[axis])
            for axis, table in enumerate(self.places)
        ]
        if self.classes is not None and labels is not None:
            terms.append(self.classes(labels.long()))
        return sum(terms[1:], terms[0]) if terms else None

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def _embed_chunk(
        self, x: Tensor, read: Tensor | int, mask: Tensor | None, labels: Tensor | None
    ) -> Tensor:
        self._check(x, mask, labels, "batch", "length")
        if mask is None:
            places = torch.arange(x.shape[1], device=x.device)
        else:
            places, x = mask.cumsum(1) - 1, x.where(mask, 0)
        return self.embed(x, read + places, None if labels is None else labels[:, None])

    def _check(self, x: Tensor, mask: Tensor | None, labels: Tensor | None, *axes: str) -> None:
        if not _is_integers(x, len(axes)):
            shape = ", ".join(axes)
            raise ValueError(f"x must be a tensor of integers, ({shape}), not {_described(x)}")
        if mask is not None and (mask.dtype != torch.bool or mask.shape != x.shape):
            raise ValueError(
                f"the mask must be a bool tensor in the shape of x, not {_described(mask)}. "
                "Pass labels by name."
            )
        if self.classes is None:
            if labels is not None:
                raise ValueError("this model takes no labels: train it with task.conditional=true")
        elif (
            labels is None or not _is_integers(labels, 1) or labels.shape[0] not in (x.shape[0], 1)
        ):
            raise ValueError(
                "this model is conditional: labels must be a tensor with each row's index into "
                f"model.schema.classes, not {_described(labels)}"
            )


def _is_integers(value: object, axes: int) -> bool:
    return isinstance(value, Tensor) and value.ndim == axes and not value.is_floating_point()


def _described(value: object) -> str:
    if isinstance(value, Tensor):
        return f"{value.dtype} in the shape {tuple(value.shape)}"
    return "None" if value is None else f"a value of type {type(value).__name__}"


def _small_embedding(count: int, width: int) -> nn.Embedding:
    embedding = nn.Embedding(count, width)
    nn.init.normal_(embedding.weight, std=0.1)
    return embedding
