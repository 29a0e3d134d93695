"""The stack, with its norms, pooling, encoders and decoders."""

from functools import partial

import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from s4kit import nn, param_groups

NORMS = [nn.LayerNorm, nn.BatchNorm, nn.RMSNorm, nn.NoNorm]
SCHEMA = nn.Schema(channels=2, length=12, mean=(1.0, -1.0), std=(2.0, 0.5))


def make_model(mode="mean", schema=SCHEMA, **options):
    torch.manual_seed(0)
    layer = partial(nn.S4Block, d_state=4, l_max="auto", dropout="auto", dt_min=0.05, dt_max=0.5)
    stack = nn.Stack(6, 2, layer, length=schema.length, **options)
    return nn.SequenceModel(
        schema, nn.LinearEncoder(schema, 6), stack, nn.Decoder(6, 3, mode)
    ).double()


def sequences(batch, length):
    return torch.randn(batch, length, 2, dtype=torch.float64)


def padded(x, left, right):
    mask = F.pad(torch.ones(x.shape[:2], dtype=torch.bool), (left, right))
    return F.pad(x, (0, 0, left, right), value=torch.nan), mask


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize(
    ("mode", "options"),
    [("mean", {"pool_stride": 3}), ("last", {"pool_stride": 2, "prenorm": False, "ff": 2})],
)
def test_padding_changes_no_output_gradient_or_statistic(norm, mode, options):
    plain, masked = (make_model(mode, norm=norm, **options) for _ in range(2))
    x = sequences(2, 7)
    rows = [padded(x[:1], 1, 4), padded(x[1:], 5, 0)]
    expected, actual = plain(x), masked(*map(torch.cat, zip(*rows, strict=True)))
    assert_close(actual, expected)
    assert_close(
        torch.autograd.grad(actual.square().sum(), list(masked.parameters())),
        torch.autograd.grad(expected.square().sum(), list(plain.parameters())),
    )
    assert_close(masked.state_dict(), plain.state_dict())


@pytest.mark.parametrize("mode", ["mean", "last", "step"])
@pytest.mark.parametrize(("norm", "prenorm"), list(zip(NORMS, [True, False] * 2, strict=True)))
@pytest.mark.parametrize("masked", [False, True])
def test_forward_scan_and_step_agree(mode, norm, prenorm, masked):
    model = make_model(mode, norm=norm, prenorm=prenorm, ff=2)
    x = sequences(3, 15)
    model(x)  # gives a batch norm some statistics
    model.eval()
    steps = torch.arange(15)
    real = (
        torch.stack([steps >= 0, steps >= 7, steps < 4]) if masked else (steps >= 0).expand(3, 15)
    )

    def mask(index):
        return real[:, index] if masked else None

    head, state = model.scan(x[:, :5], None, mask(slice(5)), rate=2.0)
    tail, _ = model.scan(x[:, 5:], state, mask(slice(5, None)), rate=2.0)
    state, outputs = model.initial_state(3), []
    for t in range(15):
        y, state = model.step(x[:, t], state, mask(t), rate=2.0)
        outputs.append(y)

    whole = model(x, mask(slice(None)), rate=2.0)
    if mode == "step":
        assert_close(torch.cat([head, tail], 1)[real], whole[real])
        assert_close(torch.stack(outputs, 1)[real], whole[real])
    else:
        assert_close(tail, whole)
        assert_close(outputs[-1], whole)


def test_recomputing_activations_changes_nothing_but_what_is_saved():
    results, saved = [], []
    for recompute in (False, True):
        model = make_model(norm=nn.BatchNorm, dropout=0.3, ff=2, checkpoint_activations=recompute)
        sizes = []
        with torch.autograd.graph.saved_tensors_hooks(
            lambda t, sizes=sizes: sizes.append(t.numel()) or t, lambda t: t
        ):
            loss = model(sequences(4, 12)).square().sum()
        results.append((torch.autograd.grad(loss, list(model.parameters())), model.state_dict()))
        saved.append(sum(sizes))
    assert_close(*results)
    assert saved[1] < saved[0]


def test_pooling_matches_torch():
    x = sequences(2, 8)
    assert_close(nn.AveragePool(3)(x)[0], F.avg_pool1d(x.mT, 3, ceil_mode=True).mT)


def test_the_model_applies_its_pre_processing():
    order = (2, 0, 3, 1)
    raw = make_model(schema=nn.Schema(channels=2, mean=SCHEMA.mean, std=SCHEMA.std, order=order))
    bare = make_model(schema=nn.Schema(channels=2))
    x = sequences(2, 4)
    assert_close(raw(x), bare((x[:, order, :] - x.new_tensor([1, -1])) / x.new_tensor([2, 0.5])))
    with pytest.raises(ValueError, match="permutes"):
        raw.scan(x)


def test_only_auto_options_are_filled_in():
    seen = []

    def layer(width, **options):
        seen.append(options)
        return torch.nn.Identity()

    nn.Stack(4, 2, partial(layer, l_max="auto", dropout=0.5), dropout=0.1, pool_stride=2, length=9)
    assert seen == [{"l_max": 9, "dropout": 0.5}, {"l_max": 5, "dropout": 0.5}]


def test_impossible_calls_name_the_cause():
    with pytest.raises(ValueError, match="pool_stride=1"):
        make_model(pool_stride=2).scan(sequences(1, 4))
    with pytest.raises(ValueError, match=r"\(batch, length, 2\), not \(1, 4\)"):
        make_model()(torch.zeros(1, 4))
    with pytest.raises(ValueError, match="encoder=linear"):
        nn.EmbeddingEncoder(SCHEMA, 4)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"transposed": True}, "transposed"), ({"channels": 2, "final_act": None}, "into 12")],
)
def test_a_layer_that_does_not_fit_the_stack_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        nn.Stack(6, 1, partial(nn.S4Block, d_state=4, **options))


def test_param_groups_asks_for_the_model_itself():
    with pytest.raises(TypeError, match="the model itself"):
        param_groups(nn.S4Block(4).parameters(), lr=0.01)
