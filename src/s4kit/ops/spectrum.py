"""The S4 kernel's spectrum: Cauchy sums and Woodbury's identity (Gu, Goel and Ré, 2022)."""

import math
from typing import Any

import torch
from torch import Tensor

from s4kit.ops import backends, extension, native
from s4kit.ops.continuous import Continuous, from_pairs, native_gradients
from s4kit.ops.portable_cauchy import scaled_cauchy
from s4kit.ops.precision import back_to, no_autocast


def dplr_spectrum(system: Continuous, P: Tensor, length: int) -> Tensor:
    """The `rfft` of K[l] = C Ā^l B̄ for l < length, as (channels, width, length // 2 + 1).

    Ā and B̄ are the bilinear forms of A = Λ − P P* and B, and `system.C` holds C(I − Ā^length).
    P is (rank, width, modes, 2).
    """
    backend = backends.backend_for(P, *system)
    if backends.fuses(backend, len(P)):
        return _native(*system, P, length)
    with no_autocast(P.device):
        return _portable(system, from_pairs(P), length, backend)


def _portable(system: Continuous, P: Tensor, length: int, backend: str) -> Tensor:
    # At ω = e^(−iθ), the truncated generating function is
    #     K̂ = 2 / (1 + ω) · C̃ (z − dt·A)⁻¹ dt·B,   z = 2 (1 − ω) / (1 + ω) = i·s / c,
    # with s = 2 sin(θ/2) and c = cos(θ/2). z is infinite at θ = π, so multiply through by c:
    #     K̂ = e^(iθ/2) · C̃ (i·s − c·dt·A)⁻¹ dt·B
    dt, (Lambda, B, C) = system.dt, system.as_complex()
    half = torch.arange(length // 2 + 1, dtype=torch.float64, device="cpu") * (math.pi / length)
    s, c = back_to(dt, 2 * half.sin()), back_to(dt, half.cos())

    # With Λ in place of A, each product is a Cauchy sum over the modes and their conjugates:
    #     G_ij = Σ_n dt·l_i·r_j / (i·s − c·dt·Λ),   l = (C̃, P*),   r = (B, P)
    v = dt * torch.cat([C, P.conj()])[:, None] * torch.cat([B[None], P])  # (i, j, width, modes)
    v, w = (torch.cat([part, part.conj()], -1) for part in (v, dt * Lambda))
    G: Tensor = scaled_cauchy(v.flatten(0, 1), 1j * s[None], c, w, backend).unflatten(
        0, v.shape[:2]
    )

    # Woodbury's identity adds each rank back in turn: G_ij −= G_ip·c·G_pj / (1 + c·G_pp).
    for _ in range(len(P)):
        G = G[:-1, :-1] - G[:-1, -1:] * (c / (1 + c * G[-1, -1])) * G[-1:, :-1]
    return torch.complex(c, s / 2) * G[:, 0]


def _allocate(*args: Any) -> Tensor:
    *_, C, _, length = args
    return torch.empty(*C.shape[:2], length // 2 + 1, dtype=C.dtype.to_complex(), device=C.device)


def _launch(
    dt: Tensor, decay: Tensor, frequency: Tensor, B: Tensor, C: Tensor, P: Tensor, length: int
) -> Tensor:
    spectrum = _allocate(C, P, length)
    extension.kernels(C).dplr_spectrum((dt, decay, frequency, B, C, P), length, spectrum)
    return spectrum


def spectrum_gradients(
    dt: Tensor,
    decay: Tensor,
    frequency: Tensor,
    B: Tensor,
    C: Tensor,
    P: Tensor,
    length: int,
    grad: Tensor,
) -> list[Tensor]:
    launch = extension.kernels(C).dplr_spectrum_backward
    return native_gradients(launch, (dt, decay, frequency, B, C, P), length, grad)


_native = native.differentiable("dplr_spectrum", _launch, _allocate, spectrum_gradients, inputs=6)
