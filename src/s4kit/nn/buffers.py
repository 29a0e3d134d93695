"""Buffers that a checkpoint of format 1 need not hold."""

from functools import partial
from typing import Any

from torch import Tensor, nn


def register_optional(module: nn.Module, name: str, default: Tensor) -> None:
    """Loading a state that lacks it gives the `default`, which has to change no result."""
    module.register_buffer(name, default.clone())
    module.register_load_state_dict_pre_hook(partial(_supply, name, default))


def _supply(
    name: str, default: Tensor, _module: nn.Module, state: dict[str, Any], prefix: str, *_: Any
) -> None:
    state.setdefault(prefix + name, default)
