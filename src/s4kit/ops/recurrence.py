"""The discrete system, run over time from a state.

A state is real, (batch, width, N): the real parts of N/2 modes, then their imaginary parts.
A system is (width, rows, N), with rows δ, b, p_1…p_rank, q_1…q_rank, c_1…c_channels:

    x ← x + δx + b·u − Σ_r p_r (q_r · x),    y_c = c_c · x + skip_c·u

δx is a complex product, mode by mode, and the rest is real. A step costs O(N).
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from s4kit.limits import require_memory
from s4kit.ops import backends, extension, native
from s4kit.ops.precision import back_to, no_autocast, precise

CHUNK = 64


def recurrence(
    u: Tensor, state: Tensor, system: Tensor, skip: Tensor, mask: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Outputs (batch, length, channels, width) for u (batch, length, width), and the last state.

    skip is (channels, width). Where the mask (batch, length) is False, the state stays and y is 0.
    """
    backend = backends.backend_for(u, state, system, skip, mask)
    if u.numel() == 0:
        return skip * u[:, :, None], state
    if backends.fuses(backend, _rank(system, len(skip))):
        return _native(u, state, system, skip, mask)
    with no_autocast(u.device):
        if mask is not None:
            u = u.where(mask[..., None], 0)
        run = _step_by_step if u.shape[1] <= CHUNK else _chunk_by_chunk
        y, state = run(u, state, system, len(skip), mask)
        y = y + skip * u[:, :, None]
        return y if mask is None else y.where(mask[..., None, None], 0), state


def split_rows(system: Tensor, channels: int) -> tuple[Tensor, ...]:
    """δ, b, p, q and c, each (width, its rows, N)."""
    rank = _rank(system, channels)
    return tuple(system.split([1, 1, rank, rank, channels], 1))


def _rank(system: Tensor, channels: int) -> int:
    return (system.shape[1] - 2 - channels) // 2


def transition(system: Tensor, channels: int) -> Tensor:
    """Ā as a dense real matrix, (width, N, N)."""
    if system.is_cpu and not torch.compiler.is_compiling():
        size = 3 * len(system) * system.shape[-1] ** 2 * system.element_size()
        require_memory(size, "the dense state matrices", "Lower d_state, or use mode 'diag'.")
    delta, _, p, q, _ = split_rows(system, channels)
    identity = torch.eye(system.shape[-1], dtype=system.dtype, device=system.device)
    return identity + _times(delta, identity).mT - p.mT @ q


def _times(a: Tensor, b: Tensor) -> Tensor:
    (a_re, a_im), (b_re, b_im) = a.chunk(2, -1), b.chunk(2, -1)
    return torch.cat([a_re * b_re - a_im * b_im, a_re * b_im + a_im * b_re], -1)


def _step_by_step(
    u: Tensor, state: Tensor, system: Tensor, channels: int, mask: Tensor | None
) -> tuple[Tensor, Tensor]:
    delta, b, p, q, c = split_rows(system, channels)
    x, outputs = state.transpose(0, 1), []  # (width, batch, N)
    for t, u_t in enumerate(u.permute(1, 2, 0)):
        moved = x + (_times(delta, x) + b * u_t[..., None] - x @ q.mT @ p)
        x = moved if mask is None else moved.where(mask[:, t, None], x)
        outputs.append(x @ c.mT)
    return torch.stack(outputs).permute(2, 0, 3, 1), x.transpose(0, 1).contiguous()


def _chunk_by_chunk(
    u: Tensor, state: Tensor, system: Tensor, channels: int, mask: Tensor | None
) -> tuple[Tensor, Tensor]:
    """Each row's real steps are packed into a first, partial chunk and then whole chunks."""
    batch, length, width = u.shape
    real = torch.ones_like(u[..., 0], dtype=torch.bool) if mask is None else mask
    end = CHUNK + length // CHUNK * CHUNK  # padding goes to this slot, which nothing reads
    slot = (real.cumsum(1) - 1 + CHUNK - real.sum(1, keepdim=True) % CHUNK).where(real, end)
    real = real.new_zeros(batch, end + 1).scatter(1, slot, real)
    u = u.new_zeros(batch, end + 1, width).scatter(1, slot[..., None].expand_as(u), u)

    first = 0 if mask is not None else CHUNK - max(1, length % CHUNK)
    head, state = _step_by_step(u[:, first:CHUNK], state, system, channels, real[:, first:CHUNK])

    carry, enter, leave, within = (
        back_to(u, matrix) for matrix in _chunk_matrices(precise(system), channels)
    )
    chunks = u[:, CHUNK:end].permute(2, 0, 1).reshape(width, -1, CHUNK)  # (width, batch·chunk, t)
    pushes = (chunks @ enter).unflatten(1, (batch, -1)).unbind(2)
    x, starts = state.transpose(0, 1), []
    for push, is_real in zip(pushes, real[:, CHUNK:end:CHUNK].unbind(1), strict=True):
        starts.append(x)
        x = (x + torch.baddbmm(push, x, carry)).where(is_real[:, None], x)
    body = torch.stack(starts, 2).flatten(1, 2) @ leave + chunks @ within
    body = body.reshape(width, batch, -1, channels).permute(1, 2, 3, 0)

    y = F.pad(torch.cat([head, body], 1), (0, 0, 0, 0, first, 1))
    slot = slot[..., None, None].expand(-1, -1, channels, width)
    return y.gather(1, slot), x.transpose(0, 1).contiguous()


def _chunk_matrices(system: Tensor, channels: int) -> tuple[Tensor, ...]:
    """A chunk's maps of row vectors: state to its change, inputs to state, and both to y."""
    _, b, _, _, c = split_rows(system, channels)
    power = transition(system, channels)
    reach, readout = b, c @ power  # the rows Ā^t b and c Ā^(t+1), doubled up to t < CHUNK
    while reach.shape[1] < CHUNK:
        reach = torch.cat([reach, reach @ power.mT], 1)
        readout = torch.cat([readout, readout @ power], 1)
        power = power @ power
    kernel = F.pad(reach @ c.mT, (0, 0, CHUNK - 1, 0))
    toeplitz = kernel.unfold(1, CHUNK, 1).flip(1).mT.flatten(2)  # [s, t] = kernel[t − s]
    identity = torch.eye(power.shape[-1], dtype=power.dtype, device=power.device)
    return power.mT - identity, reach.flip(1), readout.mT, toeplitz


def _allocate(u: Tensor, state: Tensor, _: Tensor, skip: Tensor, *__: Any) -> tuple[Tensor, Tensor]:
    return native.fresh(u, (*u.shape[:2], *skip.shape)), native.fresh(state)


def _launch(
    u: Tensor, state: Tensor, system: Tensor, skip: Tensor, mask: Tensor | None
) -> tuple[Tensor, Tensor]:
    outputs = _allocate(u, state, system, skip)
    extension.kernels(u).recurrence(u, state, system, skip, *outputs, mask)
    return outputs


def _launch_backward(
    u: Tensor,
    state: Tensor,
    system: Tensor,
    skip: Tensor,
    mask: Tensor | None,
    grad_y: Tensor,
    grad_state: Tensor,
) -> list[Tensor]:
    inputs = u, state, system, skip
    grads = [native.fresh(tensor) for tensor in inputs]
    extension.kernels(u).recurrence_backward(*inputs, grad_y, grad_state, *grads, mask)
    return grads


_native = native.differentiable("recurrence", _launch, _allocate, _launch_backward, inputs=4)
