// One step of the recurrence and of the block, with modes as vector lanes: nothing is transposed.
#include "step.h"

#include "../math/recurrence.h"
#include "activations.h"
#include "parallel.h"

namespace s4kit {
namespace {

template <class T, int R>
S4KIT_INLINE void step_feature(const RecurrenceInputs<T>& in, Index row, Index feature, T* y,
                               T* next_state) {
    using V = Vec<T>;
    const Index modes = in.modes, offset = (row * in.width + feature) * 2 * modes;
    const T* state = in.state + offset;
    const T* system = in.system + feature * (Rows<R>::c + in.channels) * 2 * modes;
    T* next = next_state + offset;
    y += row * in.channels * in.width + feature;
    if (in.mask && !in.mask[row]) {
        std::copy_n(state, 2 * modes, next);
        for (Index c = 0; c < in.channels; ++c) y[c * in.width] = 0;
        return;
    }

    const auto read = [&](const T* from, Index n, auto count) {
        return Complex<V>{load(from + n, count), load(from + modes + n, count)};
    };
    const auto dot = [&](Index system_row, const T* x) {
        Complex<V> sum{};
        each_vector<T>(modes, [&](Index n, auto count) {
            add_dot(sum, read(system + system_row * 2 * modes, n, count), read(x, n, count));
        });
        return lane_sum(total(sum));
    };
    const T u = in.u[row * in.width + feature];
    Feedback<V, R> s;
    for (int r = 0; r < R; ++r) s.at[r] = splat(dot(Rows<R>::q + r, state));
    Complex<V> first{};  // read here, as a load just after a partial store would wait for it
    each_vector<T>(modes, [&](Index n, auto count) {
        const auto entry = [&](int i) { return read(system + i * 2 * modes, n, count); };
        const Complex<V> x = advance(entry, read(state, n, count), splat(u), s);
        add_dot(first, entry(Rows<R>::c), x);
        store(next + n, x.re, count);
        store(next + modes + n, x.im, count);
    });
    for (Index c = 0; c < in.channels; ++c)
        y[c * in.width] = (c ? dot(Rows<R>::c + c, next) : lane_sum(total(first))) +
                          in.skip[c * in.width + feature] * u;
}

// Rows × Outputs gated outputs at once, so that each load feeds several multiply-adds.
template <int Rows, int Outputs, class T>
S4KIT_INLINE void project(const BlockStep<T>& job, const T* hidden, Index row, Index output,
                          T* gates) {
    const Index inputs = job.in.channels * job.in.width;
    Vec<T> sum[2 * Outputs][Rows] = {};
    each_vector<T>(inputs, [&](Index i, auto count) {
        S4KIT_UNROLL
        for (int o = 0; o < 2 * Outputs; ++o) {
            const Index weight_row = o % 2 * job.outputs + output + o / 2;
            const Vec<T> weight = load(job.weight + weight_row * inputs + i, count);
            S4KIT_UNROLL
            for (int r = 0; r < Rows; ++r)
                sum[o][r] += weight * load(hidden + (row + r) * inputs + i, count);
        }
    });
    S4KIT_UNROLL
    for (int o = 0; o < 2 * Outputs; ++o) {
        const Index column = output + o / 2;
        const T bias = job.bias[o % 2 * job.outputs + column];
        T* target = o % 2 ? gates : job.out;  // named, or GCC 12 miscompiles it under sanitizers
        S4KIT_UNROLL
        for (int r = 0; r < Rows; ++r) target[(row + r) * job.outputs + column] = lane_sum(sum[o][r]) + bias;
    }
}

template <int Outputs, class T>
__attribute__((flatten)) void project_rows(const BlockStep<T>& job, const T* hidden, Index output,
                                           T* gates) {
    Index row = 0;
    for (; row + 3 <= job.in.batch; row += 3) project<3, Outputs>(job, hidden, row, output, gates);
    for (; row < job.in.batch; ++row) project<1, Outputs>(job, hidden, row, output, gates);
}

template <class T>
void compute(const BlockStep<T>& job, Context& context) {
    const Index inputs = job.in.channels * job.in.width, batch = job.in.batch;
    T* hidden = context.scratch<T>(batch * (inputs + job.outputs));
    T* gates = hidden + batch * inputs;
    step(job.in, hidden, job.next_state, context);
    each_vector<T>(batch * inputs, [&](Index i, auto count) {
        store(hidden + i, gelu<T>(load(hidden + i, count)).value, count);
    });
    const Index pairs = ceil_div(job.outputs, 2);
    parallel_for(count_workers(context, pairs, 4 * batch * inputs), pairs, [&](Index pair, int) {
        if (2 * pair + 1 < job.outputs) project_rows<2>(job, hidden, 2 * pair, gates);
        else project_rows<1>(job, hidden, 2 * pair, gates);
    });
    each_vector<T>(batch * job.outputs, [&](Index i, auto count) {
        store(job.out + i, load(job.out + i, count) * sigmoid(load(gates + i, count)), count);
    });
}

}  // namespace

template <class T>
void step(const RecurrenceInputs<T>& in, T* y, T* next_state, Context& context) {
    // A few features at a time: their system stays in cache while the states stream past.
    constexpr Index group = 16;
    const Index groups = ceil_div(in.width, group);
    const int workers = count_workers(context, groups, 16 * group * in.batch * in.modes);
    with_rank<0>(in.rank, [&](auto rank) {
        parallel_for(workers, groups, [&, in](Index g, int) __attribute__((flatten)) {
            for (Index row = 0; row < in.batch; ++row)
                for (Index h = g * group; h < std::min((g + 1) * group, in.width); ++h)
                    step_feature<T, decltype(rank)::value>(in, row, h, y, next_state);
        });
    });
}

template void step(const RecurrenceInputs<float>&, float*, float*, Context&);
template void step(const RecurrenceInputs<double>&, double*, double*, Context&);

}  // namespace s4kit

S4KIT_PROVIDE(BlockStep)
