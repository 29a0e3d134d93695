// A network's whole step as a list of instructions, so that generation pays for one call in many
// steps and not one a layer. s4kit/ops/program.py writes the list.
#pragma once

#include "../jobs.h"

namespace s4kit {

constexpr Index panel = 32;  // the outputs of a linear map whose weights lie together
constexpr Index strip = 16;  // likewise the features of a system, and a whole number of vectors
constexpr Index max_program_rank = 64;

// Each sequence has one row of memory for its values and its state. `out`, `x` and `y` are places
// in that row, and `constants` is a place among the constants.
enum class Operation : Index {
    add,       // out = x + y
    multiply,  // out = x·y
    elu,
    gelu,
    relu,
    sigmoid,
    silu,
    softplus,
    tanh,
    glu,     // x has 2·width values
    norm,    // size = {1 to centre}; constants: gain (width), bias (width), epsilon
    renorm,  // constants: gain (width), p, maxnorm
    linear,  // size = {inputs}; constants: (panels, 1 + inputs, panel), with the bias first
    // size = {modes, rank, channels}; y: the state, (strips, modes, 2, strip).
    // constants: for each strip the system, (rows, modes, 2, strip), then skip, (channels, strip).
    recur,
    // size = {heads, capacity}; x: query, key and value; constants: (capacity, cosines and sines).
    // y: a strip that starts with the number of keys, then scratch (capacity), then the keys and
    // the values, each (width, capacity).
    attend,
    // size = {stride, n}; y: the phase, then the window and the frames due, each (stride, width).
    // Swaps x for a due frame. Only rows whose window is now full run the next n instructions.
    detour,
    embed,    // size = {levels}; x: a symbol; constants: (levels, width)
    cluster,  // out = log softmax(x) + y[0]
    // size = {components}; x: their weights, centres and sharpnesses; y: scratch (width).
    // out: the logits of a discretised mixture of logistics.
    mixture,
    // size = {levels, top_k, the place of scratch (levels)}; x: logits; y: a draw from (0, 1].
    // constants: 1 / temperature, top_p. out: a symbol, and its ln p under the plain logits.
    draw,
};

struct Instruction {
    Operation operation;
    Index width, out, x, y, constants, size[3];
};

// At each step the input goes to the start of each row, and the output is the last instruction's.
template <class T>
struct Program {
    Index steps, batch, row_size, count, inputs;
    const Instruction* code;
    const T* constants;
    const T* x;  // (steps, batch, inputs)
    T* memory;   // (batch, row_size)
    T* out;      // (steps, batch, the last instruction's width)
};

// How many values an instruction touches at x, y and its constants, and how far its scratch goes.
// They are reckoned where they cannot overflow.
struct Reach {
    double x, y = 0, constants = 0, scratch_end = 0;
    bool is_well_formed = true;
};

// For fields that are not negative, with `following` instructions after this one.
inline Reach reach_of(const Instruction& in, Index following) {
    const auto [a, b, c] = in.size;
    const double width = double(in.width);
    const auto groups = [](Index count, Index size) { return double(1 + (count - 1) / size); };
    constexpr Reach malformed{0, 0, 0, 0, false};
    switch (in.operation) {
        using enum Operation;
        case add: case multiply: return {width, width};
        case elu: case gelu: case relu: case sigmoid: case silu: case softplus: case tanh:
            return {width};
        case glu: return {2 * width};
        case norm: return {width, 0, 2 * width + 1};
        case renorm: return {width, 0, width + 2};
        case linear: return {double(a), 0, groups(in.width, panel) * (1. + a) * panel};
        case recur: {
            if (a == 0 || b > max_program_rank || c == 0 || in.width % c) return malformed;
            const double padded = groups(in.width / c, strip) * strip, state = 2 * padded * a;
            return {width / c, state, state * (2. + 2 * b + c) + padded * c};
        }
        case attend:
            if (a == 0 || in.width % a || in.width / a % 2 || b == 0 || b % strip) return malformed;
            return {3 * width, strip + (1 + 2 * width) * b, width / a * b};
        case detour: return a > 0 && b <= following ? Reach{width, 1 + 2 * width * a} : malformed;
        case embed: return a > 0 ? Reach{1, 0, width * a} : malformed;
        case cluster: return {width, 1};
        case mixture: return {3. * a, width};
        case draw: return a > 0 && in.width == 2 ? Reach{double(a), 1, 2, double(c) + a} : malformed;
    }
    return malformed;
}

}  // namespace s4kit
