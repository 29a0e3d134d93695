"""Each CUDA kernel against its definition in float64, at sizes on the edges of its tiles.

The same sources run under the host emulation and, where there is one, on a GPU.
"""

import importlib

import pytest
import torch
from torch.nn import functional as F

TOLERANCES = {torch.float32: 2e-5, torch.float64: 1e-11}


class Kernels:
    """A module's functions on float64 CPU inputs. Outputs start as NaN, to show any gap."""

    def __init__(self, name, device, dtype):
        self.module = importlib.import_module(f"s4kit.ops.{name}")
        self.device, self.dtype = device, dtype

    def random(self, *shape):
        return self.exact(torch.randn(shape, dtype=torch.float64))

    def exact(self, x):
        return x.to(self.dtype).double().requires_grad_()

    def put(self, x):
        return x.detach().to(self.device, self.dtype).contiguous()

    def blank(self, like):
        return torch.full(like.shape, torch.nan, device=self.device, dtype=self.dtype)

    def assert_close(self, actual, expected):
        for position, (ours, truth) in enumerate(zip(actual, expected, strict=True)):
            error = (ours.cpu() - truth).abs().max()
            assert error <= TOLERANCES[self.dtype] * truth.abs().max(), f"result {position}"


@pytest.fixture(params=TOLERANCES, ids=["float32", "float64"])
def precision(request):
    return request.param


@pytest.fixture(params=["host", pytest.param("gpu", marks=pytest.mark.gpu)])
def kernels(request, precision):
    torch.manual_seed(0)
    if request.param == "gpu":
        return Kernels("_cuda", "cuda", precision)
    pytest.importorskip("s4kit.ops._cuda_host", reason="build with S4KIT_TEST_MODULES=ON")
    return Kernels("_cuda_host", "cpu", precision)


def conv_truth(u, kernel, skip):
    length = u.shape[1]
    ahead = kernel[1].flip(-1) if len(kernel) == 2 else torch.zeros_like(kernel[0])
    spectrum = torch.fft.rfft(u.mT, 2 * length) * torch.fft.rfft(torch.cat([kernel[0], ahead], -1))
    return torch.fft.irfft(spectrum, 2 * length)[..., :length].mT + skip * u


def check_conv(kernels, batch, length, width, directions):
    inputs = (
        kernels.random(batch, length, width),
        kernels.random(directions, width, length),
        kernels.random(width),
    )
    truth, grad = conv_truth(*inputs), kernels.random(batch, length, width)
    y, *grads = map(kernels.blank, (truth, *inputs))
    kernels.module.long_conv(*map(kernels.put, inputs), y)
    kernels.module.long_conv_backward(*map(kernels.put, (*inputs, grad)), *grads)
    kernels.assert_close([y, *grads], [truth, *torch.autograd.grad(truth, inputs, grad)])


@pytest.mark.parametrize("directions", [1, 2])
@pytest.mark.parametrize(
    ("batch", "length", "width"),
    [
        (1, 1, 3), (3, 16, 300), (37, 17, 2), (2, 64, 33), (2, 100, 5), (3, 256, 17), (2, 257, 9),
        (5, 784, 6), (1, 2048, 3), (2, 1025, 5), (2, 2049, 1), (1, 4097, 33),
    ],
)  # fmt: skip
def test_convolution(kernels, batch, length, width, directions):
    check_conv(kernels, batch, length, width, directions)


def test_convolution_reaches_its_limit_and_refuses_more(kernels):
    limit = kernels.module.max_conv_length(torch.finfo(kernels.dtype).bits, 0)
    check_conv(kernels, 3, limit, 2, directions=2)
    with pytest.raises(ValueError, match="max_conv_length"):
        check_conv(kernels, 1, limit + 1, 1, directions=1)


def test_convolution_keeps_a_nan_to_its_own_signal(kernels):
    u, kernel, skip = (kernels.put(kernels.random(*s)) for s in [(4, 50, 6), (1, 6, 50), (6,)])
    u[1, 7, 2] = torch.nan
    y = torch.zeros_like(u)
    kernels.module.long_conv(u, kernel, skip, y)
    assert y.isnan().any(1).nonzero().tolist() == [[1, 2]]


@pytest.mark.parametrize(("terms", "nodes", "power"), [(1, 1, 1), (31, 300, 1), (333, 7, 2)])
@pytest.mark.parametrize(("z_rows", "w_rows"), [(1, 3), (3, 1)])
def test_cauchy_sum(kernels, terms, nodes, power, z_rows, w_rows):
    parts = [kernels.random(*s, 2) for s in [(3, terms), (z_rows, nodes), (w_rows, terms)]]
    v, z, w = map(torch.view_as_complex, parts)
    truth = torch.view_as_real((v[:, None] / (z[..., None] - w[:, None]) ** power).sum(-1))
    out = kernels.blank(truth)
    kernels.module.cauchy_sum(*map(kernels.put, parts), power, out)
    kernels.assert_close([out], [truth])


def continuous_system(kernels, channels, modes, tied, rank=0, width=3):
    """(dt, decay, frequency, B, C[, P]) as the kernel takes it, and with a dt for each mode."""
    dt = kernels.exact(0.001 + 0.1 * torch.rand(width, 1 if tied else modes).expand(-1, modes))
    rest = [
        kernels.exact(0.3 + torch.rand(width, modes)),
        kernels.exact(5 * torch.randn(width, modes)),
        kernels.random(width, modes, 2),
        kernels.random(channels, width, modes, 2),
    ]
    if rank:
        rest.append(kernels.exact(torch.randn(rank, width, modes, 2) / modes**0.5))
    return tuple(map(kernels.put, (dt[:, :1] if tied else dt, *rest))), (dt, *rest)


def dplr_truth(length, dt, decay, frequency, B, C, P):
    """C (I − ωĀ)⁻¹ B̄ for the dense system, conjugate modes included."""

    def paired(x):
        return torch.cat([x, x.conj()], -1)

    dt, poles = paired(dt), paired(torch.complex(-decay, frequency))
    B, C, P = (paired(torch.view_as_complex(x)) for x in (B, C, P))
    half = dt[..., None] / 2 * (poles.diag_embed() - torch.einsum("rhm,rhn->hmn", P, P.conj()))
    eye = torch.eye(half.shape[-1])
    nodes = torch.arange(length // 2 + 1, dtype=torch.float64).view(-1, 1, 1, 1)
    pencil = eye - half - torch.exp(-2j * torch.pi * nodes / length) * (eye + half)
    response = torch.linalg.solve(pencil, (dt * B)[None, ..., None])[..., 0]
    return torch.view_as_real(torch.einsum("chn,khn->chk", C, response))


@pytest.mark.parametrize(
    ("channels", "modes", "rank", "length", "tied"),
    [
        (1, 2, 1, 2, True), (1, 32, 1, 64, True), (2, 5, 1, 1025, False), (1, 37, 1, 7, False),
        (2, 3, 2, 300, True), (1, 33, 3, 20, True), (1, 4, 4, 131, False),
    ],
)  # fmt: skip
def test_dplr_spectrum(kernels, channels, modes, rank, length, tied):
    system, leaves = continuous_system(kernels, channels, modes, tied, rank)
    truth = dplr_truth(length, *leaves)
    grad = kernels.random(*truth.shape)
    spectrum, *grads = map(kernels.blank, (truth, *leaves))
    kernels.module.dplr_spectrum(system, length, spectrum)
    kernels.module.dplr_spectrum_backward(system, length, kernels.put(grad), tuple(grads))
    kernels.assert_close([spectrum, *grads], [truth, *torch.autograd.grad(truth, leaves, grad)])


def diag_truth(length, bilinear, dt, decay, frequency, B, C):
    z = dt * torch.complex(-decay, frequency)
    ratio, gain = ((2 + z) / (2 - z), 2 / (2 - z)) if bilinear else (z.exp(), z.expm1() / z)
    weight = torch.view_as_complex(C) * gain * dt * torch.view_as_complex(B)
    powers = ratio[..., None] ** torch.arange(length)
    return 2 * torch.einsum("chn,hnl->chl", weight, powers).real


@pytest.mark.parametrize("bilinear", [False, True])
@pytest.mark.parametrize(
    ("channels", "modes", "length", "tied"),
    [
        (1, 1, 2, True),
        (1, 32, 512, True),
        (2, 5, 513, False),
        (1, 70, 33, False),
        (2, 3, 3001, True),
    ],
)
def test_diag_kernel(kernels, channels, modes, length, tied, bilinear):
    system, leaves = continuous_system(kernels, channels, modes, tied)
    truth = diag_truth(length, bilinear, *leaves)
    grad = kernels.random(*truth.shape)
    kernel, *grads = map(kernels.blank, (truth, *leaves))
    kernels.module.diag_kernel(system, bilinear, kernel)
    kernels.module.diag_kernel_backward(system, bilinear, kernels.put(grad), tuple(grads))
    kernels.assert_close([kernel, *grads], [truth, *torch.autograd.grad(truth, leaves, grad)])


def discrete_system(kernels, batch, width, modes, rank, channels):
    """(state, system, skip), with every pole inside the unit circle."""
    system = torch.randn(width, 2 + 2 * rank + channels, 2 * modes)
    delta = torch.polar(0.9 * torch.rand(width, modes), 6 * torch.rand(width, modes)) - 1
    system[:, 0] = torch.cat([delta.real, delta.imag], -1)
    system[:, 2 : 2 + 2 * rank] *= 0.1 / modes**0.5
    state, skip = kernels.random(batch, width, 2 * modes), kernels.random(channels, width)
    return state, kernels.exact(system), skip


def recurrence_truth(u, state, system, skip, mask):
    rank = (system.shape[1] - 2 - len(skip)) // 2
    delta, b, p, q, c = system.split([1, 1, rank, rank, len(skip)], 1)
    ratio = 1 + torch.complex(*delta[:, 0].chunk(2, -1))
    outputs = []
    for u_t, live in zip(u.unbind(1), mask.T[..., None, None], strict=True):
        turned = ratio * torch.complex(*state.chunk(2, -1))
        moved = torch.cat([turned.real, turned.imag], -1) + b[:, 0] * u_t[..., None]
        moved = moved - (p * (q * state[:, :, None]).sum(-1, keepdim=True)).sum(2)
        state = torch.where(live, moved, state)
        outputs.append(live * (torch.einsum("hcn,bhn->bch", c, state) + skip * u_t[:, None]))
    return torch.stack(outputs, 1), state


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize(
    ("length", "modes", "rank", "channels"),
    [
        (1, 32, 1, 1), (32, 5, 0, 1), (70, 7, 1, 1), (33, 33, 0, 1), (9, 128, 1, 1), (5, 129, 1, 1),
        (35, 3, 0, 3), (34, 40, 2, 2), (4, 6, 3, 1), (3, 65, 4, 1),
    ],
)  # fmt: skip
def test_recurrence(kernels, length, modes, rank, channels, masked):
    batch, width = 3, 3
    u = kernels.random(batch, length, width)
    leaves = u, *discrete_system(kernels, batch, width, modes, rank, channels)
    mask = torch.rand(batch, length) < (0.6 if masked else 1)
    mask[0] = True
    truth = recurrence_truth(*leaves, mask)
    grad_outputs = [kernels.random(*x.shape) for x in truth]

    inputs = [*map(kernels.put, (u.masked_fill(~mask[..., None], torch.nan), *leaves[1:]))]
    given_mask = mask.to(kernels.device) if masked else None
    y, state, *grads = map(kernels.blank, (*truth, *leaves))
    kernels.module.recurrence(*inputs, y, state, given_mask)
    kernels.module.recurrence_backward(*inputs, *map(kernels.put, grad_outputs), *grads, given_mask)
    expected = [*truth, *torch.autograd.grad(truth, leaves, grad_outputs)]
    kernels.assert_close([y, state, *grads], expected)


@pytest.mark.parametrize(
    ("batch", "width", "channels", "outputs"), [(1, 1, 1, 1), (5, 35, 1, 7), (8, 6, 2, 6)]
)
@pytest.mark.parametrize("masked", [False, True])
def test_block_step(kernels, batch, width, channels, outputs, masked):
    live = torch.arange(batch) % 3 != (1 if masked else 3)
    u = kernels.random(batch, width)
    system = discrete_system(kernels, batch, width, 9, 1, channels)
    weight, bias = kernels.random(2 * outputs, channels * width), kernels.random(2 * outputs)
    y, state = recurrence_truth(u[:, None], *system, live[:, None])
    truth = F.glu(F.linear(F.gelu(y.flatten(1)), weight, bias)), state
    results = [*map(kernels.blank, truth)]
    mask = live.to(results[0].device) if masked else None
    kernels.module.block_step(*map(kernels.put, (u, *system, weight, bias)), *results, mask)
    kernels.assert_close(results, truth)
