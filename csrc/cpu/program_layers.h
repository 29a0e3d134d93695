// A program's layers. Each reads and writes the memory of one sequence, or of all that step now.
#pragma once

#include <span>

#include "../math/recurrence.h"
#include "../math/renorm.h"
#include "norm.h"
#include "parallel.h"
#include "program_draws.h"

namespace s4kit {

// Calls body(task) for tasks of about `cost` scalar operations each, on threads if that pays.
template <class Body>
void share_out(int threads, Index tasks, Index cost, Body body) {
    struct Threads final : Context {
        void* allocate(Index) override { return nullptr; }
    } context;
    context.threads = threads;
    const int workers = count_workers(context, tasks, cost);
    if (workers > 1) return parallel_for(workers, tasks, [&](Index task, int) { body(task); });
    for (Index task = 0; task < tasks; ++task) body(task);
}

// Memory holds no integers. What is out of range, or NaN, counts as 0.
template <class T>
Index index_below(Index end, T held) {
    return held > 0 && held < T(end) ? std::min(Index(held), end - 1) : 0;
}

template <class T>
void embed(const Instruction& in, const T* table, T* row) {
    std::copy_n(table + index_below(in.size[0], row[in.x]) * in.width, in.width, row + in.out);
}

template <int Rows, class T>
S4KIT_INLINE void multiply_panel(const Instruction& in, const T* weights, Index first,
                                 T* const* rows) {
    constexpr int vectors = std::min<Index>(panel / lanes<T>, Rows == 1 ? 8 : 4);
    const Index inputs = in.size[0];
    for (Index part = 0; part < panel; part += vectors * lanes<T>) {
        Vec<T> sum[Rows][vectors];
        S4KIT_UNROLL
        for (int k = 0; k < Rows * vectors; ++k)
            sum[k / vectors][k % vectors] = load(weights + part + k % vectors * lanes<T>);
        for (Index i = 0; i < inputs; ++i) {
            const T* weight = weights + (1 + i) * panel + part;
            S4KIT_UNROLL
            for (int k = 0; k < Rows * vectors; ++k)
                sum[k / vectors][k % vectors] +=
                    load(weight + k % vectors * lanes<T>) * rows[k / vectors][in.x + i];
        }
        S4KIT_UNROLL
        for (int k = 0; k < Rows * vectors; ++k) {
            const Index column = first + part + k % vectors * lanes<T>;
            if (column < in.width)
                store(rows[k / vectors] + in.out + column, sum[k / vectors][k % vectors],
                      in.width - column);
        }
    }
}

template <class T>
void linear(const Instruction& in, const T* constants, std::span<T*> rows, int threads) {
    const Index count = rows.size();
    const auto multiply = [&](Index p) __attribute__((flatten)) {
        const T* weights = constants + p * (1 + in.size[0]) * panel;
        Index row = 0;
        for (; row + 3 <= count; row += 3) multiply_panel<3>(in, weights, p * panel, &rows[row]);
        if (row + 2 == count) multiply_panel<2>(in, weights, p * panel, &rows[row]);
        if (row + 1 == count) multiply_panel<1>(in, weights, p * panel, &rows[row]);
    };
    share_out(threads, ceil_div(in.width, panel), in.size[0] * panel / 4, multiply);
}

template <class T>
void norm(const Instruction& in, const T* constants, T* row) {
    const T *gain = constants, *bias = gain + in.width, epsilon = bias[in.width];
    normalise_row<T>({1, in.width, epsilon, in.size[0] != 0, row + in.x, gain, bias, row + in.out}, 0);
}

template <class T>
void renorm(const Instruction& in, const T* constants, T* row) {
    const T *x = row + in.x, *gain = constants, p = gain[in.width], maxnorm = gain[in.width + 1];
    T peak = Format<T>::tiny;
    for (Index i = 0; i < in.width; ++i) peak = larger(magnitude(x[i]), peak);
    with_order(p, [&](auto chosen) {
        constexpr Order order = decltype(chosen)::value;
        const T mass = sum_over<T>(in.width, [&](Index i, auto count) {
            return mass_of<order>(load(x + i, count) / peak, p);
        });
        const T allowed = allowed_peak<order>({.p = p, .maxnorm = maxnorm}, peak, mass);
        const Measure<Vec<T>> measure{splat(peak), splat(mass), splat(allowed)};
        each_vector<T>(in.width, [&](Index i, auto count) {
            store(row + in.out + i, renormed(load(x + i, count), measure) * load(gain + i, count), count);
        });
    });
}

// math/recurrence.h for one strip. Features are the lanes, so any number of modes fills them.
template <class T>
S4KIT_INLINE void recur_strip(const Instruction& in, const T* system, Index first, T* row) {
    using V = Vec<T>;
    constexpr int vectors = strip / lanes<T>;
    const Index rank = in.size[1], channels = in.size[2], features = in.width / channels;
    const Index size = 2 * strip * in.size[0];  // of the state, and of each row of the system
    const T *delta = system, *b = delta + size, *p = b + size, *q = p + rank * size;
    const T *c = q + rank * size, *skip = c + channels * size;
    T* state = row + in.y + first / strip * size;

    const auto read = [](const T* from) { return Complex<V>{load(from), load(from + strip)}; };
    const auto dot = [&](const T* with, V* out) {
        Complex<V> sums[vectors] = {};
        for (Index n = 0; n < size; n += 2 * strip) {
            S4KIT_UNROLL
            for (int k = 0; k < vectors; ++k)
                add_dot(sums[k], read(with + n + k * lanes<T>), read(state + n + k * lanes<T>));
        }
        S4KIT_UNROLL
        for (int k = 0; k < vectors; ++k) out[k] = total(sums[k]);
    };

    V u[vectors], y[vectors], feedback[max_program_rank][vectors];
    for (Index r = 0; r < rank; ++r) dot(q + r * size, feedback[r]);
    const auto advance = [&](auto rank) {
        for (int k = 0; k < vectors; ++k) {
            const Index feature = first + k * lanes<T>;
            const V input = u[k] = load(row + in.x + feature, features - feature);
            for (Index n = k * lanes<T>; n < size; n += 2 * strip) {
                Complex<V> push = scaled(read(b + n), input);
                for (Index r = 0; r < rank; ++r)
                    push = push - scaled(read(p + r * size + n), feedback[r][k]);
                const Complex<V> x = drift(read(state + n), read(delta + n), push);
                store(state + n, x.re);
                store(state + n + strip, x.im);
            }
        }
    };
    if (rank == 1) advance(std::integral_constant<Index, 1>{});  // the usual one needs no loop
    else advance(rank);
    for (Index channel = 0; channel < channels; ++channel) {
        dot(c + channel * size, y);
        for (int k = 0; k < vectors; ++k) {
            const Index feature = first + k * lanes<T>;
            const V sum = y[k] + load(skip + channel * strip + k * lanes<T>) * u[k];
            if (feature < features)
                store(row + in.out + channel * features + feature, sum, features - feature);
        }
    }
}

// A strip's system stays in cache while the rows' states stream past.
template <class T>
void recur(const Instruction& in, const T* constants, std::span<T*> rows, int threads) {
    const Index modes = in.size[0], rank = in.size[1], channels = in.size[2];
    const Index each = strip * (2 * modes * (2 + 2 * rank + channels) + channels);
    const auto advance = [&](Index index) __attribute__((flatten)) {
        for (T* row : rows) recur_strip(in, constants + index * each, index * strip, row);
    };
    share_out(threads, ceil_div(in.width / channels, strip), each, advance);
}

// nn/baselines.py's `Attention`, with past positions as the lanes.
template <class T>
void attend(const Instruction& in, const T* constants, T* row) {
    const Index width = in.width, size = width / in.size[0], pairs = size / 2, capacity = in.size[1];
    const Index now = index_below(capacity, row[in.y]), count = now + 1;
    const Index padded = ceil_div(count, lanes<T>) * lanes<T>;
    const T *query = row + in.x, *key = query + width, *value = key + width;
    const T *cosine = constants + now * size, *sine = cosine + pairs;
    T *scores = row + in.y + strip, *keys = scores + capacity, *values = keys + width * capacity;
    row[in.y] = T(count);
    for (Index head = 0; head < width; head += size) {
        std::fill_n(scores, padded, T(0));
        for (Index i = 0; i < pairs; ++i) {
            const Index first = head + i, second = first + pairs;
            const Complex<T> turn{cosine[i], sine[i]};
            const auto q = Complex<T>{query[first], query[second]} * turn;
            const auto k = Complex<T>{key[first], key[second]} * turn;
            T *re = keys + first * capacity, *im = keys + second * capacity;
            re[now] = k.re, im[now] = k.im;
            for (Index t = 0; t < padded; t += lanes<T>)
                store(scores + t, load(scores + t) + load(re + t) * q.re + load(im + t) * q.im);
        }
        const T coldness = 1 / std::sqrt(T(size));
        const T mass = exponentiate(scores, count, largest(scores, count), coldness, scores);
        std::fill(scores + count, scores + padded, T(0));
        for (Index i = head; i < head + size; ++i) {
            T* past = values + i * capacity;
            past[now] = value[i];
            const auto term = [&](Index t, auto) { return load(scores + t) * load(past + t); };
            row[in.out + i] = sum_over<T>(padded, term) / mass;
        }
    }
}

// Returns whether the window is full.
template <class T>
bool swap_frame(const Instruction& in, T* row) {
    const Index stride = in.size[0], phase = index_below(stride, row[in.y]);
    T* frame = row + in.y + 1 + phase * in.width;
    std::copy_n(row + in.x, in.width, frame);
    std::copy_n(frame + stride * in.width, in.width, row + in.out);
    row[in.y] = T((phase + 1) % stride);
    return phase + 1 == stride;
}

}  // namespace s4kit
