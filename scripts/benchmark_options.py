"""Time each option of S4Block against the default block, beside what its arithmetic explains.

A cell is the time as a multiple of the default's, then that divided by the same multiple of their
floating-point operations.
"""

import argparse
import math
from collections.abc import Callable
from typing import Any

import torch
from measure import parse_shape, seconds_each
from torch import nn

from s4kit import S4Block

VIEWS = "train", "inference", "scan", "step"
CALL_OPTIONS = "masked", "rate"
CASES: dict[str, dict[str, Any]] = {
    "mode=diag": {"mode": "diag"},
    "bidirectional": {"bidirectional": True},
    "masked": {"masked": True},
    "rank=2": {"rank": 2},
    "rank=6": {"rank": 6},
    "d_state=4": {"d_state": 4},
    "d_state=22": {"d_state": 22},
    "d_state=256": {"d_state": 256},
    "no l_max": {"l_max": None},
    "no l_max, d_state=256": {"l_max": None, "d_state": 256},
    "l_max a quarter": {"l_max": 0.25},
    "l_max 8 times": {"l_max": 8},
    "rate=2": {"rate": 2.0},
    "channels=2": {"channels": 2},
    "n_ssm=1": {"n_ssm": 1},
    "bandlimit": {"bandlimit": 0.5},
    "dropout": {"dropout": 0.1},
    "tie_dropout": {"dropout": 0.1, "tie_dropout": True},
    "drop_kernel": {"drop_kernel": 0.1},
    "transposed": {"transposed": True},
    "activation=relu": {"activation": "relu"},
    "final_act=id": {"final_act": "id"},
    "gate=2": {"gate": 2, "gate_act": "silu"},
    "bottleneck=2": {"bottleneck": 2},
    "weight_norm": {"weight_norm": True},
}


def build(width: int, length: int, options: dict[str, Any]) -> S4Block:
    """`l_max` counts in lengths."""
    options = {name: value for name, value in options.items() if name not in CALL_OPTIONS}
    lengths = options.pop("l_max", 1)
    return S4Block(width, l_max=lengths and math.ceil(lengths * length), **options)


def operations(block: S4Block, view: str, batch: int, length: int) -> float:
    """The floating-point operations of one position of a batch, in a forward pass."""
    ssm, modes = block.ssm, block.ssm.d_state // 2
    linear = sum(2 * m.weight.numel() for m in block.modules() if isinstance(m, nn.Linear))
    pointwise = 40 * ssm.channels * ssm.width
    if view in ("scan", "step"):
        each_mode = 12 + 8 * ssm.rank + 4 * ssm.channels
        return batch * (linear + pointwise + ssm.width * modes * each_mode)
    transform = 5 * math.log2(2 * length) * ssm.channels * ssm.width
    total = batch * (linear + pointwise + 2 * transform) + ssm.directions * transform
    if view == "train":  # otherwise the kernel is cached
        each_mode = 10 + 4 * (ssm.rank + 1) ** 2 if ssm.rank else 4
        period = max(getattr(ssm, "l_max", 0), length)
        total += ssm.directions * ssm.channels * ssm.width * modes * each_mode * period / length
    return total


def prepare(
    block: S4Block, view: str, batch: int, length: int, options: dict[str, Any]
) -> Callable[[], object]:
    block.train(view == "train")
    x = torch.randn(batch, length, block.d_model)
    given: dict[str, Any] = {"rate": options.get("rate", 1.0)}
    if options.get("masked"):
        given["mask"] = torch.arange(length) < torch.randint(length // 2, length, (batch, 1))
    if view == "step":
        x, state = x[:, 0].clone(), block.initial_state(batch)
        given |= {"mask": given["mask"][:, 0].clone()} if "mask" in given else {}
        return lambda: block.step(x, state, **given)
    x = x.mT.contiguous() if block.transposed else x
    if view == "scan":
        state = block.initial_state(batch)
        return lambda: block.scan(x, state, **given)
    if view == "inference":
        return lambda: block(x, **given)
    grad = torch.randn_like(x.requires_grad_())
    return lambda: block(x, **given).backward(grad)


def compare(view: str, shape: tuple[int, int, int], options: dict[str, Any]) -> tuple[float, float]:
    """The option's time and its operations, each as a multiple of the default's."""
    batch, width, length = shape
    cases = [(build(width, length, each), each) for each in ({}, options)]
    with torch.set_grad_enabled(view == "train"):
        times = seconds_each([prepare(b, view, batch, length, each) for b, each in cases])
    counts = [operations(block, view, batch, length) for block, _ in cases]
    return times[1] / times[0], counts[1] / counts[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", choices=CASES, help="all of them by default")
    parser.add_argument("--view", nargs="+", choices=VIEWS, default=VIEWS)
    parser.add_argument("--shape", type=parse_shape, default=(12, 96, 1500), metavar="B,W,L")
    options = parser.parse_args()
    print(f"{'':22}", *(f"{view:>13}" for view in options.view))
    for name in options.cases or CASES:
        cells = []
        for view in options.view:
            if view in ("scan", "step") and CASES[name].get("bidirectional"):
                cells.append("")
            else:
                time, arithmetic = compare(view, options.shape, CASES[name])
                cells.append(f"{time:.2f} ({time / arithmetic:.1f})")
        print(f"{name:22}", *(f"{cell:>13}" for cell in cells), flush=True)


if __name__ == "__main__":
    main()
