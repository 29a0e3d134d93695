"""From features, (batch, length, d_model), to outputs."""

import torch
from torch import Tensor, nn

type Summary = tuple[Tensor, Tensor]  # features so far, (batch, d_model); their count, (batch, 1)


class Decoder(nn.Module):
    """A linear map of the features' `mean`, of the `last` one, or of each `step`.

    `mean_max` reads both the mean and each feature's largest value, which notices brief events.
    Padding is left out. When streaming, all but `step` answer for all that has been read.
    """

    def __init__(self, d_model: int, d_output: int, mode: str = "mean") -> None:
        super().__init__()
        if mode not in ("mean", "mean_max", "last", "step"):
            raise ValueError(
                "mode must be mean (the original's pool), mean_max, last or step (per step), not "
                f"{mode!r}"
            )
        self.mode = mode
        self.linear = nn.Linear(d_model * (2 if mode == "mean_max" else 1), d_output)

    @property
    def per_step(self) -> bool:
        return self.mode == "step"

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        return self.scan(x, None, mask)[0]

    def scan(
        self, x: Tensor, state: Summary | None = None, mask: Tensor | None = None
    ) -> tuple[Tensor, Summary | None]:
        if self.per_step:
            return self.linear(x), None
        features, count = state or self._empty_summary(len(x))
        added = x.shape[1] if mask is None else mask.sum(1, keepdim=True)
        is_new, count = count == 0, count + added
        if self.mode != "last":
            mean, largest = features.tensor_split([x.shape[2]], 1)
            real = x if mask is None else x.where(mask[..., None], 0)
            total = real.sum(1, dtype=features.dtype)
            features = mean + (total - added * mean) / count.clamp(min=1)
            if self.mode == "mean_max":
                real = x if mask is None else x.where(mask[..., None], -torch.inf)
                largest = largest.where(~is_new, -torch.inf).maximum(real.max(1).values)
                features = torch.cat([features, largest.where(count > 0, 0)], 1)
        elif mask is None:
            features = x[:, -1]
        else:
            features = last_real(x, mask).where(mask.any(1, keepdim=True), features)
        return self.linear(features), (features, count)

    def step(
        self, x: Tensor, state: Summary | None, mask: Tensor | None = None
    ) -> tuple[Tensor, Summary | None]:
        if self.per_step:
            return self.linear(x), None
        return self.scan(x[:, None], state, None if mask is None else mask[:, None])

    def initial_state(self, batch: int) -> Summary | None:
        return None if self.per_step else self._empty_summary(batch)

    def _empty_summary(self, batch: int) -> Summary:
        features = self.linear.weight.new_zeros(batch, self.linear.in_features)
        return features, features.new_zeros(batch, 1, dtype=torch.long)


class PairDecoder(nn.Module):
    """Compares the sequences in rows 2i and 2i + 1, for one output a pair."""

    per_step = False

    def __init__(self, d_model: int, d_output: int, mode: str = "mean") -> None:
        super().__init__()
        self.summary = Decoder(d_model, d_model, mode)
        if self.summary.per_step:
            raise ValueError("pairs are compared as wholes: set mode to mean, mean_max or last")
        self.compare = nn.Sequential(
            nn.Linear(4 * d_model, d_model), nn.GELU(), nn.Linear(d_model, d_output)
        )

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        u, v = self.summary(x, mask).unflatten(0, (-1, 2)).unbind(1)
        y: Tensor = self.compare(torch.cat([u, v, u - v, u * v], -1))
        return y


def last_real(x: Tensor, mask: Tensor) -> Tensor:
    """Each row's last position that is not padding: (batch, length, width) -> (batch, width)."""
    last = (mask * torch.arange(mask.shape[1], device=mask.device)).amax(1)
    return x[torch.arange(len(x), device=x.device), last]
