"""Time each option of a whole model against the default model, beside what its arithmetic explains.

A cell is the time, then its multiple of the default's, divided by the same multiple of their
floating-point operations.
"""

import argparse
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import torch
from measure import parse_shape, seconds_each
from torch import Tensor

from s4kit import S4Block, distributions, generate, nn, param_groups, tasks
from s4kit.data import Batch
from s4kit.distributions import LogisticMixtureHead

LEVELS, WORDS, DEPTH = 256, 20_000, 4
FUNCTION = 20  # the operations that an exponential or a logarithm counts as


@dataclass(frozen=True)
class Case:
    """Options of the layer, the backbone, the task and `generate`, and what training adds."""

    task: Callable[..., tasks.Task] = tasks.Density
    backbone: Callable[..., Any] = nn.Stack
    layer: Callable[..., Any] = S4Block
    sampling: dict[str, Any] = field(default_factory=dict)
    levels: int = LEVELS
    prompt: int = 0  # how many times longer than what follows it
    masked: bool = False
    per_step: bool = False
    prior: nn.GammaPrior | None = None
    constraint: nn.MaxNorm | None = None

    def build(self, width: int, length: int) -> tasks.Task:
        schema = nn.Schema(channels=1, length=length, levels=self.levels, classes=("a", "b"))
        schema = replace(schema, target_mean=(1.0,), target_std=(1.0,))

        def build_model(schema: nn.Schema, outputs: int) -> nn.SequenceModel:
            layer = partial(self.layer, **{"l_max": "auto"} | getattr(self.layer, "keywords", {}))
            backbone = self.backbone(width, DEPTH, layer, length=length)
            decoder = nn.Decoder(width, outputs, "step" if self.per_step else "mean")
            return nn.SequenceModel(schema, nn.LinearEncoder(schema, width), backbone, decoder)

        return self.task(schema, build_model)


def stack(**options: Any) -> dict[str, Any]:
    return {"backbone": partial(nn.Stack, **options)}


def density(**options: Any) -> dict[str, Any]:
    return {"task": partial(tasks.Density, **options)}


def regression(head: Callable[..., distributions.Head]) -> dict[str, Any]:
    return {"task": partial(tasks.Regression, head=head), "per_step": True}


def vae(**options: Any) -> dict[str, Any]:
    return {"task": partial(tasks.Autoencoding, **options)}


ADAPTIVE = density(cutoffs=[2000, 10_000]) | {"levels": WORDS}
SHARED: dict[str, dict[str, Any]] = {
    "norm=rms": stack(norm=nn.RMSNorm),
    "norm=renorm": stack(norm=nn.Renorm),
    "norm=none": stack(norm=nn.NoNorm),
    "prenorm=false": stack(prenorm=False),
    "ff=2": stack(ff=2),
    "model=sashimi": {"backbone": nn.Sashimi},
    "layer=lstm": {"layer": nn.LSTM},
    "layer=attention": {"layer": nn.Attention},
}
GENERATING = SHARED | {
    "temperature=0": {"sampling": {"temperature": 0}},
    "temperature=0.8": {"sampling": {"temperature": 0.8}},
    "top_k=40": {"sampling": {"top_k": 40}},
    "top_p=0.9": {"sampling": {"top_p": 0.9}},
    "prompt": {"prompt": 2},
    "logistic_mixture": density(head=LogisticMixtureHead),
    "20,000 words": {"levels": WORDS},
    "the same, top_p=0.9": {"levels": WORDS, "sampling": {"top_p": 0.9}},
    "the same, adaptive": ADAPTIVE,
    "layer=s4d": {"layer": partial(S4Block, mode="diag")},
    "rank=2": {"layer": partial(S4Block, rank=2)},
    "rank=6": {"layer": partial(S4Block, rank=6)},
    "d_state=4": {"layer": partial(S4Block, d_state=4)},
    "d_state=22": {"layer": partial(S4Block, d_state=22)},
    "d_state=256": {"layer": partial(S4Block, d_state=256)},
    "no l_max": {"layer": partial(S4Block, l_max=None)},
    "activation=relu": {"layer": partial(S4Block, activation="relu")},
    "activation=tanh": {"layer": partial(S4Block, activation="tanh")},
}
TRAINING = SHARED | {
    "norm=batch": stack(norm=nn.BatchNorm),
    "norm=batch, masked": stack(norm=nn.BatchNorm) | {"masked": True},
    "masked": {"masked": True},
    "sashimi, masked": {"backbone": nn.Sashimi, "masked": True},
    "lstm, masked": {"layer": nn.LSTM, "masked": True},
    "attention, masked": {"layer": nn.Attention, "masked": True},
    "pool_stride=2": stack(pool_stride=2),
    "pool_stride=2, masked": stack(pool_stride=2) | {"masked": True},
    "dropout": stack(dropout=0.1, ff=2, tie_dropout=False),
    "tied dropout": stack(dropout=0.1, ff=2),
    "prior=gamma": {"prior": nn.GammaPrior()},
    "constraint=max_norm": {"constraint": nn.MaxNorm()},
    "density": density(),
    "logistic_mixture": density(head=LogisticMixtureHead),
    "adaptive softmax": ADAPTIVE,
    "head=normal": regression(distributions.NormalHead),
    "head=student_t": regression(distributions.StudentTHead),
    "head=gamma": regression(distributions.GammaHead),
    "head=beta": regression(partial(distributions.BetaHead, high=2)),
    "head=negative_binomial": regression(distributions.NegativeBinomialHead),
    "latent=gamma": vae(latent=nn.GammaLatent),
    "latent=beta": vae(latent=nn.BetaLatent),
    "latent=dirichlet": vae(latent=nn.DirichletLatent),
    "latent=normal": vae(latent=nn.NormalLatent),
}


def layer_operations(layer: torch.nn.Module, length: int, stepped: bool) -> float:
    """The floating-point operations of one position, forward, in a sequence of that length."""
    matrices = [m for m in layer.modules() if isinstance(m, torch.nn.Linear | torch.nn.LSTM)]
    total = sum(2 * weight.numel() for m in matrices for weight in m.parameters())
    if isinstance(layer, S4Block):
        ssm = layer.ssm
        recurrence = ssm.d_state / 2 * (16 + 8 * ssm.rank)
        total += ssm.width * (
            2 * FUNCTION + (recurrence if stepped else 10 * math.log2(2 * length))
        )
    elif isinstance(layer, nn.Attention):
        total += (4 * layer.d_head + FUNCTION) * layer.n_heads * length / 2
    elif isinstance(layer, nn.LSTM):
        total += 5 * FUNCTION * layer.lstm.hidden_size
    elif isinstance(layer, nn.FeedForward):
        total += FUNCTION * layer.widen.out_features
    return total


def operations(task: tasks.Task, batch: Batch, stepped: bool) -> float:
    """Of one sequence. A forward pass shows how many positions each layer and map gets."""
    counts, length = [], batch.inputs.shape[1]

    def count(layer: torch.nn.Module, inputs: tuple[Tensor, ...], _: object) -> None:
        positions = inputs[0].shape[:-1].numel() / len(batch.inputs)
        counts.append(positions * layer_operations(layer, max(1, int(positions)), stepped))

    def watch(module: torch.nn.Module) -> list[Any]:
        if isinstance(module, S4Block | nn.Attention | nn.LSTM | nn.FeedForward | torch.nn.Linear):
            return [module.register_forward_hook(count)]
        return [hook for child in module.children() for hook in watch(child)]

    hooks, symbols = watch(task), getattr(task.model, "symbols", None)
    with torch.no_grad():
        task.model(batch.inputs[..., 0]) if stepped else task(batch)
    for hook in hooks:
        hook.remove()
    if symbols is not None:
        head, levels = getattr(symbols, "head", None), task.model.schema.levels
        is_mixture = isinstance(head, LogisticMixtureHead)
        each = levels * (1 + head.size) if stepped and is_mixture else levels
        counts.append(length * FUNCTION * (each if stepped else head.size if head else 2000))
    return sum(counts)


def training_step(case: Case, task: tasks.Task, batch: Batch) -> Callable[[], object]:
    optimiser = torch.optim.AdamW(param_groups(task, lr=1e-5), fused=True)
    if case.constraint:
        case.constraint.attach(task, optimiser)

    def step() -> None:
        total, weight, _ = task(batch)["loss"]
        if case.prior:
            total = total - case.prior.log_prob(task)
        (total / weight).backward()
        optimiser.step()
        optimiser.zero_grad()

    return step


def prepare(view: str, shape: tuple[int, int, int], case: Case) -> tuple[Callable[[], Any], float]:
    """The call to time, and its operations."""
    rows, width, length = shape
    task = case.build(width, length)
    frequencies = 1 / torch.arange(1, case.levels + 1)  # Zipf's law, as for words
    x = frequencies.multinomial(rows * length, True).view(rows, length, 1)
    if view == "generate":
        prompt = torch.randint(case.levels, (rows, case.prompt * length))
        whole = (1 + case.prompt) * length
        count = operations(task, Batch(x[:1].repeat(1, 1 + case.prompt, 1), x), True)
        return partial(generate, task.model, rows, whole, prompt=prompt, **case.sampling), count
    targets = torch.ones(rows, length, 1) if case.per_step else torch.randint(2, (rows,))
    mask = torch.arange(length) < torch.randint(length // 2, length, (rows, 1))
    batch = Batch(x, targets, mask if case.masked else None)
    return training_step(case, task, batch), operations(task, batch, False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("view", choices=["generate", "train"])
    parser.add_argument("cases", nargs="*", help="all of them by default")
    parser.add_argument("--shape", type=parse_shape, nargs="+", metavar="B,W,L")
    options = parser.parse_args()
    if options.view == "generate":
        cases, default, shapes = GENERATING, Case(), [(1, 64, 2000), (24, 192, 100)]
    else:
        cases, default, shapes = TRAINING, Case(tasks.Classification), [(12, 96, 700)]
    shapes = options.shape or shapes
    torch.manual_seed(0)
    defaults = [prepare(options.view, shape, default) for shape in shapes]
    print("| Option |", " | ".join(map(str, shapes)), f"|\n|---|{'---|' * len(shapes)}")
    for name in "default", *(options.cases or cases):
        case, cells = replace(default, **({"default": {}} | cases)[name]), []
        for shape, (usual_call, usual_count) in zip(shapes, defaults, strict=True):
            call, count = prepare(options.view, shape, case)
            usual, seconds = seconds_each([usual_call, call])
            cells.append(f"{1e3 * seconds:,.0f} ms ({seconds / usual * usual_count / count:.1f})")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
