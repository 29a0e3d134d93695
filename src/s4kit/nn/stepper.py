"""A model as a native program. At a small batch, Python would take most of a step's time.

What has no instructions raises `NotImplementedError`, and has to be stepped as it is.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from s4kit.distributions import CategoricalHead, LogisticMixtureHead
from s4kit.limits import require_memory
from s4kit.nn.activations import activation_named, identity
from s4kit.nn.autoregressive import Autoregressive
from s4kit.nn.baselines import LSTM, Attention
from s4kit.nn.block import S4Block
from s4kit.nn.feed_forward import FeedForward
from s4kit.nn.norms import LayerNorm, NoNorm, RMSNorm
from s4kit.nn.renorm import Renorm
from s4kit.nn.sampler import Sampler
from s4kit.nn.sashimi import Detour, Sashimi, Tier
from s4kit.nn.stack import Residual, Stack
from s4kit.nn.symbols import AdaptiveSymbols, SymbolTable
from s4kit.ops.backends import resolve_backend
from s4kit.ops.precision import is_autocasting
from s4kit.ops.program import ACTIVATIONS, Place, Program

MAX_LEVELS = 2**24  # a program holds symbols as floats
MAX_EMBEDDING = 2**26  # values, which it copies; past them, Python's share of a step is slight

# Takes what to add to each embedding, (steps, batch, width), and draws from (0, 1], (steps, batch,
# 1). Gives the symbols, (steps, batch), and the ln p that the model gives each.
type Drawer = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]


def runs_natively(model: nn.Module) -> bool:
    """Whether a program may stand in for its modules. A hook may do anything."""
    weight = next(model.parameters())
    if model.training or any(m._forward_hooks or m._forward_pre_hooks for m in model.modules()):
        return False
    is_plain = weight.dtype in (torch.float32, torch.float64) and not is_autocasting(weight.device)
    return is_plain and resolve_backend(weight.device) == "cpu"


@torch.no_grad()
def native_stepper(
    backbone: Any, state: Any, batch: int, steps: int | None = None
) -> Callable[[Tensor], Tensor]:
    """`backbone.step`, as a function that keeps the state itself. Attention needs `steps`."""
    program = Program(batch, backbone.d_model, next(backbone.parameters()).dtype, steps)
    _write(program, backbone, program.input, state)
    return program.finish()


@torch.no_grad()
def native_drawer(
    model: Autoregressive, symbol: Tensor, state: Any, sampler: Sampler, steps: int
) -> Drawer:
    """The sampling loop, from each row's last `symbol` and the backbone's state before it."""
    batch, levels, width = len(symbol), model.schema.levels or 0, model.backbone.d_model
    if type(model.symbols) not in _WRITERS or levels > min(MAX_LEVELS, MAX_EMBEDDING // width):
        raise NotImplementedError("this embedding")
    table = model.symbols.embed(torch.arange(levels))
    program = Program(batch, width + 1, table.dtype, steps)
    context, uniform = program.input.split(width, 1)
    drawn = program.variable(symbol[:, None], torch.zeros(batch, 1))
    x = program.pointwise("add", program.embed(drawn, table), context)
    logits = _write(program, model.symbols, _write(program, model.backbone, x, state))
    top_k = 1 if sampler.is_greedy else min(sampler.top_k or levels, levels)
    program.draw(logits, uniform, drawn, sampler.temperature or 1, top_k, sampler.top_p)
    advance = program.finish()

    def draw(contexts: Tensor, uniforms: Tensor) -> tuple[Tensor, Tensor]:
        out = advance(torch.cat([contexts, uniforms], 2).flatten(0, 1)).unflatten(0, (-1, batch))
        return out[..., 0].long(), out[..., 1]

    return draw


def _write(program: Program, part: Any, x: Place, state: Any = None) -> Place:
    """A subclass may do anything, so only the exact classes count."""
    if part is None or type(part) is NoNorm:
        return x
    writer = _WRITERS.get(nn.utils.parametrize.type_before_parametrizations(part))
    if writer is None:
        raise NotImplementedError(type(part).__name__)
    return writer(program, part, x, state)


def _linear(program: Program, layer: nn.Linear, x: Place, _: None) -> Place:
    return program.linear(x, layer.weight, layer.bias)


def _norm(program: Program, norm: Any, x: Place, _: None) -> Place:
    centre = isinstance(norm, LayerNorm)
    return program.norm(x, norm.weight, norm.bias if centre else None, norm.eps, centre)


def _renorm(program: Program, norm: Renorm, x: Place, _: None) -> Place:
    return program.renorm(x, norm.weight, norm.p, norm.maxnorm)


def _activation(program: Program, function: Any, x: Place) -> Place:
    if function is identity:
        return x
    for name in ACTIVATIONS:
        if activation_named(name) is function:
            return program.pointwise(name, x)
    raise NotImplementedError(function)


def _block(program: Program, block: S4Block, x: Place, state: Tensor) -> Place:
    ssm = block.ssm
    y = program.recur(_write(program, block.narrow, x), state, ssm.discrete(), ssm.D, ssm.rank)
    y = _activation(program, block.activation, y)
    if block.gate is not None:
        gate = _activation(program, block.gate_act, _write(program, block.gate, x))
        y = program.pointwise("multiply", _write(program, block.widen, y), gate)
    y = _write(program, block.output, _activation(program, block.mult_act, y))
    return _activation(program, block.final_act, y)


def _lstm(program: Program, layer: LSTM, x: Place, state: Any) -> Place:
    weights: Any = layer.lstm
    hidden, cell = map(program.variable, state)
    from_input = program.linear(x, weights.weight_ih_l0, weights.bias_ih_l0)
    from_hidden = program.linear(hidden, weights.weight_hh_l0, weights.bias_hh_l0)
    write, keep, news, show = program.pointwise("add", from_input, from_hidden).split(
        *[x.width] * 4
    )

    def gated(gate: Place, value: Place, out: Place | None = None) -> Place:
        return program.pointwise("multiply", program.pointwise("sigmoid", gate), value, out)

    program.pointwise("add", gated(keep, cell), gated(write, program.pointwise("tanh", news)), cell)
    return _write(program, layer.output, gated(show, program.pointwise("tanh", cell), hidden))


def _attention(program: Program, layer: Attention, x: Place, state: Any) -> Place:
    if program.steps is None:
        raise NotImplementedError("attention with no end")
    keys, values, real = state
    capacity = real.shape[1] + program.steps
    size = 2 * len(real) * x.width * capacity * keys.element_size()
    require_memory(size, "attention's keys and values", "Lower l_sample or n_batch.")
    real_first = real.argsort(dim=1, descending=True, stable=True)[:, None, None, None]
    past = torch.stack([keys, values], 1).mT.take_along_dim(real_first, -1)
    turns = torch.cat(layer.turns(torch.arange(1.0, capacity + 1)), 1)
    mixed = program.attend(_write(program, layer.project, x), past, real.sum(1), turns)
    return _write(program, layer.output, mixed)


def _feed_forward(program: Program, layer: FeedForward, x: Place, _: None) -> Place:
    hidden = _activation(program, layer.activation, _write(program, layer.widen, x))
    return _write(program, layer.narrow, hidden)


def _residual(program: Program, block: Residual, x: Place, state: Any) -> Place:
    branch = _write(program, block.norm, x) if block.prenorm else x
    x = program.pointwise("add", x, _write(program, block.layer, branch, state))
    return x if block.prenorm else _write(program, block.norm, x)


def _stack(program: Program, stack: Stack, x: Place, state: Any) -> Place:
    if not stack.keeps_length:
        raise NotImplementedError("pooling")
    for block, own in zip(stack.blocks, state, strict=True):
        x = _write(program, block, x, own)
    return _write(program, stack.norm, x)


def _detour(program: Program, detour: Detour, x: Place, state: Any) -> Place:
    *buffers, inner = state
    with program.detour(x, *buffers) as (y, window, due):
        coarse = _write(program, detour.coarse, _write(program, detour.down, window), inner)
        program.linear(coarse, detour.up.weight, detour.up.bias, out=due)
    return y


def _tier(program: Program, tier: Tier, x: Place, state: Any) -> Place:
    x = _write(program, tier.first, x, state[0])
    if tier.detour is not None:
        x = program.pointwise("add", x, _write(program, tier.detour, x, state[1]))
    return program.pointwise("add", x, _write(program, tier.blocks, x, state[2]))


def _sashimi(program: Program, model: Sashimi, x: Place, state: Any) -> Place:
    return _write(program, model.norm, _write(program, model.tier, x, state))


def _symbol_table(program: Program, symbols: SymbolTable, x: Place, _: None) -> Place:
    raw = _write(program, symbols.output, x)
    if type(symbols.head) is LogisticMixtureHead:
        return program.mixture(raw, symbols.head.levels)
    if type(symbols.head) is not CategoricalHead:
        raise NotImplementedError(type(symbols.head).__name__)
    return raw


def _adaptive_symbols(program: Program, symbols: AdaptiveSymbols, x: Place, _: None) -> Place:
    softmax: Any = symbols.softmax
    sizes = [softmax.shortlist_size, *(table.out_features for _, table in softmax.tail)]
    logits = program.place(sum(sizes))
    common, *clusters = logits.split(*sizes)
    weight, bias = softmax.head.weight, softmax.head.bias
    program.linear(x, weight[: common.width], bias[: common.width], common)
    shares = program.linear(x, weight[common.width :], bias[common.width :])
    for index, (projection, table) in enumerate(softmax.tail):
        within = _write(program, table, _write(program, projection, x))
        program.pointwise("cluster", within, Place(shares.start + index, 1), clusters[index])
    return logits


_WRITERS: dict[type, Callable[[Program, Any, Place, Any], Place]] = {
    nn.Linear: _linear,
    LayerNorm: _norm,
    RMSNorm: _norm,
    Renorm: _renorm,
    S4Block: _block,
    LSTM: _lstm,
    Attention: _attention,
    FeedForward: _feed_forward,
    Residual: _residual,
    Stack: _stack,
    Detour: _detour,
    Tier: _tier,
    Sashimi: _sashimi,
    SymbolTable: _symbol_table,
    AdaptiveSymbols: _adaptive_symbols,
}
