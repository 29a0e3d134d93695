"""Parameter groups for an optimiser."""

from typing import Any

from torch import nn

from s4kit.ssm.system import PARTS, StateSpace


def param_groups(model: nn.Module, lr: float, weight_decay: float = 0.0) -> list[dict[str, Any]]:
    """The model's trainable parameters, grouped by learning rate and weight decay.

    State-space parameters follow their layer's `lr` and `wd`. Biases, norms and embeddings get no
    decay. The first group has the given settings, if any parameter does.
    """
    if not isinstance(model, nn.Module):
        raise TypeError("param_groups takes the model itself, and not model.parameters()")
    embeddings = {id(m.weight) for m in model.modules() if isinstance(m, nn.Embedding)}
    groups: dict[tuple[float, float], list[nn.Parameter]] = {(lr, weight_decay): []}
    for path, parameter in model.named_parameters():
        if not parameter.requires_grad:
            continue
        owner_path, _, name = path.rpartition(".")
        owner = model.get_submodule(owner_path)
        if isinstance(owner, StateSpace) and name in PARTS:
            settings = owner.lr.get(PARTS[name], lr), owner.wd.get(PARTS[name], weight_decay)
        elif parameter.ndim < 2 or id(parameter) in embeddings:
            settings = lr, 0.0
        else:
            settings = lr, weight_decay
        groups.setdefault(settings, []).append(parameter)
    return [
        {"params": parameters, "lr": rate, "weight_decay": decay}
        for (rate, decay), parameters in groups.items()
        if parameters
    ]
