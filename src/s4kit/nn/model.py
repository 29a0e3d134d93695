"""A whole model: raw sequences in, outputs out."""

from typing import Any

import torch
from torch import Tensor, nn

from s4kit.nn.schema import Schema
from s4kit.nn.signals import SignalEncoder

type ModelState = tuple[Any, Any]  # the backbone's and the decoder's


class SequenceModel(nn.Module):
    """Encoder, backbone and decoder. Inputs are in the data's own units and order."""

    order: Tensor | None

    def __init__(
        self, schema: Schema, encoder: nn.Module, backbone: nn.Module, decoder: nn.Module
    ) -> None:
        super().__init__()
        self.schema = schema
        self.encoder = encoder
        self.backbone: Any = backbone
        self.decoder: Any = decoder
        if self.decoder.per_step and not self.backbone.keeps_length:
            raise ValueError("decoder.mode=step needs every position: set model.pool_stride=1")
        order = None if schema.order is None else torch.tensor(schema.order)
        self.register_buffer("order", order, persistent=False)

    def forward(self, x: Tensor, mask: Tensor | None = None, rate: float = 1.0) -> Tensor:
        """x: (batch, length, channels). mask: (batch, length), False on padding."""
        self._check_shape(x, "batch", "length")
        if self.order is not None:
            if mask is not None or x.shape[1] != len(self.order):
                raise ValueError(f"this model permutes exactly {len(self.order)} unpadded steps")
            x = x[:, self.order]
        if isinstance(self.encoder, SignalEncoder):
            features, mask, rate = self.encoder(x, mask, rate)
        else:
            features = self._encode(x, mask)
        features, mask = self.backbone(features, mask, rate)
        y: Tensor = self.decoder(features, mask)
        return y

    def scan(
        self,
        x: Tensor,
        state: ModelState | None = None,
        mask: Tensor | None = None,
        rate: float = 1.0,
    ) -> tuple[Tensor, ModelState]:
        """Continue from `state` over a chunk, (batch, length, channels)."""
        self._check_shape(x, "batch", "length")
        return self._stream("scan", x, state, mask, rate)

    def step(
        self, x: Tensor, state: ModelState | None, mask: Tensor | None = None, rate: float = 1.0
    ) -> tuple[Tensor, ModelState]:
        """Continue from `state` over one position, (batch, channels)."""
        self._check_shape(x, "batch")
        return self._stream("step", x, state, mask, rate)

    def initial_state(self, batch: int) -> ModelState:
        return self.backbone.initial_state(batch), self.decoder.initial_state(batch)

    def _stream(
        self, view: str, x: Tensor, state: ModelState | None, mask: Tensor | None, rate: float
    ) -> tuple[Tensor, ModelState]:
        if self.order is not None:
            raise ValueError(f"this model permutes whole sequences, so it cannot {view}")
        if isinstance(self.encoder, SignalEncoder):
            raise ValueError(f"encoder=signal reads whole sequences, so the model cannot {view}")
        inner, outer = state or (None, None)
        features, inner = getattr(self.backbone, view)(self._encode(x, mask), inner, mask, rate)
        y, outer = getattr(self.decoder, view)(features, outer, mask)
        return y, (inner, outer)

    def _encode(self, x: Tensor, mask: Tensor | None) -> Tensor:
        # A NaN in the padding would reach the weights' gradients, even though it is never read.
        features: Tensor = self.encoder(x if mask is None else x.where(mask[..., None], 0))
        return features

    def _check_shape(self, x: Tensor, *axes: str) -> None:
        if x.ndim != len(axes) + 1 or x.shape[-1] != self.schema.channels:
            expected = ", ".join((*axes, str(self.schema.channels)))
            raise ValueError(f"the input must have shape ({expected}), not {tuple(x.shape)}")
