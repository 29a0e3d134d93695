"""`s4kit.generate`: new images, audio or text from a trained model."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from tqdm import tqdm

from s4kit.limits import at_most, require_memory
from s4kit.nn import Autoregressive, SequenceVAE
from s4kit.nn.sampler import Sampler
from s4kit.ssm.options import choose, counting
from s4kit.tasks.media import Medium, Prompt
from s4kit.tasks.samples import Samples
from s4kit.tasks.sampling import continuations, has_own_parts

USUAL_COUNT, MAX_COUNT = 8, 2**20

type Label = str | int | Tensor


def generate(
    model: nn.Module,
    n_samples: int | None = None,
    l_sample: int | None = None,
    *,
    prompt: Prompt | Sequence[Prompt] | None = None,
    l_prefix: int | None = None,
    label: Label | Sequence[Label] | None = None,
    temperature: float = 1.0,
    top_k: int | None = None,
    top_p: float = 1.0,
    seed: int = 0,
    n_batch: int = 64,
    progress: bool = False,
) -> Samples:
    """Sample a model from `s4kit.load`, on its own device. docs/generation.md has the details.

    Args:
        n_samples: how many. Several prompts or labels are dealt out among them in turn.
        l_sample: the length of each, with its prompt.
        prompt: text, the path of a file, or a tensor of symbols. Lengths may differ.
        l_prefix: use only this much of each prompt.
        label: a class's name, for a conditional model. By default, each class in turn.
        seed: with the sample's index, it fixes that sample's random draws.
        n_batch: how many to generate at once.
    """
    sampler = Sampler(temperature, top_k, top_p)
    for name, value in ("n_samples", n_samples), ("l_sample", l_sample), ("l_prefix", l_prefix):
        if value is not None and (name, value) != ("l_prefix", 0):
            counting(name, value)
    counting("n_batch", n_batch)
    at_most("n_samples", n_samples or 0, MAX_COUNT, "Make several calls, with different seeds.")
    if not 0 <= seed < 2**63:
        raise ValueError(f"seed must be from 0 to below 2^63, not {seed}")
    if isinstance(model, SequenceVAE):
        if sampler != Sampler() or any(one is not None for one in (prompt, l_prefix, label)):
            raise ValueError(
                "a VAE draws a whole sequence at once, so it takes no prompt, label, temperature, "
                "top_k or top_p"
            )
        return _from_prior(model, n_samples or USUAL_COUNT, l_sample, seed, n_batch, progress)
    if not isinstance(model, Autoregressive):
        raise ValueError(
            f"a {type(model).__name__} cannot generate. Load a checkpoint that was trained with "
            "task=density or task=vae, as experiment=digits-gen and experiment=digits-vae are."
        )
    medium = Medium.of(model.schema)
    prompts, classes = _prompts(medium, prompt, l_prefix), _classes(model, label)
    count = n_samples or max(len(prompts) if prompt is not None else USUAL_COUNT, len(classes))
    if count < max(len(prompts), len(classes) if label is not None else 0):
        raise ValueError(f"n_samples={count} is too few to use every prompt and label")
    longest = max(map(len, prompts))
    length = l_sample or medium.usual_length(longest)
    if longest >= length:
        raise ValueError(
            f"l_sample={length} counts the prompt, which is {longest} long, so nothing is left to "
            "generate. Raise l_sample, or shorten the prompt with l_prefix."
        )
    require_memory(16 * count * length, "the samples", "Lower n_samples or l_sample.")
    prompts, classes = _dealt(prompts, count), _dealt(classes, count)
    if longest > min(map(len, prompts)) and has_own_parts(model):
        n_batch = 1  # so that no prompt is padded

    batches = [slice(first, first + n_batch) for first in range(0, count, n_batch)]
    steps = sum(length - min(map(len, prompts[rows])) for rows in batches)
    seeds = [(seed, index) for index in range(count)]
    with _evaluating(model), tqdm(total=steps, unit="step", disable=not progress) as bar:
        parts = [
            _complete(model, prompts[rows], classes[rows], sampler, seeds[rows], length, bar.update)
            for rows in batches
        ]
    values, nats = map(torch.cat, zip(*parts, strict=True))
    names = [model.schema.classes[index] for index in classes]
    return Samples(medium, values, nats, [*map(len, prompts)], names or None)


def _complete(
    model: Autoregressive,
    prompts: list[Tensor],
    classes: list[int],
    sampler: Sampler,
    seeds: Sequence[Sequence[int]],
    length: int,
    report_steps: Callable[[int], object],
) -> tuple[Tensor, Tensor]:
    """One batch of prompts brought to `length`, and the ln p of what was added to each."""
    values = torch.stack([F.pad(prompt, (0, length - len(prompt))) for prompt in prompts])
    filled, nats = torch.tensor([*map(len, prompts)]), torch.zeros(len(prompts)).double()
    labels = torch.tensor(classes, device=model.device) if classes else None
    steps = length - int(filled.min())
    for symbols, scores in continuations(model, prompts, labels, sampler, seeds, steps):
        size = symbols.shape[1]
        places = filled[:, None] + torch.arange(size)
        kept = places < length  # a row with a longer prompt finishes sooner
        values[kept.nonzero()[:, 0], places[kept]] = symbols.cpu()[kept]
        nats += scores.cpu().double().where(kept, 0).sum(1)
        filled += size
        report_steps(size)
    return values, nats


def _from_prior(
    model: SequenceVAE, count: int, length: int | None, seed: int, n_batch: int, progress: bool
) -> Samples:
    """The likelihoods are estimates, by importance sampling."""
    schema, device = model.schema, model.output.weight.device
    if length and length > (schema.length or 0):
        raise ValueError(f"this VAE writes up to {schema.length} steps, not l_sample={length}")
    values, nats = [], []
    with _evaluating(model), torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            torch.cuda.default_generators[device.index].manual_seed(seed)
        for first in tqdm(range(0, count, n_batch), unit="batch", disable=not progress):
            values.append(model.sample(min(n_batch, count - first))[:, :length])
            nats.append(model.log_likelihood(values[-1]))
    drawn = torch.cat(values).squeeze(2).cpu()
    if schema.levels:  # a continuous head may miss the data's own values
        drawn = drawn.round().clamp(0, schema.levels - 1).long()
    return Samples(Medium.of(schema), drawn, torch.cat(nats).double().cpu(), [0] * count)


def _prompts(
    medium: Medium, prompt: Prompt | Sequence[Prompt] | None, length: int | None
) -> list[Tensor]:
    if prompt is None:
        if length:
            raise ValueError("l_prefix is how much of a prompt to use: add prompt=...")
        return [torch.zeros(0, dtype=torch.long)]
    given: Any = prompt
    is_one = isinstance(prompt, str | os.PathLike) or getattr(prompt, "ndim", 0) == 1
    if is_one or (isinstance(prompt, list) and prompt and isinstance(prompt[0], int)):
        given = [prompt]
    prompts, levels = [], medium.schema.levels or 0
    for one in given:
        is_named = isinstance(one, str | os.PathLike)
        symbols = medium.read(one, length) if is_named else torch.as_tensor(one).cpu()
        is_integers = symbols.ndim == 1 and not symbols.is_floating_point()
        if not is_integers or ((symbols < 0) | (symbols.long() >= levels)).any():
            raise ValueError(
                f"a prompt's tensor must be one row of integers below {levels}, as a row of a "
                "sample's values is"
            )
        prompts.append(symbols[:length].long())
    if not prompts:
        raise ValueError("the list of prompts is empty; leave it out")
    return prompts


def _classes(model: Autoregressive, label: Label | Sequence[Label] | None) -> list[int]:
    names = model.schema.classes
    if model.classes is None:
        if label is not None:
            raise ValueError("this model takes no label: train it with task.conditional=true")
        return []
    given = names if label is None else _plain(label)
    chosen = [given] if isinstance(given, str | int | float) else given
    if not chosen:
        raise ValueError("the list of labels is empty; leave it out")
    return [names.index(choose("label", str(_plain(one)), names)) for one in chosen]


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, Tensor | np.ndarray | np.generic) else value


def _dealt[T](items: list[T], count: int) -> list[T]:
    return [items[index % len(items)] for index in range(count)] if items else []


@contextmanager
def _evaluating(model: nn.Module) -> Iterator[None]:
    was_training = model.training
    model.eval()
    try:
        yield
    finally:
        model.train(was_training)
