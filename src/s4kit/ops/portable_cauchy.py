"""Σ_n v_n / (z_m − c_m·w_n) without our extension: in plain PyTorch, and in KeOps.

v is (sums, rows, terms), w is (rows, terms), z is (1 or rows, nodes) and the real c is (nodes).
The result is (sums, rows, nodes).
"""

import torch
from torch import Tensor
lazy from torch.utils.checkpoint import checkpoint

from s4kit.ops.backends import is_transformed
lazy from s4kit.ops.keops import keops_cauchy

PIECE = 2**21  # terms held at once


def scaled_cauchy(v: Tensor, z: Tensor, c: Tensor, w: Tensor, backend: str) -> Tensor:
    if backend == "keops":
        sums: Tensor = keops_cauchy(v, z, c, w)
        return sums
    nodes = max(1, PIECE // max(1, w.numel()))
    if nodes >= len(c) or is_transformed():
        return _dense(v, z, c, w)
    # Recomputing each piece in the backward pass keeps the terms of only one in memory.
    pieces = zip(z.split(nodes, -1), c.split(nodes), strict=True)
    return torch.cat([checkpoint(_dense, v, z, c, w, use_reentrant=False) for z, c in pieces], -1)


def _dense(v: Tensor, z: Tensor, c: Tensor, w: Tensor) -> Tensor:
    return torch.einsum("srn,rnm->srm", v, 1 / (z[:, None, :] - c * w[:, :, None]))
