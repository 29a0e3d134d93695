"""One derivation for many steps with gradients.

An ordinary graph is freed by its first backward pass, so it cannot be kept. This node saves no
tensors: it adds up the gradients of all the steps that used it, and then derives once more.
"""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable


@torch.enable_grad()
def reusable[M: nn.Module](module: M, derive: Callable[[M], Tensor]) -> Tensor:
    """`derive(module)`, which any number of backward passes may go through.

    `derive` must read no tensor but the module's own parameters.
    """
    parameters = dict(module.named_parameters(recurse=False))
    twin = copy.copy(module)  # its copies keep their values, and have none of the user's hooks
    twin._parameters = {name: nn.Parameter(p.detach().clone()) for name, p in parameters.items()}
    vars(twin)["_cache"] = None  # which will hold the result: a cycle that Python cannot see
    derived: Tensor = _Derived.apply(twin, derive, *parameters.values())
    return derived


class _Derived(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, twin: nn.Module, derive: Callable[..., Tensor], *_: Tensor) -> Tensor:
        ctx.twin, ctx.derive = twin, derive
        return derive(twin)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        with torch.enable_grad():
            derived = ctx.derive(ctx.twin)
        copies = [*ctx.twin.parameters()]
        return None, None, *torch.autograd.grad(derived, copies, grad, allow_unused=True)
