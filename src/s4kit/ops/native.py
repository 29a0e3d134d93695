"""Registers a kernel and its gradient as torch operators, which tracers and compilers can see."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

import torch
from torch import Tensor

from s4kit.ops import pool

_library = torch.library.Library("s4kit", "FRAGMENT")


def fresh(like: Tensor, shape: Sequence[int] | None = None) -> Tensor:
    """An uninitialised, contiguous tensor for a kernel to fill."""
    if shape is None:
        tensor = torch.empty_like(like, memory_format=torch.contiguous_format)
    else:
        tensor = like.new_empty(shape)
    if type(tensor) is Tensor and tensor.is_cpu and tensor.nbytes >= pool.PAGE_BYTES:
        tensor.set_(pool.storage(tensor.nbytes), 0, tensor.shape, tensor.stride())
    return tensor


def _on_contiguous(launch: Callable[..., Any], *args: Any) -> Any:
    return launch(*[arg.contiguous() if isinstance(arg, Tensor) else arg for arg in args])


def _needs_dispatcher(args: Sequence[Any]) -> bool:
    """Whether a tracer is watching, or a tensor's memory is not its value."""
    if torch.compiler.is_compiling():
        return True
    is_stand_in = torch._C._dispatch_isTensorSubclassLike
    return any(
        is_stand_in(arg) or arg.is_conj() or arg.is_neg() or arg._is_zerotensor()
        for arg in args
        if isinstance(arg, Tensor)
    )


def define[F: Callable[..., Any]](name: str, launch: F, fake: Callable[..., Any]) -> F:
    """Make `torch.ops.s4kit.<name>`. `launch` gets contiguous tensors with views resolved."""
    # This is what `torch.library.custom_op` does, without its checks on every call.
    schema = torch.library.infer_schema(launch, mutates_args=())
    _library.define(name + schema, tags=[torch.Tag.pt2_compliant_tag])
    _library.impl(name, partial(_on_contiguous, launch), "CompositeExplicitAutograd")
    torch.library.register_fake(f"s4kit::{name}", fake, lib=_library)
    return cast("F", getattr(torch.ops.s4kit, name).default)


def direct[F: Callable[..., Any]](name: str, launch: F, fake: Callable[..., Any]) -> F:
    """`define`, for use inside an autograd function: plain calls go around the dispatcher."""
    operator = define(name, launch, fake)

    def call(*args: Any) -> Any:
        return operator(*args) if _needs_dispatcher(args) else _on_contiguous(launch, *args)

    return cast("F", call)


def differentiable[F: Callable[..., Any]](
    name: str,
    launch: F,
    fake: Callable[..., Any],
    launch_backward: Callable[..., list[Tensor]],
    inputs: int,
    keeps_last_output: bool = False,
) -> F:
    """Make an operator whose first `inputs` arguments have gradients, and its `_backward` twin.

    `launch_backward` takes the forward's arguments, then one gradient for each output. With
    `keeps_last_output` it takes that output itself instead, as saved work.

    Plain eager calls go around torch's dispatcher, which a fast GPU would otherwise wait for.
    """
    operator = define(name, launch, fake)
    twin = define(f"{name}_backward", launch_backward, lambda *args: [*map(fresh, args[:inputs])])

    def save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.constants = [None if isinstance(arg, Tensor) else arg for arg in inputs]
        kept = [output[-1]] if keeps_last_output else []
        ctx.save_for_backward(*[arg if isinstance(arg, Tensor) else None for arg in inputs], *kept)
        if kept:
            ctx.mark_non_differentiable(*kept)
            ctx.set_materialize_grads(False)

    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        saved = ctx.saved_tensors
        if grads[0] is None:
            return (None,) * len(ctx.constants)
        args = [c if t is None else t for t, c in zip(saved, ctx.constants, strict=False)]
        args += (*grads[:-1], saved[-1]) if keeps_last_output else grads
        if torch.is_grad_enabled() or _needs_dispatcher(args):
            results = twin(*args)
        else:
            results = _on_contiguous(launch_backward, *args)
        return *results, *[None] * (len(ctx.constants) - inputs)

    def forward(ctx: Any, *args: Any) -> Any:
        output = _on_contiguous(launch, *args)
        save(ctx, args, output)
        return output

    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    eager: Any = type(name, (torch.autograd.Function,), methods)

    def call(*args: Any) -> Any:
        if _needs_dispatcher(args):
            return operator(*args)
        return eager.apply(*args) if torch.is_grad_enabled() else _on_contiguous(launch, *args)

    def refuse(*_: Any) -> None:
        raise RuntimeError(f'the native {name} has no second derivative; use_backend("slow") has')

    torch.library.register_autograd(f"s4kit::{name}", backward, setup_context=save, lib=_library)
    torch.library.register_autograd(f"s4kit::{name}_backward", refuse, lib=_library)
    return cast("F", call)
