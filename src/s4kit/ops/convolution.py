"""The long convolution, channels-last."""

import torch
from torch import Tensor
from torch.nn import functional as F

from s4kit.ops import backends, extension, native


def long_conv(u: Tensor, kernel: Tensor, skip: Tensor) -> Tensor:
    """y[t] = skip·u[t] + Σ_l kernel[0, l]·u[t − l] + Σ_l kernel[1, l]·u[t + 1 + l].

    u and y are (batch, length, width), the kernel is (1 or 2, width, length) and skip is (width).
    """
    backend = backends.backend_for(u, kernel, skip)
    if u.ndim != 3 or kernel.shape not in [(n, u.shape[2], u.shape[1]) for n in (1, 2)]:
        raise ValueError(
            "long_conv takes u (batch, length, width) and a kernel (1 or 2, width, length), not "
            f"{tuple(u.shape)} and {tuple(kernel.shape)}"
        )
    if skip.shape != u.shape[2:]:
        raise ValueError(f"skip must have shape ({u.shape[2]},), not {tuple(skip.shape)}")
    if u.numel() == 0:
        return skip * u
    length = u.shape[1]
    if backend == "cpu" or (backend == "cuda" and length <= _longest(u.dtype, u.device)):
        return _native(u, kernel, skip)

    size = _transform_size(2 * length)
    taps = F.pad(kernel[0], (0, size - length))
    if len(kernel) == 2:  # in a cyclic convolution, the taps that look ahead come last
        taps = taps + F.pad(kernel[1].flip(-1), (size - length, 0))
    spectrum = torch.fft.rfft(u.mT, size) * torch.fft.rfft(taps)
    return torch.addcmul(torch.fft.irfft(spectrum, size)[..., :length].mT, skip, u).contiguous()


@backends.constant_when_compiled
def _longest(dtype: torch.dtype, device: torch.device) -> int:
    """A GPU's shared memory limits the fused kernel. Longer inputs go through cuFFT."""
    return int(extension.cuda_kernels().max_conv_length(8 * dtype.itemsize, device.index))


def _transform_size(least: int) -> int:
    """The first of 4, 5, 6 or 7 times a power of two that suffices: FFTs are fast at those."""
    block = 1
    while 7 * block < least:
        block *= 2
    return -(-least // block) * block


def _launch(u: Tensor, kernel: Tensor, skip: Tensor) -> Tensor:
    y = native.fresh(u)
    extension.kernels(u).long_conv(u, kernel, skip, y)
    return y


def _launch_backward(u: Tensor, kernel: Tensor, skip: Tensor, grad: Tensor) -> list[Tensor]:
    grads = [native.fresh(tensor) for tensor in (u, kernel, skip)]
    extension.kernels(u).long_conv_backward(u, kernel, skip, grad, *grads)
    return grads


_native = native.differentiable(
    "long_conv", _launch, lambda u, *_: native.fresh(u), _launch_backward, inputs=3
)
