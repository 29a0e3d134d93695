"""`forward`, `scan` and `step` are one function, and nothing that they keep goes stale."""

import copy
import gc
import weakref
from functools import partial

import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from torch.autograd import forward_ad
from torch.nn.utils.parametrize import register_parametrization
from torch.utils.checkpoint import checkpoint
from truth import assert_matches_slow, assert_near

from s4kit import S4Block, use_backend
from s4kit.ops.continuous import Continuous
from s4kit.ssm import dplr

both_modes = pytest.mark.parametrize("mode", ["dplr", "diag"])

VARIANTS = [
    {"l_max": 16},
    {},
    {"l_max": 40, "rank": 2, "channels": 2, "n_ssm": 2, "dt_tie": False},
    {"l_max": 16, "bandlimit": 0.3, "gate": 2, "gate_act": "glu", "bottleneck": 2},
    {"mode": "diag", "weight_norm": True, "bottleneck": 2},
    {"mode": "diag", "disc": "bilinear", "activation": "glu", "final_act": None},
]


def stepped(block, x, state=None, mask=None, rate=1.0):
    state, outputs = block.initial_state(len(x)) if state is None else state, []
    for t, x_t in enumerate(x.unbind(1)):
        y_t, state = block.step(x_t, state, None if mask is None else mask[:, t], rate)
        outputs.append(y_t)
    return torch.stack(outputs, 1), state


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(VARIANTS), st.integers(1, 150), st.sampled_from([1, 0.5, 3.0]), st.data())
@torch.no_grad()
def test_three_views_agree(main_backend, options, length, rate, data):
    block = S4Block(4, d_state=8, **options).to(main_backend.device)
    x, cut = torch.randn(3, length, 4).to(block.ssm.D), data.draw(st.integers(0, length))
    y = block(x, rate=rate)
    head, state = block.scan(x[:, :cut], rate=rate)
    tail, state = block.scan(x[:, cut:], state, rate=rate)
    steps, last = stepped(block, x, rate=rate)
    assert_near(torch.cat([head, tail], 1), y)
    assert_near(steps, y)
    assert_near(last, state)


@both_modes
@pytest.mark.parametrize("batch", [1, 5, 70])
@torch.no_grad()
def test_the_fused_step_on_every_build(native, mode, batch):
    block, x = S4Block(19, d_state=38, mode=mode), torch.randn(batch, 3, 19)
    with use_backend("slow"):
        expected = copy.deepcopy(block).double()(x.double())
    assert_near(stepped(block.to(native.device), x.to(native.device))[0], expected)


@pytest.mark.parametrize("length", [1, 2, 7, 64])
@pytest.mark.parametrize("options", [{}, {"rank": 3, "channels": 2, "dt_tie": False}], ids=str)
def test_untruncating_matches_the_dense_solve(native, length, options):
    ssm = S4Block(3, d_state=6, l_max=length, **options).ssm
    dt, decay, frequency, B, C = ssm.continuous()

    def run(P, C, *modes):
        return dplr.untruncate(Continuous(*modes, B.detach().to(C), C), P, length)

    assert_matches_slow(
        run, [ssm.low_rank(), C, dt, decay, frequency], torch.float64, native.device
    )


@pytest.mark.filterwarnings("ignore:`torch.jit.script`")
@pytest.mark.parametrize("view", ["forward", "step"])
@torch.no_grad()
def test_forward_mode_derivatives_are_not_dropped(view):
    block, (x, tangent) = S4Block(4, d_state=8, l_max=8).double(), torch.randn(2, 2, 5, 4).double()
    run = block if view == "forward" else lambda x: stepped(block, x)[0]
    with forward_ad.dual_level():
        slope = forward_ad.unpack_dual(run(forward_ad.make_dual(x, tangent))).tangent
    assert_near(slope, (run(x + 1e-6 * tangent) - run(x - 1e-6 * tangent)) / 2e-6, 1e-6)


@both_modes
@torch.no_grad()
def test_streaming_does_not_drift_far_past_l_max(main_backend, mode):
    block, x = S4Block(2, mode=mode, l_max=64, dt_min=1e-4), torch.randn(1, 20011, 2)
    with use_backend("slow"):
        expected = copy.deepcopy(block).double()(x.double())
    block, x = block.to(main_backend.device), x.to(main_backend.device)
    assert_near(block(x), expected)
    assert_near(block.scan(x)[0], expected)


@both_modes
def test_gradients_flow_through_a_carried_state(main_backend, mode):
    block = S4Block(3, d_state=6, mode=mode, l_max=90).to(main_backend.device, torch.float64)
    x = torch.randn(2, 80, 3).to(block.ssm.D).requires_grad_()
    _, state = block.scan(x[:, :70])
    _, state = stepped(block, x[:, 70:73], state)
    leaves = [x, *block.parameters()]
    carried = torch.autograd.grad(block.scan(x[:, 73:], state)[0].square().sum(), leaves)
    whole = torch.autograd.grad(block(x)[:, 73:].square().sum(), leaves)
    for pair in zip(carried, whole, strict=True):
        assert_near(*pair, 1e-9)


def hook(block):
    block.ssm.B.register_hook(lambda grad: 2 * grad)


BETWEEN_PASSES = {
    "nothing": lambda _: None,
    "hook": hook,
    "through data": lambda block: block.ssm.C.data.mul_(2),
    "rewrap": lambda block: setattr(block.ssm, "C", torch.nn.Parameter(block.ssm.C.detach())),
    "thaw": lambda block: block.requires_grad_(),
    "parametrize D": lambda block: register_parametrization(block.ssm, "D", torch.nn.Tanh()),
    "parametrize": lambda block: register_parametrization(block.ssm, "B", torch.nn.Tanh()),
}


@both_modes
@pytest.mark.parametrize("change", BETWEEN_PASSES)
@pytest.mark.parametrize("recomputed", [False, True])
def test_steps_with_gradients_follow_the_parameters(mode, change, recomputed):
    block = S4Block(3, d_state=6, mode=mode, l_max=9, lr={"dt": 0}).double()
    x = torch.randn(2, 4, 3).double()
    run = partial(checkpoint, stepped, use_reentrant=False) if recomputed else stepped
    for _ in range(2):
        leaves = [p for p in block.parameters() if p.requires_grad]
        results = torch.autograd.grad(run(block, x)[0].square().sum(), leaves)
        truths = torch.autograd.grad(block(x).square().sum(), leaves)
        for pair in zip(results, truths, strict=True):
            assert_near(*pair, 1e-9)
        BETWEEN_PASSES[change](block)


def test_steps_with_gradients_share_one_discrete_system_and_free_it(monkeypatch):
    block, calls, discretise = S4Block(4, l_max=8), [], dplr.discretise
    monkeypatch.setattr(dplr, "discretise", lambda *args: calls.append(1) or discretise(*args))
    stepped(block, torch.randn(2, 20, 4))[0].sum().backward()
    assert len(calls) == 2  # once more in the backward pass
    parameter = weakref.ref(block.ssm.C)
    del block
    gc.collect()
    assert parameter() is None


@pytest.mark.parametrize("options", [*VARIANTS, {"bidirectional": True, "bottleneck": 2}], ids=str)
def test_padding_never_changes_an_answer(main_backend, options):
    block = S4Block(4, d_state=8, **options).to(main_backend.device)
    spans = [(0, 75), (0, 9), (68, 75), (3, 70), (0, 0)]
    mask = torch.tensor([[a <= t < b for t in range(75)] for a, b in spans]).to(main_backend.device)
    x = torch.randn(5, 75, 4).to(mask.device).where(mask[..., None], torch.nan).requires_grad_()
    y = block(x, mask=mask)
    assert (y[~mask] == 0).all()
    for row, (a, b) in enumerate(spans[:-1]):
        assert_near(y[row, a:b], block(x[row : row + 1, a:b])[0])
    assert all(g.isfinite().all() for g in torch.autograd.grad(y.sum(), [x, *block.parameters()]))
    if options.get("bidirectional"):
        return
    start = torch.randn_like(block.initial_state(5))
    with torch.no_grad():
        for y, state in (block.scan(x, start, mask), stepped(block, x, start, mask)):
            assert torch.equal(state[-1], start[-1])
            for row, (a, b) in enumerate(spans[:-1]):
                alone, after = block.scan(x[row : row + 1, a:b], start[row : row + 1])
                assert_near(y[row, a:b], alone[0])
                assert_near(state[row], after[0])


@both_modes
@torch.no_grad()
def test_running_changes_neither_parameters_nor_the_given_state(main_backend, mode):
    block = S4Block(4, mode=mode, l_max=8).to(main_backend.device)
    x, state = torch.randn(2, 20, 4).to(block.ssm.D), torch.randn(2, 4, 64).to(block.ssm.D)
    watched = [x, state, *block.state_dict().values()]
    before = copy.deepcopy(watched)
    block(x), block.scan(x, state), block.step(x[:, 0], state), block.kernel(20).zero_()
    assert all(map(torch.equal, watched, before, strict=True))
    assert block.kernel(20).any()


@pytest.mark.parametrize("grad", [False, True])
def test_a_bidirectional_block_cannot_stream(grad):
    block, x = S4Block(4, bidirectional=True), torch.randn(1, 3, 4)
    for call in (lambda: block.scan(x), lambda: block.step(x[:, 0], torch.zeros(1, 4, 64))):
        with torch.set_grad_enabled(grad), pytest.raises(ValueError, match="bidirectional"):
            call()


def fused_update(block):
    for parameter in block.parameters():
        parameter.grad = torch.ones_like(parameter)
    torch.optim.AdamW(block.parameters(), lr=0.1, fused=True).step()


CHANGES = {
    "fused optimiser": fused_update,
    "load_state_dict": lambda block: block.load_state_dict(S4Block(4, l_max=9).state_dict()),
    "to": lambda block: block.double(),
    "in place": lambda block: block.ssm.C.detach().mul_(2),
    "through data": lambda block: block.ssm.C.data.mul_(2),
    "reset_dt": lambda block: block.ssm.reset_dt(torch.full_like(block.ssm.dt, 0.3)),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("context", [torch.no_grad, torch.inference_mode])
def test_cached_work_follows_the_parameters(main_backend, change, context):
    block, x = S4Block(4, l_max=8).to(main_backend.device), torch.randn(2, 8, 4)

    def run(block):
        with context():
            return torch.cat([block(x.to(block.ssm.D)), stepped(block, x.to(block.ssm.D))[0]])

    before = run(block)
    CHANGES[change](block)
    assert torch.equal(run(block), run(copy.deepcopy(block)))
    assert not torch.equal(run(block), before)


@torch.no_grad()
def test_a_scan_under_way_notices_an_edit_through_data():
    block, x = S4Block(4, l_max=8), torch.randn(2, 8, 4)
    _, state = block.scan(x)
    CHANGES["through data"](block)
    assert torch.equal(block.scan(x, state)[0], copy.deepcopy(block).scan(x, state)[0])


@torch.no_grad()
def test_a_parametrization_is_followed():
    block = S4Block(4, l_max=8)
    register_parametrization(block.ssm, "C", torch.nn.Identity())
    before = block.kernel(8)
    block.ssm.parametrizations.C.original.mul_(2)
    assert_near(block.kernel(8), 2 * before, 1e-6)


def test_a_frozen_block_trains_its_input_after_inference_mode(main_backend):
    block = S4Block(4, l_max=8).requires_grad_(False).to(main_backend.device)
    x = torch.randn(1, 8, 4, device=main_backend.device, requires_grad=True)
    with torch.inference_mode():
        block(x), block.scan(x)
    assert_near(*(torch.autograd.grad(y.sum(), x)[0] for y in (block(x), block.scan(x)[0])))


@torch.no_grad()
def test_the_kernel_is_computed_once_without_gradients(monkeypatch):
    block, lengths = S4Block(4, l_max=8), []
    compute = block.ssm._kernel
    monkeypatch.setattr(block.ssm, "_kernel", lambda n, rate: lengths.append(n) or compute(n, rate))
    for _ in range(3):
        block(torch.randn(2, 8, 4))
    assert lengths == [8]
