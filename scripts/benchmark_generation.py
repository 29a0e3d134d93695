"""Times the whole sampling loop, on the CPU.

usage: python scripts/benchmark_generation.py speed   beside the same model on the usual step
       python scripts/benchmark_generation.py flat    time and memory over 100,000 steps
"""

import copy
import resource
import statistics
import sys
import time
from functools import partial

import torch
from torch import Tensor, nn
from usual import UsualBlock

from s4kit import S4Block, generate
from s4kit.distributions import CategoricalHead
from s4kit.nn import Autoregressive, Sashimi, Schema, Stack
from s4kit.nn.sampler import Sampler
from s4kit.nn.symbols import SymbolTable
from s4kit.tasks.sampling import continuations

BACKBONES = {
    "stack, 4 × 64": partial(Stack, 64, 4, S4Block),
    "stack, 4 × 256": partial(Stack, 256, 4, S4Block),
    "SaShiMi, 3 tiers of 2 × 64": partial(Sashimi, 64, 2, S4Block),
}
ROUNDS, ROUND_SECONDS = 3, 0.25


def audio_model(backbone: nn.Module) -> Autoregressive:
    schema = Schema(channels=1, levels=256, start=128, sample_rate=8000, quantization="mu-law")
    symbols = SymbolTable(256, backbone.d_model, CategoricalHead(levels=256), False, True)
    return Autoregressive(schema, symbols, backbone).eval()


class UsualStep(UsualBlock):
    """The usual block's step, in the place of ours. Only its cost matters."""

    def initial_state(self, batch: int) -> Tensor:
        if not hasattr(self, "x"):  # once, so that drawing its random matrices is not timed
            self.x = torch.zeros(batch, len(self.skip))
            self.advance = self.stepper(self.x)
        return self.x

    def step(self, x: Tensor, state: Tensor, **_: object) -> tuple[Tensor, Tensor]:
        self.x.copy_(x)
        return self.advance()[0], state


def on_the_usual_step(model: Autoregressive) -> Autoregressive:
    model = copy.deepcopy(model)
    for name, block in [*model.named_modules()]:
        if isinstance(block, S4Block):
            model.set_submodule(name, UsualStep(block.d_model, "dplr"))
    return model


def microseconds_a_step(model: Autoregressive, batch: int) -> float:
    """Of whole calls, with their set-up."""

    def seconds(steps: int) -> float:
        start = time.perf_counter()
        generate(model, batch, steps)
        return time.perf_counter() - start

    seconds(1)
    steps = 16
    while seconds(steps) < ROUND_SECONDS:
        steps *= 4
    return 1e6 * statistics.median(seconds(steps) for _ in range(ROUNDS)) / steps


def speed() -> None:
    print("| Model | Batch | Usual step, µs | s4kit, µs | Faster | Steps a second |")
    print("|---|---|---|---|---|---|")
    for name, backbone in BACKBONES.items():
        model = audio_model(backbone())
        for batch in 1, 32:
            usual, ours = (microseconds_a_step(m, batch) for m in (on_the_usual_step(model), model))
            cells = f"{usual:,.0f} | {ours:,.0f} | {usual / ours:.1f}x | {1e6 / ours:,.0f}"
            print(f"| {name} | {batch} | {cells} |", flush=True)


def flat() -> None:
    print("| Steps | µs a step | Peak memory, MiB |\n|---|---|---|")
    model = audio_model(Sashimi(64, 2, S4Block))
    stretches = continuations(model, [torch.arange(0)], None, Sampler(), [[0]], 10**6)
    done = next(stretches)[0].numel()
    while done < 100_000:
        start, before = time.perf_counter(), done
        for _ in range(40):
            done += next(stretches)[0].numel()
        each = 1e6 * (time.perf_counter() - start) / (done - before)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"| {done:,} | {each:.0f} | {peak:.0f} |", flush=True)


if __name__ == "__main__":
    torch.manual_seed(0)
    match sys.argv[1:]:
        case ["speed"]:
            speed()
        case ["flat"]:
            flat()
        case _:
            sys.exit(__doc__)
