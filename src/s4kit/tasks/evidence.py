"""How much of a network's correction its held-out losses bear out."""

from collections.abc import Callable

import torch
from torch import Tensor

SHARES = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)
FEWEST_STRETCHES, MOST_STRETCHES = 3, 10


def proven_share(losses: Callable[[float], Tensor], stretches: int, caution: float) -> float:
    """The share whose gain over none is greatest, less `caution` times its standard error.

    `losses` gives one for each window, in order. Neighbours err alike, so the error comes from
    comparing stretches of them, of which there are about that many independent ones.
    """
    if stretches < FEWEST_STRETCHES:
        return 0.0
    table = torch.stack([losses(share) for share in SHARES])
    parts = (table[0] - table).tensor_split(min(stretches, MOST_STRETCHES), 1)
    gains = torch.stack([part.mean(1) for part in parts])
    assured = gains.mean(0) - caution * gains.std(0) / len(gains) ** 0.5
    return SHARES[int(assured.nan_to_num(-torch.inf).argmax())]
