"""S4: a state matrix that is diagonal plus low rank, A = Λ − P P* (Gu, Goel and Ré, 2022).

1. The bilinear rule gives Ā = (I − dt·A/2)⁻¹ (I + dt·A/2) and B̄ = (I − dt·A/2)⁻¹ dt·B. The
   recurrence x ← Āx + B̄u, y = Cx is then a convolution with K[l] = C Ā^l B̄.
2. Where ω^L = 1, the first L taps have the generating function
       K̂(ω) = Σ_l K[l]·ω^l = C̃ (I − ωĀ)⁻¹ B̄,   C̃ = C(I − Ā^L).
3. Woodbury's identity turns that inverse into inverses of the diagonal Λ alone.
4. Those are Cauchy sums over the modes. `ops/spectrum.py` has steps 3 and 4.
5. K̂ is the DFT of K, so an inverse FFT gives the taps.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from s4kit.limits import MAX_RANK, at_most
from s4kit.ops.backends import backend_for, fuses
from s4kit.ops.continuous import Continuous, from_pairs
from s4kit.ops.precision import at_least_single, back_to, precise
from s4kit.ops.readout import native_readout
from s4kit.ops.recurrence import recurrence, transition
from s4kit.ops.spectrum import dplr_spectrum
from s4kit.ssm.options import counting
from s4kit.ssm.system import StateSpace, SystemOptions, pack_rows

# Up to these lengths, running an impulse through the recurrence beats forming Ā^L.
IMPULSE_LENGTHS = {"cpu": float("inf"), "cuda": 4096}


def discretise(system: Continuous, P: Tensor) -> Tensor:
    """Step 1, as `recurrence` takes it: Ā = 2R − I and B̄ = R·dt·B, where R = (I − dt·A/2)⁻¹.

    With E = 1 / (1 − dt·Λ/2), Woodbury's identity gives R = E − p·q / 2, where
        p = E·dt·P    and    q = (I + P* p / 2)⁻¹ P* E.
    A product over all modes is twice the real part of that over the stored half.
    """
    dt, (Lambda, B, C), P = system.dt, system.as_complex(), from_pairs(P)
    E = 1 / (1 - dt * Lambda / 2)
    p = E * dt * P
    inner = (P.conj()[:, None] * p).real.sum(-1).permute(2, 0, 1)  # (width, rank, rank)
    inverse = torch.linalg.inv_ex(_identity_like(inner) + inner).inverse
    q = (inverse.permute(1, 2, 0)[..., None] * (P.conj() * E)).sum(1)
    B_bar = E * dt * B - (p * (q * dt * B).real.sum(-1, keepdim=True)).sum(0)
    return pack_rows(dt * Lambda * E, B_bar, p, q, C)


def truncate(system: Continuous, P: Tensor, length: int) -> Tensor:
    """Step 2: C̃ = C(I − Ā^length)."""
    return _with_dense_tail(system, P, length, torch.matmul)


def untruncate(system: Continuous, P: Tensor, length: int) -> Tensor:
    """Step 2 undone: C = C̃(I − Ā^length)⁻¹, from a `system.C` that holds C̃."""
    N = 2 * system.decay.shape[1]
    is_cheaper = 0 < length <= 2 * N**2  # N·length operations against N³·log(length)
    if is_cheaper and fuses(backend_for(P), len(P)):
        return native_readout(system, P, length)
    return _with_dense_tail(
        system, P, length, lambda C, M: torch.linalg.solve_ex(M, C, left=False)[0]
    )


def _with_dense_tail(
    system: Continuous, P: Tensor, length: int, combine: Callable[[Tensor, Tensor], Tensor]
) -> Tensor:
    """combine(C, I − Ā^length) in real coordinates. Length 0 stands for no truncation."""
    if not length:
        return system.C
    tail = torch.linalg.matrix_power(transition(discretise(system, P), len(system.C)), length)
    row = torch.cat([system.C[..., 0], -system.C[..., 1]], -1).transpose(0, 1)
    real, imag = combine(row, _identity_like(tail) - tail).transpose(0, 1).chunk(2, -1)
    return torch.stack([real, -imag], -1)


def cauchy_kernel(system: Continuous, P: Tensor, period: int, length: int) -> Tensor:
    """Steps 3 to 5: K[l] for l < length ≤ period, from a `system.C` that holds C(I − Ā^period)."""
    kernel: Tensor = torch.fft.irfft(dplr_spectrum(system, P, period), period)
    return kernel if length == period else kernel[..., :length]


def _identity_like(matrix: Tensor) -> Tensor:
    return torch.eye(matrix.shape[-1], dtype=matrix.dtype, device=matrix.device)


class DiagonalPlusLowRank(StateSpace):
    """The Cauchy form needs C̃ = C(I − Ā^L). Given `l_max`, the parameter `C` holds C̃ for that L.

    The buffer `l_kernel` stores L with the weights, or 0 if they hold C itself.
    """

    l_kernel: Tensor

    def __init__(self, options: SystemOptions, rank: int, l_max: int | None) -> None:
        super().__init__(options, at_most("rank", counting("rank", rank), MAX_RANK))
        self.l_max = l_max or 0
        self.register_buffer("l_kernel", torch.tensor(self.l_max))
        self._retruncate_in_place(0, self.l_max)

    def low_rank(self) -> Tensor:
        """P for every feature, (rank, width, modes, 2)."""
        return self._for_each_feature(at_least_single(self.P), dim=1)

    def poles(self) -> Tensor:
        Lambda, _, _ = self.continuous().apply(precise).as_complex()
        P = from_pairs(precise(self.low_rank())).transpose(0, 1)
        Lambda, P = (torch.cat([half, half.conj()], -1) for half in (Lambda, P))
        poles: Tensor = torch.linalg.eigvals(Lambda.diag_embed() - P.mT @ P.conj())
        return poles

    def reset_dt(self, dt: Tensor) -> None:
        self._retruncate_in_place(self.l_max, 0)
        super().reset_dt(dt)
        self._retruncate_in_place(0, self.l_max)

    def _kernel(self, length: int, rate: float) -> Tensor:
        if rate == 1 and length <= self.l_max:
            if self.D.is_cpu:
                self._require_room_for_kernel(self.l_max)
            return cauchy_kernel(self.continuous(), self.low_rank(), self.l_max, length)
        like = at_least_single(self.D)
        if length <= IMPULSE_LENGTHS.get(backend_for(like), 0):
            impulse = like.new_zeros(1, length, self.width)
            impulse[:, 0] = 1
            state = like.new_zeros(1, self.width, self.d_state)
            rows, no_skip = back_to(like, self._discrete(rate)), like.new_zeros(self.C.shape[:2])
            return recurrence(impulse, state, rows, no_skip)[0][0].permute(1, 2, 0).contiguous()
        system, P = self._untruncated(rate), self.low_rank()
        truncated = system._replace(C=truncate(system, precise(P), length))
        return cauchy_kernel(truncated.apply(lambda part: back_to(like, part)), P, length, length)

    def _discrete(self, rate: float) -> Tensor:
        return discretise(self._untruncated(rate), precise(self.low_rank()))

    def _untruncated(self, rate: float) -> Continuous:
        """The system with its true C, in float64."""
        system = self.continuous().apply(precise)
        C = untruncate(system, precise(self.low_rank()), self.l_max)
        return system._replace(dt=system.dt * rate, C=C)

    @torch.no_grad()
    def _retruncate_in_place(self, old: int, new: int) -> None:
        if old != new:
            system = self.continuous()._replace(C=self.C)  # band-limited modes keep their values
            system, P = system.apply(precise), precise(self.low_rank())
            system = system._replace(C=untruncate(system, P, old))
            self.C.copy_(back_to(self.C, truncate(system, P, new)))

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        super()._load_from_state_dict(state_dict, prefix, *args)
        stored = int(state_dict.get(prefix + "l_kernel", self.l_max))
        if stored != self.l_max:
            self.C.data = self.C.data.clone()  # with `assign=True`, it is the caller's tensor
            self._retruncate_in_place(stored, self.l_max)
            self.l_kernel = torch.full_like(self.l_kernel, self.l_max)
