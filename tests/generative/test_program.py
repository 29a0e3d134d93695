"""The native program steps and draws as the modules do."""

from dataclasses import replace
from functools import cache, partial
from itertools import product

import pytest
import torch
from torch.testing import assert_close

from s4kit import S4Block, generate, use_backend
from s4kit.distributions import LogisticMixtureHead
from s4kit.nn import LSTM, Attention, FeedForward, Renorm, Sashimi, Stack
from s4kit.nn.sampler import Sampler
from s4kit.nn.stepper import native_drawer, native_stepper
from s4kit.ops import extension
from s4kit.ops.program import OPERATIONS, Program

from . import models
from .models import BACKBONES, layer

TOLERANCE = {torch.float32: 5e-5, torch.float64: 1e-12}


def block(**options):
    return partial(Stack, 6, 1, partial(layer, **options))


VARIANTS = BACKBONES | {
    "wide": partial(Stack, 70, 1, partial(layer, d_state=38, rank=2, init="legt"), ff=1),
    "high-rank": block(d_state=12, rank=6, activation="relu", final_act="tanh"),
    "gated": block(gate=2, gate_act="silu", bottleneck=2, activation="elu", mult_act="softplus"),
    "channels": block(channels=2, activation="glu", final_act="id"),
    "weight-norm": block(weight_norm=True, mult_act="sigmoid"),
    "lstm": partial(Stack, 19, 2, LSTM),
    "attention": partial(Sashimi, 12, 1, partial(Attention, n_heads=3), pool=[2]),
    **{
        f"renorm-{p}": partial(Stack, 37, 1, FeedForward, norm=partial(Renorm, p=p))
        for p in (1, 2, 2.5)
    },
    "renorm-inf": partial(Stack, 5, 1, FeedForward, norm=partial(Renorm, p=torch.inf, maxnorm=1.5)),
}


@pytest.fixture(params=[*extension.INSTRUCTION_SETS, "wide"])
def each_build(request, monkeypatch):
    if request.param not in (*extension.usable_instruction_sets(), "wide"):
        pytest.skip(f"this processor lacks {request.param}")
    kernels = pytest.importorskip(f"s4kit.ops._cpu_{request.param}")
    monkeypatch.setattr(extension, "cpu_kernels", lambda: kernels)


@cache
@torch.no_grad()
def scanned(variant, dtype, batch):
    """A backbone, a state from rows of different lengths, more inputs, and their true outputs."""
    backbone = VARIANTS[variant]().to(dtype).eval()
    for weight in backbone.parameters():
        weight.add_(0.05 * torch.randn_like(weight))  # or a norm's gain would not show
    x = torch.randn(batch, 20, backbone.d_model, dtype=dtype)
    mask = torch.arange(8).flip(0) <= torch.arange(batch)[:, None]
    _, state = backbone.scan(x[:, :8], None, mask)
    return backbone, state, x[:, 8:], backbone.scan(x[:, 8:], state)[0]


@pytest.mark.usefixtures("each_build")
@pytest.mark.parametrize("dtype", TOLERANCE)
def test_a_program_steps_as_the_modules_do(dtype):
    for variant, batch in product(VARIANTS, (1, 8)):
        with use_backend("slow"):
            backbone, state, x, expected = scanned(variant, dtype, batch)
            step = native_stepper(backbone, state, batch, x.shape[1])
        found = torch.stack([step(row) for row in x.unbind(1)], 1)
        assert (found - expected).abs().max() < TOLERANCE[dtype], variant


def kept_chances(logits, sampler):
    """By the definitions of top-k and top-p, for logits with no ties."""
    ordered, order = (logits.double() / (sampler.temperature or 1e-30)).sort(descending=True)
    ordered[..., sampler.top_k or logits.shape[-1] :] = -torch.inf
    chances = ordered.softmax(-1)
    if sampler.top_p < 1:
        chances[chances.cumsum(-1) - chances >= sampler.top_p] = 0
    return chances.scatter(-1, order, chances / chances.sum(-1, keepdim=True))


@pytest.mark.usefixtures("each_build")
@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize(
    ("levels", "options"),
    [
        (1, {}),
        (150, {"tie_embeddings": True}),
        (37, {"head": partial(LogisticMixtureHead, components=3)}),
        (37, {"cutoffs": [5, 14], "div_value": 2}),
    ],
)
@torch.no_grad()
def test_a_program_inverts_the_models_distribution(dtype, levels, options):
    schema = replace(models.PLAIN, levels=levels, start=0)
    model = models.model(Sashimi(4, 1, FeedForward, pool=[2]), schema, **options).to(dtype)
    first, uniforms = torch.randint(levels, (8,)), 1 - torch.rand(20, 8, 1)
    uniforms[0], uniforms[1] = 1, 2**-24
    contexts = torch.randn(20, 8, 4, dtype=dtype)
    plain = [Sampler(temperature) for temperature in (1, 0.6, 1e3, 1e-9, 1e-300, 0)]
    for sampler in *plain, Sampler(2, 5), Sampler(1, None, 0.7), Sampler(0.5, 20, 0.9):
        with use_backend("slow"):
            draw = native_drawer(model, first, model.initial_state(8)[0], sampler, 20)
            parts = map(draw, contexts.split(13), uniforms.split(13), strict=True)
            symbols, scores = map(torch.cat, zip(*parts, strict=True))
            inputs = model.symbols.embed(torch.cat([first[None], symbols[:-1]])) + contexts
            logits = model.symbols.logits(model.backbone(inputs.transpose(0, 1))[0]).transpose(0, 1)
        chances = kept_chances(logits, sampler)
        parts = logits.log_softmax(2), chances, chances.cumsum(2)
        score, chance, upper = (part.gather(2, symbols[..., None]) for part in parts)
        assert_close(
            scores, score[..., 0], rtol=1e-6 * (dtype is torch.float32), atol=TOLERANCE[dtype]
        )
        assert (chance > 0).all()
        assert ((upper - chance - 1e-5 < uniforms) & (uniforms < upper + 1e-5)).all()


@pytest.mark.parametrize("batch", [1, 7])
@torch.no_grad()
def test_the_native_program_gives_the_same_on_several_threads(batch):
    backbone = Sashimi(256, 1, partial(S4Block, mode="diag"), pool=[2], expand=1).eval()
    x, before, results = torch.randn(4, batch, 256), torch.get_num_threads(), []
    try:
        for threads in 1, 2:
            torch.set_num_threads(threads)
            step = native_stepper(backbone, backbone.initial_state(batch), batch)
            results.append(step(x.flatten(0, 1)))
    finally:
        torch.set_num_threads(before)
    assert_close(*results)


class Doubled(FeedForward):
    def forward(self, x, mask=None, rate=1.0):
        return 2 * super().forward(x)


def test_parts_with_no_instructions_are_stepped_as_they_are():
    hooked = Stack(4, 1, layer)
    hooked.norm.register_forward_hook(lambda _, __, y: -y)
    for backbone in Stack(4, 1, Doubled), hooked:
        model = models.model(backbone).double()
        samples = generate(model, 2, 9)
        assert_close(samples.log_likelihood, model.log_prob(samples.values).sum(1))


# The fields, past the six that all have, that decide how much memory an instruction touches.
SIZES = {"recur": [6, 7, 8], "attend": [6, 7], "detour": [6, 7], "draw": [6, 8]}
SIZES |= dict.fromkeys(["linear", "embed", "mixture"], (6,))


def every_instruction():
    program, ones = Program(1, 12, torch.float32), torch.ones(12)
    x = program.input
    for name in (*OPERATIONS[: OPERATIONS.index("norm")], "cluster"):
        program.pointwise(name, x, x)
    program.norm(x, ones, ones, 1e-5, True)
    program.renorm(x, ones, 2, 1)
    program.recur(x, torch.zeros(1, 12, 2), torch.zeros(12, 3, 2), ones[None], 0)
    program.attend(x, torch.zeros(1, 2, 1, 4, 0), torch.zeros(1), torch.ones(3, 4))
    with program.detour(x, torch.zeros(1, 2, 12), torch.zeros(1, 2, 12), torch.zeros(1)):
        program.linear(x, ones[None], None)
    program.draw(program.mixture(program.embed(x, ones[None]), 5), x, program.place(2), 1, 5, 1)
    program.pointwise("add", x, x)  # the last gives the output its width
    return program


@pytest.mark.parametrize("value", [-1, 2**20, 2**63 - 1])
def test_an_instruction_that_leaves_its_memory_is_refused(value):
    program, x = every_instruction(), torch.zeros(1, 12)
    assert {instruction[0] for instruction in program._code} == set(range(len(OPERATIONS)))
    program.finish()(x)
    for instruction in program._code[:-1]:
        for field in *range(6), *SIZES.get(OPERATIONS[instruction[0]], []):
            right, instruction[field] = instruction[field], value
            with pytest.raises(ValueError, match="instruction"):
                program.finish()(x)
            instruction[field] = right
