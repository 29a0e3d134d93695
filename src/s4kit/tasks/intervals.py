"""The prediction interval whose coverage is reported, and to which forecasts are calibrated."""

import torch
from torch import Tensor

from s4kit.distributions import Head

COVERAGE = 0.8
INTERVAL = (1 - COVERAGE) / 2, (1 + COVERAGE) / 2


def within_interval(head: Head, raw: Tensor, targets: Tensor) -> Tensor:
    """1 for each target that is, else 0."""
    low, high = head.quantiles(raw, INTERVAL)
    return torch.logical_and(low <= targets, targets <= high).double()
