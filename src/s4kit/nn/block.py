"""The S4 block: a state-space layer, then position-wise mixing."""

from collections.abc import Callable, Sequence
from functools import partial
from types import MappingProxyType

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from s4kit.limits import MAX_LENGTH, MAX_WIDTH, at_most
from s4kit.nn.activations import activation_named, inputs_per_output
from s4kit.nn.dropout import Dropout
from s4kit.ops.block_step import block_step, can_fuse_step, recurrence_step
from s4kit.ops.mixing import mix
from s4kit.ssm.diag import Diagonal
from s4kit.ssm.dplr import DiagonalPlusLowRank
from s4kit.ssm.options import choose, counting, flag, positive, share
from s4kit.ssm.system import PerPart, StateSpace, SystemOptions

MODES = {"dplr": "dplr", "nplr": "dplr", "s4": "dplr", "diag": "diag", "s4d": "diag"}

DEFAULT_LR = MappingProxyType({"dt": 1e-3, "A": 1e-3, "B": 1e-3})

INITIALIZERS: dict[str, Callable[[Tensor], Tensor]] = {
    "uniform": partial(nn.init.kaiming_uniform_, nonlinearity="linear"),
    "normal": partial(nn.init.kaiming_normal_, nonlinearity="linear"),
    "xavier": nn.init.xavier_normal_,
    "zero": nn.init.zeros_,
    "one": nn.init.ones_,
}


class S4Block(nn.Module):
    """Maps (batch, length, d_model) to the same shape. `docs/layer.md` explains every option.

    `forward` convolves, while `scan` and `step` carry a state. All three compute one function:

        y = activation(dropout(SSM(bottleneck(x))))
        y = final_act(linear(dropout(mult_act(y · gate(x)))))

    A mask is False on padding, at either end of a row, and outputs are zero there. `rate` scales
    dt: pass 2 for data sampled half as often as in training.
    """

    def __init__(
        self,
        d_model: int,
        d_state: int = 64,
        mode: str = "dplr",
        l_max: int | None = None,
        *,
        init: str | Sequence[str] | None = None,
        rank: int = 1,
        n_ssm: int | None = None,
        channels: int = 1,
        bidirectional: bool = False,
        dt_min: float = 1e-3,
        dt_max: float = 0.1,
        dt_tie: bool = True,
        dt_transform: str = "exp",
        real_transform: str = "exp",
        imag_transform: str = "none",
        disc: str | None = None,
        bandlimit: float | None = None,
        deterministic: bool = False,
        lr: PerPart = DEFAULT_LR,
        wd: PerPart = 0.0,
        activation: str | None = "gelu",
        gate: int | None = None,
        gate_act: str | None = None,
        mult_act: str | None = None,
        bottleneck: int | None = None,
        final_act: str | None = "glu",
        dropout: float = 0.0,
        tie_dropout: bool = False,
        drop_kernel: float = 0.0,
        weight_norm: bool = False,
        initializer: str | None = None,
        transposed: bool = False,
    ) -> None:
        super().__init__()
        self.d_model = width = at_most("d_model", counting("d_model", d_model), MAX_WIDTH)
        self.transposed = flag("transposed", transposed)
        self.drop, self.drop_kernel = (
            Dropout(dropout, tie_dropout),
            share("drop_kernel", drop_kernel),
        )
        self.activation = activation_named(activation)
        self.gate_act = activation_named(gate_act, "gate_act")
        self.mult_act = activation_named(mult_act, "mult_act")
        self.final_act = activation_named(final_act, "final_act")

        self.narrow = self.gate = self.widen = self.output = None
        if bottleneck is not None:
            width = counting("d_model // bottleneck", d_model // counting("bottleneck", bottleneck))
            self.narrow = nn.Linear(d_model, width)

        at_most("channels × the width", counting("channels", channels) * width, MAX_WIDTH)
        is_dplr = MODES[choose("mode", mode, MODES)] == "dplr"
        options = SystemOptions(
            width=width,
            d_state=d_state,
            channels=channels * inputs_per_output(activation),
            bidirectional=bidirectional,
            init=("legs" if is_dplr else "diag-lin") if init is None else init,
            n_ssm=n_ssm,
            dt_min=dt_min,
            dt_max=dt_max,
            dt_tie=dt_tie,
            dt_transform=dt_transform,
            real_transform=real_transform,
            imag_transform=imag_transform,
            bandlimit=bandlimit,
            deterministic=deterministic,
            lr=lr,
            wd=wd,
        )
        self.ssm = _system(options, is_dplr, rank, disc, l_max)
        width *= channels

        if gate is not None:
            gated = at_most("gate × d_model", d_model * counting("gate", gate), MAX_WIDTH)
            self.gate = nn.Linear(d_model, gated * inputs_per_output(gate_act))
            self.widen = None if width == gated else nn.Linear(width, gated)
            width = gated
        elif self.gate_act is not activation_named(None):
            raise ValueError(f"gate_act={gate_act!r} needs a gate; set gate=1 or more")
        if width % inputs_per_output(mult_act):
            raise ValueError(f"mult_act='glu' needs an even width, not {width}")
        width //= inputs_per_output(mult_act)

        self.d_output = width if final_act is None else d_model
        if final_act is not None:
            outputs = d_model * inputs_per_output(final_act)
            self.output = _output_layer(width, outputs, initializer, weight_norm)
        elif weight_norm or initializer:
            raise ValueError("weight_norm and initializer need a linear layer; set final_act")
        unchanged = self.mult_act is activation_named(None) and gate is None
        self._has_default_tail = unchanged and (activation, final_act) == ("gelu", "glu")

    def forward(self, x: Tensor, mask: Tensor | None = None, rate: float = 1.0) -> Tensor:
        x = self._sequences(x, mask)
        u = self._before(x)
        if self.narrow is not None:
            u = _without_padding(u, mask)  # the bias has filled it again
        if x.shape[1] == 0:
            raise ValueError("x has length 0; a sequence needs at least one position")
        kernel = self.ssm.kernel(x.shape[1], positive("rate", rate))
        if self.drop_kernel:
            kernel = F.dropout(kernel, self.drop_kernel, self.training)
        y = self._after(self.ssm(u, kernel), x, mask)
        return y.mT if self.transposed else y

    def scan(
        self,
        x: Tensor,
        state: Tensor | None = None,
        mask: Tensor | None = None,
        rate: float = 1.0,
    ) -> tuple[Tensor, Tensor]:
        """Continue from `state` over a chunk. Returns the outputs and the state after them."""
        y, state = self._scan(self._sequences(x, mask), state, mask, rate)
        return y.mT if self.transposed else y, state

    def step(
        self, x: Tensor, state: Tensor | None, mask: Tensor | None = None, rate: float = 1.0
    ) -> tuple[Tensor, Tensor]:
        """Continue from `state` by one position: x is (batch, d_model) and the mask is (batch)."""
        _check_input(x, mask, "batch", self.d_model)
        if state is not None and (result := self._fused_step(x, state, mask, rate)):
            return result
        mask = None if mask is None else mask[:, None]
        y, state = self._scan(_without_padding(x[:, None], mask), state, mask, rate)
        return y[:, 0], state

    def initial_state(self, batch: int) -> Tensor:
        """Zeros, (batch, width, d_state). Rows may be reset, reordered or joined freely."""
        return self.ssm.initial_state(batch)

    def kernel(self, length: int, rate: float = 1.0) -> Tensor:
        """The impulse response, (channels, width, length). Any backward channels come last."""
        length = at_most("length", counting("length", length), MAX_LENGTH)
        return self.ssm.kernel(length, positive("rate", rate)).clone()

    def poles(self) -> Tensor:
        """The eigenvalues of each feature's continuous state matrix, complex (width, d_state)."""
        return self.ssm.poles()

    def time_scales(self) -> Tensor:
        """1 / dt, about how many positions a feature remembers: (width), or by mode if untied."""
        return self.ssm.dt.reciprocal().squeeze(1)

    def _sequences(self, x: Tensor, mask: Tensor | None) -> Tensor:
        x = x.mT if self.transposed and x.ndim == 3 else x
        _check_input(x, mask, "batch, length", self.d_model)
        if not torch.compiler.is_compiling():  # there it would put a bound on a dynamic length
            at_most("the length", x.shape[1], MAX_LENGTH, "Pass it to scan in chunks.")
        _check_padding_is_at_the_ends(mask)
        return _without_padding(x, mask)

    def _scan(
        self, x: Tensor, state: Tensor | None, mask: Tensor | None, rate: float
    ) -> tuple[Tensor, Tensor]:
        if self.drop_kernel and self.training:
            raise ValueError("drop_kernel works on the convolution alone; call eval() to stream")
        y, state = self.ssm.scan(self._before(x), state, mask, rate)
        return self._after(y, x, mask), state

    def _fused_step(
        self, x: Tensor, state: Tensor, mask: Tensor | None, rate: float
    ) -> tuple[Tensor, Tensor] | None:
        """A step that goes straight to the kernels, where that applies."""
        if self.training and (self.drop.p or self.drop_kernel):
            return None
        ssm, output = self.ssm, self.output
        skip = ssm.D
        if not can_fuse_step(x, state, skip, ssm.rank):
            return None
        ssm.require_causal()
        u, system = self._before(x), ssm.discrete(rate)
        if self._has_default_tail and output is not None:
            y, state = block_step(u, state, system, skip, mask, output)
            return _without_padding(y, mask), state
        y, state = recurrence_step(u, state, system, skip, mask)
        return self._after(y, x, mask), state

    def _before(self, x: Tensor) -> Tensor:
        return x if self.narrow is None else self.narrow(x)

    def _after(self, y: Tensor, x: Tensor, mask: Tensor | None) -> Tensor:
        output, drop = self.output, self.drop
        if self._has_default_tail and output is not None:
            y = mix(y, output.weight, output.bias, drop.p if drop.training else 0.0, drop.tie)
            return _without_padding(y, mask)
        y = self.activation(drop(y)).to(self.ssm.D.dtype)
        if self.gate is not None:
            y = (y if self.widen is None else self.widen(y)) * self.gate_act(self.gate(x))
        y = drop(self.mult_act(y))
        return _without_padding(y if output is None else self.final_act(output(y)), mask)


def _system(
    options: SystemOptions, is_dplr: bool, rank: int, disc: str | None, l_max: int | None
) -> StateSpace:
    l_max = None if l_max is None else at_most("l_max", counting("l_max", l_max), MAX_LENGTH)
    if is_dplr:
        if disc not in (None, "bilinear"):
            raise ValueError(f"mode 'dplr' is always bilinear; disc={disc!r} needs mode 'diag'")
        return DiagonalPlusLowRank(options, rank, l_max)
    if rank != 1:
        raise ValueError(f"mode 'diag' has no low-rank part; rank={rank!r} needs mode 'dplr'")
    return Diagonal(options, "zoh" if disc is None else disc)


def _output_layer(
    inputs: int, outputs: int, initializer: str | None, weight_norm: bool
) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    if initializer is not None:
        INITIALIZERS[choose("initializer", initializer, INITIALIZERS)](layer.weight)
    if flag("weight_norm", weight_norm):
        if initializer == "zero":
            raise ValueError("weight_norm cannot normalise zeros; choose another initializer")
        nn.utils.parametrizations.weight_norm(layer)
    return layer


def _check_input(x: Tensor, mask: Tensor | None, leading: str, width: int) -> None:
    if x.ndim != leading.count(",") + 2 or x.shape[-1] != width or not x.is_floating_point():
        raise ValueError(
            f"x must be a float tensor of shape ({leading}, {width}), "
            f"not {x.dtype} of shape {tuple(x.shape)}"
        )
    if mask is not None and (mask.dtype != torch.bool or mask.shape != x.shape[:-1]):
        raise ValueError(
            f"the mask must be a bool tensor of shape {tuple(x.shape[:-1])}, False on padding, "
            f"not {mask.dtype} of shape {tuple(mask.shape)}"
        )


def _check_padding_is_at_the_ends(mask: Tensor | None) -> None:
    """A convolution would read a gap as zeros and a scan would skip it. A GPU is not waited for."""
    if mask is not None and mask.is_cpu and not torch.compiler.is_compiling():
        starts = mask[:, :1].sum(1) + (mask[:, 1:] & ~mask[:, :-1]).sum(1)
        if (starts > 1).any():
            raise ValueError(
                "the mask has a gap inside a row, but it marks padding at the ends only; "
                "for missing values, fill x and add a feature that flags them"
            )


def _without_padding(x: Tensor, mask: Tensor | None) -> Tensor:
    return x if mask is None else x.where(mask[..., None], 0)  # a product would keep NaN
