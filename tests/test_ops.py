"""Each operation on each build of the kernels, against independent forms in float64."""

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy import signal
from torch.nn import functional as F
from truth import TOLERANCE, assert_matches_slow, assert_near, outputs_and_gradients

from s4kit.ops import cauchy, extension, long_conv, matmul, tiles, use_backend
from s4kit.ops.continuous import Continuous
from s4kit.ops.drop import dropout
from s4kit.ops.mixing import mix
from s4kit.ops.readout import native_readout
from s4kit.ops.recurrence import recurrence
from s4kit.ops.residual import add, normalise
from s4kit.ops.spectrum import dplr_spectrum
from s4kit.ops.vandermonde import diag_kernel
from s4kit.ssm.dplr import truncate

both_precisions = pytest.mark.parametrize("dtype", list(TOLERANCE), ids=["single", "double"])
shares_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
cpu_builds = pytest.mark.parametrize("native", [*extension.INSTRUCTION_SETS, "wide"], indirect=True)


def continuous_parts(width, modes, channels=1, rank=0, tied=True):
    dt = torch.empty(width, 1 if tied else modes).uniform_(-5, -1).exp()
    parts = [dt, 0.1 + torch.rand(width, modes), 10 * torch.rand(width, modes)]
    parts += [torch.randn(width, modes, 2), torch.randn(channels, width, modes, 2)]
    return parts + ([0.5 * torch.randn(rank, width, modes, 2)] if rank else [])


def recurrence_inputs(batch, length, width, modes, rank, channels):
    system = 0.1 * torch.randn(width, 2 + 2 * rank + channels, 2 * modes) / modes**0.5
    system[:, 0, :modes] -= 0.2
    u, state = torch.randn(batch, length, width), torch.randn(batch, width, 2 * modes)
    return u, state, system, torch.randn(channels, width)


def conv_inputs(batch, length, width, directions):
    u, kernel = torch.randn(batch, length, width), torch.randn(directions, width, length)
    return u, kernel, torch.randn(width)


def plain_cauchy(v, z, w):
    return (v[..., None, :] / (z[..., None] - w[..., None, :])).sum(-1)


@both_precisions
@pytest.mark.parametrize(
    "shapes",
    [[(5,), (1,), (5,)], [(2, 3, 7), (19,), (3, 7)], [(2, 1, 300), (4, 33), (300,)]],
    ids=["plain", "shared-nodes", "broadcast"],
)
def test_cauchy_is_the_plain_sum(backend, dtype, shapes):
    if backend.name == "keops" and dtype == torch.float64:
        pytest.skip("KeOps would compile the same formulas again")
    v, z, w = (torch.randn(shape, dtype=torch.cfloat) for shape in shapes)
    assert_matches_slow(cauchy, [v, z + 5, w], dtype, backend.device, truth=plain_cauchy)


def test_cauchy_resolves_lazy_views(native):
    v, z, w = torch.randn(3, 4, 18, dtype=torch.cfloat, device=native.device)
    views = v.conj()[:, ::2], torch._neg_view(z + 5), w.conj()[:, 1::2]
    assert_near(cauchy(*views), plain_cauchy(*views))


def test_cauchy_has_second_derivatives(main_backend):
    v, z, w = torch.randn(3, 2, 3, dtype=torch.cdouble, device=main_backend.device)
    assert torch.autograd.gradgradcheck(cauchy, [t.requires_grad_() for t in (v, z + 4, w)])


def test_cauchy_of_nothing_is_zero(main_backend):
    z = torch.randn(3, dtype=torch.cfloat, device=main_backend.device)
    assert torch.equal(cauchy(z[:0], z, z[:0]), torch.zeros_like(z))
    with pytest.raises(ValueError, match="cauchy takes"):
        cauchy(z[:2], z, z)


@both_precisions
@pytest.mark.parametrize(
    ("width", "modes", "channels", "rank", "length", "tied"),
    [(1, 1, 1, 1, 2, True), (3, 5, 2, 1, 70, True), (2, 9, 1, 2, 33, False), (2, 3, 1, 4, 8, True)],
)
def test_dplr_spectrum(native, dtype, width, modes, channels, rank, length, tied):
    def spectrum(*parts):
        return dplr_spectrum(Continuous(*parts[:5]), parts[5], length)

    parts = continuous_parts(width, modes, channels, rank, tied)
    assert_matches_slow(spectrum, parts, dtype, native.device)


@both_precisions
@pytest.mark.parametrize("bilinear", [False, True], ids=["zoh", "bilinear"])
@pytest.mark.parametrize(
    ("width", "modes", "channels", "length", "tied"),
    [(1, 1, 1, 2, True), (3, 5, 2, 70, False), (2, 9, 1, 1201, True)],
)
def test_diag_kernel(native, dtype, bilinear, width, modes, channels, length, tied):
    parts = continuous_parts(width, modes, channels, tied=tied)
    assert_matches_slow(
        lambda *parts: diag_kernel(Continuous(*parts), length, bilinear),
        parts,
        dtype,
        native.device,
    )


@pytest.mark.parametrize("directions", [1, 2])
def test_long_conv_matches_scipy(main_backend, directions):
    u, kernel, skip = conv_inputs(2, 37, 3, directions)
    ahead = kernel[1] if directions == 2 else torch.zeros_like(kernel[0])
    taps = torch.cat([ahead.flip(-1), kernel[0]], -1).T.double().numpy()
    expected = signal.fftconvolve(u.double().numpy(), taps[None], axes=1)[:, 37:74]
    y = long_conv(*(tensor.to(main_backend.device) for tensor in (u, kernel, skip)))
    assert_near(y, expected + np.asarray(skip * u))


@both_precisions
@shares_fixtures
@given(st.integers(1, 9), st.integers(1, 300), st.integers(1, 150), st.integers(1, 2))
@cpu_builds
def test_long_conv_at_any_size(native, dtype, batch, length, width, directions):
    assert_matches_slow(long_conv, conv_inputs(batch, length, width, directions), dtype, "cpu")


@cpu_builds
@pytest.mark.parametrize("length", [1024, 1025, 1537, 4099])
def test_long_conv_past_each_tile_size(native, length):
    assert_matches_slow(long_conv, conv_inputs(1, length, 70, 2), torch.float32, "cpu")


@both_precisions
@pytest.mark.parametrize("masked", [False, True], ids=["whole", "masked"])
@pytest.mark.parametrize(
    "sizes",
    [(3, 1, 5, 19, 1, 2), (2, 1, 17, 3, 0, 1), (2, 35, 19, 3, 2, 2), (1, 131, 2, 4, 0, 1)],
    ids=str,
)
def test_recurrence(native, dtype, masked, sizes):
    mask = torch.rand(sizes[:2]) < 0.7 if masked else None

    def run(u, *others):
        return recurrence(u, *others, mask.to(u.device) if masked else None)

    assert_matches_slow(run, recurrence_inputs(*sizes), dtype, native.device)


def plain_mix(y, weight, bias):
    return F.glu(F.linear(F.gelu(y), weight, bias))


def mix_inputs(rows, width, outputs):
    weight = torch.randn(2 * outputs, width) / width**0.5
    return 3 * torch.randn(2, rows, width), weight, torch.randn(2 * outputs)


@cpu_builds
@both_precisions
@pytest.mark.parametrize("onednn", [False, True], ids=["default", "onednn"])
@pytest.mark.parametrize("sizes", [(1, 1, 1), (25, 21, 35), (8, 32, 16)], ids=str)
def test_mix_in_several_tiles(native, dtype, onednn, sizes, monkeypatch):
    monkeypatch.setattr(matmul, "prefers_onednn", lambda: onednn)
    monkeypatch.setattr(tiles, "TILE", 0)
    monkeypatch.setattr(tiles, "MIN_TILE_ROWS", 7)
    assert_matches_slow(mix, mix_inputs(*sizes), dtype, "cpu", truth=plain_mix)


@cpu_builds
def test_activations_hold_over_the_whole_range(native):
    y = torch.cat([torch.linspace(-12, 12, 999), torch.tensor([-1e30, -200, 200, 1e30])])
    inputs = y[None, :, None], torch.tensor([[1.0], [-1.0]]), torch.tensor([0.0, 3.0])
    expected = plain_mix(*(tensor.double() for tensor in inputs))
    torch.testing.assert_close(mix(*inputs).double(), expected, rtol=1e-5, atol=1e-6)
    assert mix(torch.full((1, 1, 1), torch.nan), *inputs[1:]).isnan().all()


@pytest.mark.parametrize("tie", [False, True])
def test_mix_drops_twice_and_differentiates_the_same_mask(main_backend, tie, monkeypatch):
    monkeypatch.setattr(tiles, "TILE", 0)
    monkeypatch.setattr(tiles, "MIN_TILE_ROWS", 70)
    like = {"dtype": torch.float64, "device": main_backend.device}
    weight = torch.cat([torch.eye(200, **like), torch.zeros(200, 200, **like)])
    y = torch.ones(60, 5, 200, **like, requires_grad=True)
    out = mix(y, weight, weight.new_zeros(400), 0.25, tie)
    kept = out != 0
    assert kept.double().mean().item() == pytest.approx(0.75**2, abs=0.02)
    assert bool((kept == kept[:, :1]).all()) == tie
    expected = F.gelu(y / 0.75) / 0.75 / 2 * kept
    assert_near(out, expected, 1e-12)
    assert_near(*(torch.autograd.grad(result.sum(), y)[0] for result in (out, expected)), 1e-12)


@cpu_builds
def test_dropout_draws_independently(native):
    x = torch.ones(1000, 1, 203, requires_grad=True)
    out = dropout(x, 0.3)
    assert torch.equal(torch.autograd.grad(out.sum(), x)[0], out)
    assert out.mean().item() == pytest.approx(1, abs=0.005)
    noise, other = out.detach()[:, 0] - 1, dropout(x, 0.3).detach()[:, 0] - 1
    for a, b in [(noise[1:], noise[:-1]), (noise[:, 1:], noise[:, :-1]), (noise, other)]:
        assert abs((a * b).mean()) < 0.004  # four standard errors


def norm_inputs(rows, width):
    return 5 + torch.randn(2, rows, width), torch.randn(width), torch.randn(width)


@cpu_builds
@both_precisions
@pytest.mark.parametrize("sizes", [(1, 3), (70, 21), (200, 32)], ids=str)
def test_layer_and_rms_norm(native, dtype, sizes):
    def both(x, gain, bias):
        return normalise(x, gain, bias, 1e-3), normalise(x, gain, None, 1e-3)

    def by_definition(x, gain, bias):
        scaled = [v / (v.square().mean(2, True) + 1e-3).sqrt() for v in (x - x.mean(2, True), x)]
        return scaled[0] * gain + bias, scaled[1] * gain

    assert_matches_slow(both, norm_inputs(*sizes), dtype, "cpu", truth=by_definition)


@cpu_builds
def test_a_norm_that_overflows_says_so(native):
    x = torch.tensor([[[1e30, -1e30], [1.0, -1.0]]])
    out = normalise(x, torch.ones(2), torch.zeros(2), 0.0)[0]
    assert out[0].isnan().all()
    assert out[1].tolist() == [1, -1]


def test_a_large_residual_sum():
    inputs = torch.randn(2, 4, 1024, 130).unbind()
    with use_backend("cpu"):
        assert_matches_slow(add, inputs, torch.float32, "cpu", truth=torch.add)


@pytest.mark.parametrize("length", [1, 2, 7, 64])
def test_the_readout_undoes_a_dense_truncation(native, length):
    *modes, C, P = (part.double() for part in continuous_parts(3, 4, rank=2))
    truncated = Continuous(*modes, truncate(Continuous(*modes, C), P, length))
    there = truncated.apply(lambda part: part.to(native.device))
    assert_near(native_readout(there, P.to(native.device), length), C, 1e-10)


def operator_samples():
    dt, decay, frequency, _, C, P = continuous_parts(3, 4, rank=1)
    v, z, w = torch.randn(3, 2, 5, dtype=torch.cfloat)
    return {
        "cauchy_sum": (v, z + 5, w, 1),
        "dplr_spectrum": (*continuous_parts(3, 4, rank=1), 10),
        "first_tap_slope": (dt, decay, frequency, C[:1].clone(), P, 10),
        "diag_kernel": (*continuous_parts(3, 4), 10, False),
        "long_conv": conv_inputs(2, 9, 3, 2),
        "recurrence": (*recurrence_inputs(2, 5, 3, 4, 1, 1), torch.rand(2, 5) < 0.8),
        "mix": (*mix_inputs(3, 4, 5), torch.tensor(7), 0.9, 1, True),
        "dropout": (torch.randn(2, 3, 4), torch.tensor(7), 0.5),
        "normalise": (*norm_inputs(3, 5), 1e-5, True),
        "add": (torch.randn(2, 3, 4), torch.randn(2, 3, 4)),
    }


@pytest.mark.parametrize("name", list(operator_samples()))
def test_opcheck(name):
    args = operator_samples()[name]
    for arg in args:
        if isinstance(arg, torch.Tensor) and (arg.is_floating_point() or arg.is_complex()):
            arg.requires_grad_()
    torch.library.opcheck(getattr(torch.ops.s4kit, name).default, args)


@pytest.fixture
def three_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(before)


@pytest.mark.usefixtures("three_threads")
@pytest.mark.parametrize(
    ("function", "inputs"),
    [
        (long_conv, lambda: conv_inputs(13, 200, 9, 2)),
        (recurrence, lambda: recurrence_inputs(7, 60, 5, 8, 1, 1)),
        (mix, lambda: mix_inputs(3000, 70, 20)),
        (lambda *parts: normalise(*parts, 1e-5), lambda: norm_inputs(900, 20)),
        (lambda *p: diag_kernel(Continuous(*p), 500, False), lambda: continuous_parts(7, 16)),
        (
            lambda *p: dplr_spectrum(Continuous(*p[:5]), p[5], 500),
            lambda: continuous_parts(7, 16, rank=1),
        ),
    ],
    ids=["conv", "recurrence", "mix", "norm", "diag", "dplr"],
)
def test_threads_are_right_and_repeat_exactly(function, inputs):
    inputs = inputs()
    with use_backend("cpu"):
        assert_matches_slow(function, inputs, torch.float32, "cpu")
        runs = [outputs_and_gradients(function, inputs, torch.float32, "cpu") for _ in range(3)]
    assert all(torch.equal(*pair) for run in runs[1:] for pair in zip(runs[0], run, strict=True))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda kernel: kernel[:, :2], "has shape"),
        (lambda kernel: kernel.double(), "wrong dtype"),
        (lambda kernel: kernel.mT.contiguous().mT, "not contiguous"),
        (lambda kernel: kernel[0, 0, 0], "too few dimensions"),
    ],
)
def test_kernels_check_their_arguments(spoil, message):
    u, kernel, skip = conv_inputs(2, 9, 3, 1)
    with pytest.raises(ValueError, match=message):
        extension.cpu_kernels().long_conv(u, spoil(kernel), skip, torch.empty_like(u))


@pytest.mark.usefixtures("three_threads")
def test_tiles_cover_every_row_once_and_pass_errors_on():
    shares = tiles.share_tiles(lambda own: (own, torch.get_num_threads()), 10_001, 100)
    assert [row for own, _ in shares for tile in own for row in range(10_001)[tile]] == [
        *range(10_001)
    ]
    assert [threads for _, threads in shares] == [1, 1, 1]
    with pytest.raises(ZeroDivisionError):
        tiles.share_tiles(lambda own: 1 / own[0].start, 10_001, 100)
    assert torch.get_num_threads() == 3


def test_a_missing_second_derivative_is_an_error():
    u, kernel, skip = (tensor.requires_grad_() for tensor in conv_inputs(1, 4, 2, 1))
    with use_backend("cpu"):
        (grad,) = torch.autograd.grad(
            long_conv(u, kernel, skip).square().sum(), u, create_graph=True
        )
        with pytest.raises(RuntimeError, match="no second derivative"):
            grad.sum().backward()
