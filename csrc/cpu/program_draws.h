// A program's last instructions: from a head's outputs to logits, and from those to a symbol.
#pragma once

#include <algorithm>
#include <cmath>

#include "activations.h"
#include "lanes.h"
#include "program.h"

namespace s4kit {

template <class T>
S4KIT_INLINE Vec<T> lane_numbers() {
    Vec<T> numbers;
    for (Index i = 0; i < lanes<T>; ++i) numbers[i] = T(i);
    return numbers;
}

// Σ term(i, count) over the vectors of `width` values, in sums that do not wait for each other.
template <class T, class Term>
S4KIT_INLINE T sum_over(Index width, Term term) {
    constexpr std::integral_constant<Index, lanes<T>> whole;
    Vec<T> sums[4] = {};
    Index i = 0;
    for (; i + 4 * whole <= width; i += 4 * whole) {
        S4KIT_UNROLL
        for (int k = 0; k < 4; ++k) sums[k] += term(i + k * whole, whole);
    }
    for (; i < width; i += whole)
        sums[0] += lane_numbers<T>() < T(width - i) ? term(i, width - i) : Vec<T>{};
    return lane_sum((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

template <class T>
S4KIT_INLINE T largest(const T* x, Index width) {
    Vec<T> tops = splat(x[0]);
    Index i = 0;
    for (; i + lanes<T> <= width; i += lanes<T>) tops = larger(load(x + i), tops);
    T top = x[0];
    for (Index lane = 0; lane < lanes<T>; ++lane) top = larger(T(tops[lane]), top);
    for (; i < width; ++i) top = larger(x[i], top);
    return top;
}

// Writes e^(coldness·(x − top)), where top is the largest x, and returns the sum.
template <class T>
S4KIT_INLINE T exponentiate(const T* x, Index width, T top, T coldness, T* mass) {
    return sum_over<T>(width, [&](Index i, auto count) {
        const Vec<T> value = decay((load(x + i, count) - top) * coldness);
        store(mass + i, value, count);
        return value;
    });
}

template <class T>
void cluster(const Instruction& in, const T*, T* row) {
    const T *x = row + in.x, top = largest(x, in.width);
    T* out = row + in.out;
    const T shift = row[in.y] - std::log(exponentiate(x, in.width, top, T(1), out));
    for (Index i = 0; i < in.width; ++i) out[i] = x[i] - top + shift;
}

// distributions/mixture.py, but for a constant. Each level's mass is held as e^top·sum, so that
// the far tails do not underflow.
template <class T>
void mixture(const Instruction& in, const T*, T* row) {
    using V = Vec<T>;
    const Index components = in.size[0];
    const T levels = T(in.width);
    const V zero{}, endless = splat(T(INFINITY));
    T *top = row + in.out, *sum = row + in.y;
    std::fill_n(top, in.width, -Format<T>::huge);
    std::fill_n(sum, in.width, T(0));
    for (const T* raw = row + in.x; raw < row + in.x + components; ++raw) {
        const T weight = raw[0], centre = raw[components];
        const T steepness = std::exp(2 + 6 * std::tanh(raw[2 * components] / 6));
        const T half_bin = steepness / levels, inner_bin = -std::expm1(-2 * half_bin);
        each_vector<T>(in.width, [&](Index i, auto count) {
            const V level = lane_numbers<T>() + T(i);
            const V middle = ((2 * level + 1) / levels - 1 - centre) * steepness;
            const auto is_first = level == 0, is_last = level == levels - 1;
            const V b = is_last ? endless : middle + half_bin;
            const V a = is_first ? endless : half_bin - middle;
            // σ(x) = e^min(x, 0) / (1 + e^−|x|)
            const V exponent = weight + smaller(b, zero) + smaller(a, zero);
            const V share = (is_first | is_last ? zero + 1 : zero + inner_bin) /
                            ((1 + decay(-magnitude(b))) * (1 + decay(-magnitude(a))));
            const V old_top = load(top + i, count), old_sum = load(sum + i, count);
            const V scale = decay(-magnitude(exponent - old_top));
            store(sum + i, exponent > old_top ? old_sum * scale + share : old_sum + share * scale, count);
            store(top + i, larger(exponent, old_top), count);
        });
    }
    each_vector<T>(in.width, [&](Index i, auto count) {
        const V total = load(sum + i, count);  // whose logarithm would hide a NaN
        store(top + i, load(top + i, count) + (total > 0 ? logarithm(total) : total), count);
    });
}

// Takes all mass from the symbols that are not among the likeliest whose weights reach `wanted`.
// Their distance below the top logit is found bit by bit, which is far faster than a sort.
template <class T, class Weight>
S4KIT_INLINE void truncate(const T* logits, Index levels, T top, T wanted, Weight weight, T* mass) {
    using Word = typename Format<T>::Word;
    const auto gap = [&](Index i, auto count) { return top - load(logits + i, count); };
    Word widest = 0;
    for (Word bit = Word(1) << (8 * sizeof(T) - 2); bit; bit >>= 1) {
        const T trial = same_bits<T>(widest | bit);
        const T held = sum_over<T>(levels, [&](Index i, auto count) {
            return gap(i, count) < trial ? weight(i, count) : Vec<T>{};
        });
        widest |= held < wanted ? bit : 0;
    }
    each_vector<T>(levels, [&](Index i, auto count) {
        store(mass + i, gap(i, count) > same_bits<T>(widest) ? Vec<T>{} : load(mass + i, count), count);
    });
}

// nn/sampler.py's `Sampler.choose`.
template <class T>
void draw(const Instruction& in, const T* constants, T* row) {
    const auto [levels, top_k, scratch] = in.size;
    const T coldness = constants[0], top_p = constants[1];
    const T *logits = row + in.x, top = largest(logits, levels);
    T* mass = row + scratch;
    const T log_total = std::log(exponentiate(logits, levels, top, T(1), mass));
    Index symbol;
    if (top_k == 1) {
        symbol = std::find(logits, logits + levels - 1, top) - logits;
    } else {
        const auto one = [](Index, auto) { return splat(T(1)); };
        const auto own = [&](Index i, auto count) { return load(mass + i, count); };
        if (coldness != 1) exponentiate(logits, levels, top, coldness, mass);
        if (top_k < levels) truncate(logits, levels, top, T(top_k), one, mass);
        if (top_p < 1) truncate(logits, levels, top, top_p * sum_over<T>(levels, own), own, mass);
        double total = 0;
        for (Index i = 0; i < levels; ++i) mass[i] = T(total += mass[i]);
        symbol = std::lower_bound(mass, mass + levels - 1, row[in.y] * T(total)) - mass;
    }
    row[in.out + 1] = logits[symbol] - top - log_total;
    row[in.out] = T(symbol);
}

}  // namespace s4kit
