"""Drawing from an autoregressive model: a scan over the prompts, then a step for each symbol."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from s4kit.nn import states
from s4kit.nn.autoregressive import Autoregressive, State
from s4kit.nn.sampler import Sampler
from s4kit.nn.stepper import Drawer, native_drawer, runs_natively

PROMPT_CHUNK = 2**15  # positions to scan at once, over all rows
# Between two stretches, the progress bar moves and Ctrl-C is heard.
MAX_STEPS_AT_ONCE, WEIGHT_USES_AT_ONCE = 512, 2**31


@torch.inference_mode()
def continuations(
    model: Autoregressive,
    prompts: Sequence[Tensor],
    labels: Tensor | None,
    sampler: Sampler,
    seeds: Sequence[Sequence[int]],
    steps: int,
) -> Iterator[tuple[Tensor, Tensor]]:
    """Yields the `steps` symbols that follow each prompt, a stretch at a time.

    A stretch is the symbols, (batch, some steps), and the ln p that the model itself gives each.
    Every row has its own seed, so that its draws do not depend on the rest of the batch.
    """
    batch, device = len(prompts), model.device
    symbol, (state, read) = _absorb(model, prompts, labels)
    draw = _drawer(model, symbol, state, sampler, steps)
    nothing = next(model.parameters()).new_zeros(batch, model.backbone.d_model)
    randoms = [np.random.default_rng(seed) for seed in seeds]
    uses = batch * sum(weight.numel() for weight in model.parameters())
    at_once = min(max(1, WEIGHT_USES_AT_ONCE // uses), MAX_STEPS_AT_ONCE)
    for done in range(0, steps, at_once):
        size = min(at_once, steps - done)
        draws = np.stack([1 - random.random((size, 1), np.float32) for random in randoms], 1)
        places = read + torch.arange(done, done + size, device=device)[:, None]
        context = model.context(places, None if labels is None else labels.expand_as(places))
        context = nothing.expand(size, -1, -1) if context is None else context
        chosen, scores = draw(context, torch.from_numpy(draws).to(device))
        if not scores.isfinite().all():
            raise FloatingPointError(f"the model's outputs are not finite by step {done + size}")
        yield chosen.T, scores.T


def has_own_parts(model: Autoregressive) -> bool:
    """A user's layer may keep its batch on any axis of its state, and may pass over its mask."""
    return not all(type(m).__module__.startswith(("s4kit.", "torch.")) for m in model.modules())


def _drawer(
    model: Autoregressive, symbol: Tensor, state: Any, sampler: Sampler, steps: int
) -> Drawer:
    if runs_natively(model):
        with suppress(NotImplementedError):
            return native_drawer(model, symbol, state, sampler, steps)

    def draw(contexts: Tensor, uniforms: Tensor) -> tuple[Tensor, Tensor]:
        nonlocal symbol, state
        symbols, losses = [], []
        for context, uniform in zip(contexts, uniforms, strict=True):
            x, state = model.backbone.step(model.symbols.embed(symbol) + context, state, None, 1.0)
            logits = model.symbols.logits(x)
            symbol = sampler.choose(logits, uniform)
            symbols.append(symbol)
            losses.append(F.cross_entropy(logits, symbol, reduction="none"))
        return torch.stack(symbols), -torch.stack(losses)

    return draw


def _absorb(
    model: Autoregressive, prompts: Sequence[Tensor], labels: Tensor | None
) -> tuple[Tensor, State]:
    """`_read`, once for the rows that share a prompt and a label."""
    if has_own_parts(model) or not any(map(len, prompts)):
        return _read(model, prompts, labels)
    classes = [None] * len(prompts) if labels is None else labels.tolist()
    firsts: dict[tuple[int, int | None], int] = {}
    sources = [firsts.setdefault((id(prompts[row]), c), row) for row, c in enumerate(classes)]
    distinct, copies = torch.tensor(sources, device=model.device).unique(return_inverse=True)
    labels = None if labels is None else labels[distinct]
    last, state = _read(model, [prompts[row] for row in firsts.values()], labels)
    return last[copies], states.refilled(state, [part[copies] for part in states.tensors(state)])


def _read(
    model: Autoregressive, prompts: Sequence[Tensor], labels: Tensor | None
) -> tuple[Tensor, State]:
    """Each row's last symbol, and its state after reading all those before that one."""
    start, state = torch.tensor([model.schema.start]), model.initial_state(len(prompts))
    if not any(map(len, prompts)):
        return start.repeat(len(prompts)).to(model.device), state
    rows = [torch.cat([start, prompt]).to(model.device) for prompt in prompts]
    inputs = pad_sequence([row[:-1] for row in rows], batch_first=True, padding_value=-1)
    for chunk in inputs.split(max(1, PROMPT_CHUNK // len(rows)), 1):
        is_real = chunk >= 0
        _, state = model.scan_features(chunk, state, None if is_real.all() else is_real, labels)
    return torch.stack([row[-1] for row in rows]), state
