"""A model's step as a `torch.export` program, which needs nothing but torch to run."""

import copy
import warnings
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram

from s4kit.nn import states
from s4kit.nn.autoregressive import Autoregressive
from s4kit.nn.model import SequenceModel
from s4kit.ops.backends import use_backend
from s4kit.ops.recurrence import recurrence
from s4kit.ssm.system import StateSpace


def export_step(model: nn.Module) -> ExportedProgram:
    """`(x, state) -> (outputs, state)` for any batch size, with `labels` last if there are any.

    The state is a list of tensors that start as zeros. `example_inputs` holds their shapes.
    """
    if not isinstance(model, Autoregressive | SequenceModel):
        raise ValueError(f"a {type(model).__name__} has no step to export")
    model = copy.deepcopy(model).cpu().eval().requires_grad_(False)
    state = model.initial_state(2)  # a size of 1 would be taken for a constant
    labels: list[Tensor] = []
    if isinstance(model, Autoregressive):
        x = torch.full((2,), model.schema.start)
        labels += [] if model.classes is None else [torch.zeros_like(x)]
    else:
        x = next(model.parameters()).new_zeros(2, model.schema.channels)
    for name, module in [*model.named_modules()]:
        if isinstance(module, StateSpace):
            model.set_submodule(name, _Discretised(module))

    # The tracer would take a tensor that stands in two places for one input.
    flat, batch = [part.clone() for part in states.tensors(state)], {0: Dim.DYNAMIC}
    inputs = x, flat, *labels
    shapes = batch, [batch] * len(flat), *[batch] * len(labels)
    with use_backend("slow"), torch.no_grad(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*_flat_weights")  # torch.nn.LSTM's own list
        step = _Step(model, state)
        # A model that cannot step says why here, and not from inside the tracer.
        states.require_same_size(flat, step(*inputs)[1], "export")
        return torch.export.export(step, inputs, dynamic_shapes=shapes)


class _Discretised(nn.Module):
    """Stands in for a system, so that the program does not discretise it again at every step."""

    def __init__(self, system: StateSpace) -> None:
        super().__init__()
        self.rank = system.rank
        self.D = nn.Buffer(system.D.detach())
        self.rows = nn.Buffer(system.discrete().contiguous())

    def scan(
        self, u: Tensor, state: Tensor, mask: Tensor | None, _: float
    ) -> tuple[Tensor, Tensor]:
        y, state = recurrence(u, state, self.rows, self.D, mask)
        return y.flatten(2), state


class _Step(nn.Module):
    def __init__(self, model: Any, state: Any) -> None:
        super().__init__()
        self.model = model
        self.nest = partial(states.refilled, state)

    def forward(
        self, x: Tensor, state: list[Tensor], labels: Tensor | None = None
    ) -> tuple[Tensor, list[Tensor]]:
        options = {} if labels is None else {"labels": labels}
        y, after = self.model.step(x, self.nest(state), **options)
        return y, states.tensors(after)
