#include "program.h"

#include "program_layers.h"

namespace s4kit {
namespace {

// Reorders `rows`, which does not change any row's result.
template <class T>
void execute(std::span<const Instruction> code, const T* all_constants, std::span<T*> rows,
             int threads) {
    for (std::size_t next = 0; next < code.size(); ++next) {
        const Instruction& in = code[next];
        const T* constants = all_constants + in.constants;
        using V = Vec<T>;
        const auto each_row = [&](auto kernel) {
            for (T* row : rows) kernel(in, constants, row);
        };
        const auto binary = [&](Index y, auto function) {
            for (T* row : rows)
                each_vector<T>(in.width, [&](Index i, auto count) {
                    const V value = function(load(row + in.x + i, count), load(row + y + i, count));
                    store(row + in.out + i, value, count);
                });
        };
        const auto unary = [&](auto function) { binary(in.x, [&](V x, V) { return function(x); }); };
        switch (in.operation) {
            using enum Operation;
            case add: binary(in.y, [](V x, V y) { return x + y; }); break;
            case multiply: binary(in.y, [](V x, V y) { return x * y; }); break;
            case elu: unary([](V x) { return x > 0 ? x : decay(x) - 1; }); break;
            case gelu: unary([](V x) { return s4kit::gelu<T>(x).value; }); break;
            case relu: unary([](V x) { return larger(V{}, x); }); break;
            case sigmoid: unary([](V x) { return s4kit::sigmoid(x); }); break;
            case silu: unary([](V x) { return x * s4kit::sigmoid(x); }); break;
            case softplus:
                unary([](V x) { return larger(V{}, x) + logarithm(1 + decay(-magnitude(x))); });
                break;
            case tanh: unary([](V x) { return 2 * s4kit::sigmoid(2 * x) - 1; }); break;
            case glu:
                binary(in.x + in.width, [](V x, V gate) { return x * s4kit::sigmoid(gate); });
                break;
            case norm: each_row(s4kit::norm<T>); break;
            case renorm: each_row(s4kit::renorm<T>); break;
            case linear: s4kit::linear(in, constants, rows, threads); break;
            case recur: s4kit::recur(in, constants, rows, threads); break;
            case attend: each_row(s4kit::attend<T>); break;
            case embed: each_row(s4kit::embed<T>); break;
            case cluster: each_row(s4kit::cluster<T>); break;
            case mixture: each_row(s4kit::mixture<T>); break;
            case draw: each_row(s4kit::draw<T>); break;
            case detour: {
                std::size_t full = 0;
                for (T*& row : rows)
                    if (swap_frame(in, row)) std::swap(row, rows[full++]);
                if (full)
                    execute(code.subspan(next + 1, in.size[1]), all_constants, rows.first(full), threads);
                next += in.size[1];
            }
        }
    }
}

// Rows never meet, so each worker runs the whole program on its own. With too few rows for that,
// the threads share out the large instructions.
template <class T>
void compute(const Program<T>& job, Context& context) {
    T** rows = context.scratch<T*>(job.batch);
    const Index shares = std::max<Index>(1, job.batch / 3);
    const int workers = count_workers(context, shares, 8 * job.row_size * job.steps);
    const Instruction& last = job.code[job.count - 1];
    const auto run_share = [&](Index worker, int) {
        const Index first = job.batch * worker / workers, end = job.batch * (worker + 1) / workers;
        for (Index step = 0; step < job.steps; ++step) {
            const T* x = job.x + step * job.batch * job.inputs;
            T* out = job.out + step * job.batch * last.width;
            for (Index b = first; b < end; ++b) {
                rows[b] = job.memory + b * job.row_size;
                std::copy_n(x + b * job.inputs, job.inputs, rows[b]);
            }
            execute<T>({job.code, job.code + job.count}, job.constants, {rows + first, rows + end},
                       workers > 1 ? 1 : context.threads);
            for (Index b = first; b < end; ++b)
                std::copy_n(job.memory + b * job.row_size + last.out, last.width, out + b * last.width);
        }
    };
    if (workers > 1) return parallel_for(workers, workers, run_share);
    [[maybe_unused]] const FlushSubnormals flush;
    run_share(0, 0);  // outside any parallel region, or an instruction's own would be nested
}

}  // namespace
}  // namespace s4kit

S4KIT_PROVIDE(Program)
