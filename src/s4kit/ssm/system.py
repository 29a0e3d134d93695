"""What the two systems share: their parameters, and the three ways to run them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import torch
from torch import Tensor, nn

from s4kit.limits import MAX_STATE, at_most, require_memory
from s4kit.ops.backends import backend_for, fuses
from s4kit.ops.continuous import Continuous
from s4kit.ops.convolution import long_conv
from s4kit.ops.precision import at_least_single, back_to
from s4kit.ops.recurrence import recurrence
from s4kit.ssm.cache import DerivedCache
from s4kit.ssm.initialisation import initial_modes
from s4kit.ssm.options import choose, counting, flag, positive
from s4kit.ssm.sharing import reusable
from s4kit.ssm.transforms import FLOOR, Transform

type PerPart = float | Mapping[str, float | None] | None

# The part that each parameter belongs to, for `lr` and `wd`.
PARTS = {"raw_dt": "dt", "raw_decay": "A", "raw_frequency": "A", "P": "A", "B": "B", "C": "C"}


@dataclass(frozen=True, kw_only=True)
class SystemOptions:
    """See `S4Block`."""

    width: int
    d_state: int
    channels: int
    bidirectional: bool
    init: str | Sequence[str]
    n_ssm: int | None
    dt_min: float
    dt_max: float
    dt_tie: bool
    dt_transform: str
    real_transform: str
    imag_transform: str
    bandlimit: float | None
    deterministic: bool
    lr: PerPart
    wd: PerPart


class StateSpace(nn.Module, ABC):
    """One linear system for each feature: x' = Ax + Bu, y = Cx + Du.

    Parameters are real. A last axis of 2 holds the two parts of a complex number, and each complex
    mode stands for itself and its conjugate. Feature h uses the (A, B) of system h mod n_ssm.
    """

    def __init__(self, options: SystemOptions, rank: int) -> None:
        super().__init__()
        self.width, self.channels, self.rank = options.width, options.channels, rank
        self.d_state = at_most("d_state", counting("d_state", options.d_state), MAX_STATE)
        if self.d_state % 2:
            raise ValueError(f"d_state must be even, as modes come in pairs, not {self.d_state}")
        self.n_ssm = self.width if options.n_ssm is None else counting("n_ssm", options.n_ssm)
        if self.width % self.n_ssm:
            raise ValueError(f"n_ssm={self.n_ssm} must divide the layer's width, {self.width}")
        self.directions = 2 if flag("bidirectional", options.bidirectional) else 1
        self.bandlimit = options.bandlimit
        if self.bandlimit is not None:
            positive("bandlimit", self.bandlimit)
        self.dt_map = Transform("dt_transform", options.dt_transform)
        self.decay_map = Transform("real_transform", options.real_transform)
        self.frequency_map = Transform("imag_transform", options.imag_transform)
        self._cache = DerivedCache()

        start = initial_modes(options.init, self.d_state, rank, self.n_ssm)
        C = start.first.repeat(self.directions * self.channels, self.width // self.n_ssm, 1)
        self.raw_dt = _parameter(self.dt_map.inverse(self._initial_dt(options)))
        self.raw_decay = _parameter(self.decay_map.inverse((-start.Lambda.real).clamp(min=FLOOR)))
        self.raw_frequency = _parameter(self.frequency_map.inverse(start.Lambda.imag.clamp(FLOOR)))
        self.B = _parameter(start.B)
        self.C = _parameter(C if flag("deterministic", options.deterministic) else C.normal_())
        self.D = nn.Parameter(torch.randn(self.channels, self.width))
        if rank:
            self.P = _parameter(start.P.transpose(0, 1))

        self.lr = _per_part("lr", options.lr, ("dt", "A", "B", "C"))
        self.wd = _per_part("wd", options.wd, ("dt", "A", "B"))
        for name, parameter in self.named_parameters():
            parameter.requires_grad_(self.lr.get(PARTS.get(name, "")) != 0)

    def _initial_dt(self, options: SystemOptions) -> Tensor:
        low, high = positive("dt_min", options.dt_min), positive("dt_max", options.dt_max)
        if low > high:
            raise ValueError(f"dt_min={low} must not exceed dt_max={high}")
        shape = self.width, 1 if flag("dt_tie", options.dt_tie) else self.d_state // 2
        place = torch.rand(shape, dtype=torch.float64, device="cpu")
        if options.deterministic:
            place[:] = torch.linspace(0, 1, self.width, device="cpu")[:, None]
        return low * torch.exp(place * math.log(high / low))

    @property
    def dt(self) -> Tensor:
        """The step sizes, (width, 1 or modes)."""
        return self.dt_map(at_least_single(self.raw_dt))

    @torch.no_grad()
    def reset_dt(self, dt: Tensor) -> None:
        """Set the step sizes, leaving A, B and C as they are."""
        self.raw_dt.copy_(self.dt_map.inverse(dt))

    def continuous(self, rate: float = 1.0) -> Continuous:
        """Every feature's system, in float32 or better."""
        dt, C = self.dt, at_least_single(self.C)
        decay = self._for_each_feature(self.decay_map(at_least_single(self.raw_decay)))
        frequency = self._for_each_feature(self.frequency_map(at_least_single(self.raw_frequency)))
        if self.bandlimit is not None:  # as a share of the Nyquist frequency at rate 1
            C = C * (dt * frequency.abs() < math.pi * self.bandlimit)[..., None]
        B = self._for_each_feature(at_least_single(self.B))
        return Continuous(dt if rate == 1 else dt * rate, decay, frequency, B, C)

    def _for_each_feature(self, shared: Tensor, dim: int = 0) -> Tensor:
        if self.n_ssm == self.width:
            return shared
        return shared.repeat(
            [self.width // self.n_ssm if d == dim else 1 for d in range(shared.ndim)]
        )

    @abstractmethod
    def poles(self) -> Tensor:
        """The eigenvalues of A, complex (width, d_state)."""

    @abstractmethod
    def _kernel(self, length: int, rate: float) -> Tensor:
        """C Ā^l B̄ for l < length, as (directions·channels, width, length)."""

    @abstractmethod
    def _discrete(self, rate: float) -> Tensor:
        """The rows that `recurrence` takes, in float64."""

    def _sources(self) -> Collection[Tensor]:
        if self._modules:  # a parametrization holds some of them
            return list(self.parameters())
        return cast("Collection[Tensor]", self._parameters.values())

    def kernel(self, length: int, rate: float = 1.0) -> Tensor:
        if not self.D.is_cpu:  # cheaper to compute again than to verify
            return self._kernel(length, rate)
        self._require_room_for_kernel(length)
        self._cache.verify()
        return self._cache.get((length, rate), self._sources(), lambda: self._kernel(length, rate))

    def _require_room_for_kernel(self, length: int) -> None:
        if not torch.compiler.is_compiling():  # the kernel, and its spectrum or its product
            size = 2 * 4 * self.directions * self.channels * self.width * length
            require_memory(size, "the kernel", "Use scan on shorter chunks, and a shorter l_max.")

    def discrete(self, rate: float = 1.0) -> Tensor:
        return self._cache.get(rate, self._sources(), lambda: self._rounded_discrete(rate))

    def _rounded_discrete(self, rate: float) -> Tensor:
        return back_to(at_least_single(self.D), self._discrete(positive("rate", rate)))

    def _discrete_for_step(self, rate: float) -> Tensor:
        """`discrete`, shared by the steps that need gradients, as it costs many times a step."""
        if torch.compiler.is_compiling() or not (torch.is_grad_enabled() and self.D.is_cpu):
            return self.discrete(rate)  # a GPU's cache cannot be verified
        replaced = PARTS.keys() - self._parameters.keys()  # by a parametrization, or by pruning
        is_plain = not self._modules and replaced == (set() if self.rank else {"P"})
        if not (is_plain and fuses(backend_for(self.D), self.rank)):  # slow has second derivatives
            return self.discrete(rate)
        self._cache.verify()
        sources = self._sources()
        key = rate, tuple((id(source), source.requires_grad) for source in sources)
        with torch.no_grad():
            return self._cache.get(
                key, sources, lambda: reusable(self, lambda twin: twin._rounded_discrete(rate))
            )

    def initial_state(self, batch: int) -> Tensor:
        self.require_causal()
        self._cache.verify()
        return at_least_single(self.D).new_zeros(batch, self.width, self.d_state)

    def require_causal(self) -> None:
        if self.directions == 2:
            raise ValueError(
                "a bidirectional block sees the future, so it has no state to scan or step; "
                "call it on whole sequences, or build it with bidirectional=False"
            )

    def forward(self, u: Tensor, kernel: Tensor) -> Tensor:
        """Convolve (batch, length, width) into (batch, length, channels·width)."""
        u, skip = u.to(kernel.dtype), at_least_single(self.D)
        if self.channels == 1:
            return long_conv(u, kernel, skip.view(-1))
        kernels = kernel.unflatten(0, (self.directions, self.channels)).unbind(1)
        return torch.cat([long_conv(u, *pair) for pair in zip(kernels, skip, strict=True)], -1)

    def scan(
        self, u: Tensor, state: Tensor | None, mask: Tensor | None, rate: float
    ) -> tuple[Tensor, Tensor]:
        """What `forward` gives, by recurrence from a state."""
        self.require_causal()
        if state is None:
            state = self.initial_state(len(u))
        elif not isinstance(state, Tensor) or state.shape != (len(u), self.width, self.d_state):
            given = tuple(state.shape) if isinstance(state, Tensor) else type(state).__name__
            raise ValueError(
                f"the state must be a tensor of shape {(len(u), self.width, self.d_state)}, not "
                f"{given}; get one from initial_state(batch) or scan"
            )
        elif u.shape[1] > 1 and u.is_cpu:
            self._cache.verify()
        skip = at_least_single(self.D)
        system = self._discrete_for_step(rate) if u.shape[1] == 1 else self.discrete(rate)
        y, state = recurrence(u.to(skip.dtype), state.to(skip.dtype), system, skip, mask)
        return y.flatten(2), state

    def _load_from_state_dict(self, *args: Any, **kwargs: Any) -> None:
        super()._load_from_state_dict(*args, **kwargs)
        self._cache.clear()

    def extra_repr(self) -> str:
        return f"width={self.width}, d_state={self.d_state}, n_ssm={self.n_ssm}"


def pack_rows(delta: Tensor, b: Tensor, p: Tensor, q: Tensor, c: Tensor) -> Tensor:
    """Complex (rows, width, modes) parts as real rows, in which 2 Re(c·x) is a dot product."""
    rows = torch.cat([delta[None], b[None], p, 2 * q.conj(), 2 * c.conj()]).transpose(0, 1)
    return torch.cat([rows.real, rows.imag], -1)


def _parameter(value: Tensor) -> nn.Parameter:
    real = torch.view_as_real(value.resolve_conj()) if value.is_complex() else value
    return nn.Parameter(torch.empty(real.shape).copy_(real))  # on the default device and dtype


def _per_part(option: str, value: PerPart, covered: Sequence[str]) -> dict[str, float]:
    given = value if isinstance(value, Mapping) else dict.fromkeys(covered, value)
    for part in given:
        choose(f"key of {option}", part, ("dt", "A", "B", "C"))
    return {k: positive(option, v, or_zero=True) for k, v in given.items() if v is not None}
