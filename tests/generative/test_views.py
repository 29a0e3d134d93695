"""Convolution, scan and step are one causal function."""

import copy
from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

from s4kit import S4Block, use_backend
from s4kit.nn import LSTM, Attention, BatchNorm, FeedForward, Sashimi, Stack, states
from s4kit.nn.stepper import native_stepper

from . import models
from .models import BACKBONES, IMAGES, LEVELS, layer


@pytest.mark.parametrize("backbone", BACKBONES)
def test_no_output_depends_on_a_later_input(backbone):
    model = models.task(backbone).model.double().train()
    x = torch.randint(LEVELS, (1, 14)).repeat(15, 1)
    x[1:] = (x[1:] + torch.eye(14, dtype=torch.long)) % LEVELS  # row t + 1 differs at t alone
    logits = model(x)
    change = (logits[1:] - logits[0]).abs().amax(2)
    assert change.tril(-1).max() < 1e-12
    assert change.diagonal().min() > 1e-4
    assert change[0].min() > 1e-9


@pytest.mark.parametrize("backbone", BACKBONES)
def test_the_chances_of_all_sequences_add_up_to_one(backbone):
    """They would not if a symbol's own value reached its prediction."""
    every = torch.cartesian_prod(*[torch.arange(LEVELS)] * 3)
    total = models.model(backbone).double().log_prob(every).sum(1).exp().sum()
    assert total.item() == pytest.approx(1, abs=1e-10)


@given(
    st.sampled_from(list(BACKBONES)),
    st.lists(st.tuples(st.integers(0, 7), st.integers(1, 15)), min_size=1, max_size=3),
    st.integers(1, 9),
)
def test_each_view_of_a_padded_batch_matches_its_rows_alone(backbone, spans, chunk):
    model = models.model(backbone, IMAGES, conditional=True).double().requires_grad_(False)
    places = torch.arange(max(start + size for start, size in spans))
    mask = torch.stack([(places >= start) & (places < start + size) for start, size in spans])
    x, labels = torch.randint(LEVELS, mask.shape).where(mask, -5), torch.arange(len(mask)) % 2
    alone = [model(r[m][None], None, c[None])[0] for r, m, c in zip(x, mask, labels, strict=True)]

    state, scanned = None, []
    for part, real in zip(x.split(chunk, 1), mask.split(chunk, 1), strict=True):
        y, state = model.scan(part, state, real, labels)
        scanned.append(y)
    views = model(x, mask, labels), torch.cat(scanned, 1), models.stepped(model, x, mask, labels)
    for logits in views:
        assert_close(logits[mask], torch.cat(alone), rtol=0, atol=1e-9)


def test_sashimi_is_the_sum_that_its_paper_draws():
    model = Sashimi(4, 1, layer, pool=[3]).double()
    tier, detour, x = model.tier, model.tier.detour, torch.randn(2, 9, 4).double()
    coarse = detour.down(x.reshape(2, 3, 12))
    coarse = coarse + detour.coarse.blocks(coarse)[0]
    late = torch.cat([torch.zeros(2, 1, 12), detour.up(coarse)[:, :-1]], 1)
    joined = x + late.reshape(2, 9, 4)
    assert_close(model(x)[0], model.norm(joined + tier.blocks(joined)[0]))


def test_scanning_sashimi_has_the_gradients_of_convolving():
    model, x = models.model("sashimi").double(), torch.randint(LEVELS, (2, 17))
    head, state = model.scan(x[:, :7])
    scanned = torch.cat([head, model.scan(x[:, 7:], state)[0]], 1)
    weights = [*model.parameters()]
    assert_close(*(torch.autograd.grad(y.square().sum(), weights) for y in (scanned, model(x))))


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "mode"), [(Stack, "dplr"), (Sashimi, "diag")])
@torch.inference_mode()
def test_stepping_keeps_to_the_convolution_for_16000_steps(kind, mode):
    """scripts/drift.py does this for every pair of backends."""
    backbone = kind(8, 1, partial(S4Block, mode=mode, l_max=1024, dt_min=1e-4)).eval()
    x = torch.randn(1, 16_000, 8)
    with use_backend("slow"):
        truth = copy.deepcopy(backbone).double()(x.double())[0]
    with use_backend("cpu"):
        step = native_stepper(backbone, backbone.initial_state(1), 1)
        views = backbone(x)[0], torch.stack([step(row) for row in x.unbind(1)], 1)
    for y in views:
        assert (y - truth).abs().max() < 1e-4


@pytest.mark.parametrize("backbone", ["stack", "sashimi"])
def test_a_first_step_needs_no_state(backbone):
    model, x = models.model(backbone), torch.randint(LEVELS, (2, 1))
    assert_close(model.step(x[:, 0], None)[0], model(x)[:, 0])
    features = torch.randn(2, 1, model.backbone.d_model)
    assert_close(model.backbone.step(features[:, 0], None)[0], model.backbone(features)[0][:, 0])


ROWS, CLASSES = torch.ones(3, 4).long(), torch.tensor([0, 1, 0], dtype=torch.uint8)


@pytest.mark.parametrize("options", [{}, {"cutoffs": [2, 4], "div_value": 2}])
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((ROWS.numpy(), None, CLASSES), "x must be a tensor of integers"),
        ((ROWS.float(), None, CLASSES), "x must be a tensor of integers"),
        ((ROWS * LEVELS, None, CLASSES), "x must be from 0 to below 7"),
        ((-ROWS, None, CLASSES), "x must be from 0 to below 7"),
        ((ROWS, CLASSES), "Pass labels by name"),
        ((ROWS, None, CLASSES + 1), "labels below 2"),
        *[
            ((ROWS, None, labels), "index into model.schema.classes")
            for labels in (None, 1, ["a"] * 3, CLASSES[:2], CLASSES[:, None], CLASSES.float())
        ],
    ],
)
def test_a_wrong_input_is_named(arguments, cause, options):
    model = models.model(Stack(4, 1, FeedForward), IMAGES, conditional=True, **options)
    with pytest.raises(ValueError, match=cause):
        model.log_prob(*arguments)


def test_rows_of_a_state_can_be_reset():
    model, x = models.model("sashimi"), torch.randint(LEVELS, (2, 9))
    _, state = model.scan(x[:, :5])
    state = states.choose_rows(torch.tensor([True, False]), state, model.initial_state(2))
    y, _ = model.scan(x[:, 5:], state)
    assert_close(y, torch.cat([model(x[:1])[:, 5:], model(x[1:, 5:])]))


class Centred(nn.Module):
    def __init__(self, width):
        super().__init__()

    def forward(self, x, mask=None):
        return x - x.mean(1, keepdim=True) if self.training else x


class Halved(Centred):
    def forward(self, x, mask=None):
        return x / 2


@pytest.mark.parametrize(
    ("backbone", "cause"),
    [
        (partial(Stack, 4, 1, partial(layer, bidirectional=True)), "bidirectional"),
        (partial(Sashimi, 4, 1, partial(layer, bidirectional=True)), "bidirectional"),
        (partial(Sashimi, 4, 1, layer, norm=BatchNorm), "batch norm"),
        (partial(Stack, 4, 2, layer, pool_stride=2), "pooling"),
        (partial(Stack, 4, 1, partial(LSTM, bidirectional=True)), "later inputs"),
        (partial(Stack, 4, 1, partial(Attention, bidirectional=True)), "later inputs"),
        (partial(Stack, 4, 1, layer, norm=Centred), "later inputs"),
    ],
)
def test_a_model_that_sees_its_future_is_refused(backbone, cause):
    with pytest.raises(ValueError, match=cause):
        models.task(backbone())


def test_a_causal_part_of_ones_own_is_accepted():
    with use_backend("cuda"):  # it is built on the CPU all the same
        model = models.model(Stack(4, 1, layer, norm=Halved, dropout=0.5))
    x = torch.randint(LEVELS, (2, 5))
    assert_close(models.stepped(model, x), model(x))
