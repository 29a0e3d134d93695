"""A step without gradients, straight to the kernels. Its time is mostly the calls around them."""

import torch
from torch import Tensor

from s4kit.ops import backends, extension
from s4kit.ops.precision import is_autocasting

MAX_BATCH = 64  # past this, a library's matrix product is the faster

_PLAIN = Tensor, torch.nn.Parameter


def can_fuse_step(x: Tensor, state: Tensor, skip: Tensor, rank: int) -> bool:
    """Whether to skip torch's dispatcher: nothing is tracing or differentiating, and shapes fit."""
    if torch.is_grad_enabled() or torch.compiler.is_compiling():
        return False
    if type(x) not in _PLAIN or type(state) not in _PLAIN:
        return False
    device, shape, dtype = x.device, x.shape, x.dtype
    return (
        len(shape) == 2
        and 0 < shape[0] <= MAX_BATCH
        and (dtype is torch.float32 or dtype is torch.float64)
        and dtype is skip.dtype is state.dtype
        and backends.fuses(backends.backend_for(x), rank)
        and not is_autocasting(device)
    )


def recurrence_step(
    u: Tensor, state: Tensor, system: Tensor, skip: Tensor, mask: Tensor | None
) -> tuple[Tensor, Tensor]:
    """`recurrence` for u (batch, width). The kernel checks shapes and devices."""
    u, state = u.contiguous(), state.contiguous()
    y, next_state = u.new_empty(u.shape[0], 1, *skip.shape), torch.empty_like(state)
    mask = None if mask is None else mask.contiguous().unsqueeze(1)
    extension.kernels(u).recurrence(
        u.unsqueeze(1), state, system, skip.contiguous(), y, next_state, mask
    )
    return y.flatten(1), next_state


def block_step(
    u: Tensor,
    state: Tensor,
    system: Tensor,
    skip: Tensor,
    mask: Tensor | None,
    output: torch.nn.Linear,
) -> tuple[Tensor, Tensor]:
    """`recurrence_step`, then `mix`, in one call."""
    u, state = u.contiguous(), state.contiguous()
    weight, bias = output.weight.contiguous(), output.bias.contiguous()
    out, next_state = u.new_empty(u.shape[0], output.out_features // 2), torch.empty_like(state)
    mask = None if mask is None else mask.contiguous()
    extension.kernels(u).block_step(
        u, state, system, skip.contiguous(), weight, bias, out, next_state, mask
    )
    return out, next_state
