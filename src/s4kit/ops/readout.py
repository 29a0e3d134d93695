"""The true C behind C̃ = C(I − Ā^L), from the spectrum's own kernels and with no dense matrix.

The first tap of the kernel, K[0] = C B̄, is the mean of its spectrum, which takes C̃. It is linear
in B, so its gradient with respect to B is the row C (I − dt·A/2)⁻¹ dt.
"""

import torch
from torch import Tensor

from s4kit.ops import native
from s4kit.ops.continuous import Continuous, from_pairs
from s4kit.ops.spectrum import spectrum_gradients


def native_readout(system: Continuous, P: Tensor, length: int) -> Tensor:
    """C, like `system.C`, which holds C(I − Ā^length). It costs O(N·length) a feature."""
    dt, decay, frequency, _, C = system
    slopes = torch.stack([_slope(dt, decay, frequency, each, P, length) for each in C.split(1)])
    row, P = from_pairs(slopes).conj() / 2, from_pairs(P)  # each mode has its conjugate too
    along_P = 2 * (row[:, None] * P).real.sum(-1, keepdim=True)
    times_A = row * torch.complex(-decay, frequency) - (along_P * P.conj()).sum(1)
    return torch.view_as_real(row / dt - times_A / 2)


def _first_tap_weights(C: Tensor, length: int) -> Tensor:
    """The gradient of K[0] with respect to the half of the spectrum that is stored."""
    weights = C.new_full((*C.shape[:2], length // 2 + 1), 2 / length, dtype=C.dtype.to_complex())
    weights[..., :: (length + 1) // 2] = 1 / length  # the real nodes have no mirror image
    return weights


def _launch(
    dt: Tensor, decay: Tensor, frequency: Tensor, C: Tensor, P: Tensor, length: int
) -> Tensor:
    any_B, weights = torch.zeros_like(C[0]), _first_tap_weights(C, length)
    return spectrum_gradients(dt, decay, frequency, any_B, C, P, length, weights)[3]


def _launch_backward(
    dt: Tensor, decay: Tensor, frequency: Tensor, C: Tensor, P: Tensor, length: int, grad: Tensor
) -> list[Tensor]:
    # The slope's product with `grad` is K[0] of the system that has `grad` for its B.
    weights = _first_tap_weights(C, length)
    grads = spectrum_gradients(dt, decay, frequency, grad, C, P, length, weights)
    return grads[:3] + grads[4:]


_slope = native.differentiable(
    "first_tap_slope", _launch, lambda *args: native.fresh(args[3][0]), _launch_backward, inputs=5
)
