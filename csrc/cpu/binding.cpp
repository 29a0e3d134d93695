// The binding of what only the CPU has.
#include "../binding/call.h"
#include "norm.h"
#include "parallel.h"
#include "pointwise.h"
#include "program.h"

namespace s4kit {

const bool runs_on_gpu = false;

namespace {

using Object = nb::handle;

DropMask drop_mask(double keep, std::uint64_t seed, Index first_row, Index rows_in_draw) {
    require(keep > 0 && keep <= 1, "the chance to keep must be in (0, 1]");
    require(first_row >= 0 && first_row < INT64_MAX / 2 && rows_in_draw >= 1,
            "the mask's rows are out of range");
    return {keep, seed, first_row, rows_in_draw};
}

void dropout(Object x_, double keep, std::uint64_t seed, Object out) {
    const Tensor x(x_, "x");
    Call call(x);
    call.launch([&]<class T>(T) {
        const Index rows = x.size(0), width = x.size(1);
        return Dropout<T>{rows, width, drop_mask(keep, seed, 0, 1), call.data<T>(x, {rows, width}),
                          call.data<T>({out, "out"}, {rows, width})};
    });
}

void activate(Object x_, double keep, std::uint64_t seed, Index rows_in_draw, Index first_row,
              Object out, Object grad) {
    const Tensor x(x_, "x");
    Call call(x);
    call.launch([&]<class T>(T) {
        const Index rows = x.size(0), width = x.size(1);
        return Activate<T>{rows, width, drop_mask(keep, seed, first_row, rows_in_draw),
                           call.data<T>(x, {rows, width}),
                           call.data<T>({out, "out"}, {rows, width}),
                           grad.is_none() ? nullptr : call.data<T>({grad, "grad"}, {rows, width})};
    });
}

void glu(Object x, Object bias, Object out_) {
    const Tensor out(out_, "out");
    Call call(out);
    call.launch([&]<class T>(T) {
        const Index rows = out.size(0), width = out.size(1);
        return Glu<T>{rows, width, call.data<T>({x, "x"}, {rows, 2 * width}),
                      call.data<T>({bias, "bias"}, {2 * width}), call.data<T>(out, {rows, width})};
    });
}

void glu_backward(Object x, Object bias, Object grad_out_, Object grad_x) {
    const Tensor grad_out(grad_out_, "grad_out");
    Call call(grad_out);
    call.launch([&]<class T>(T) {
        const Index rows = grad_out.size(0), width = grad_out.size(1);
        return GluBackward<T>{rows, width, call.data<T>({x, "x"}, {rows, 2 * width}),
                              call.data<T>({bias, "bias"}, {2 * width}),
                              call.data<T>(grad_out, {rows, width}),
                              call.data<T>({grad_x, "grad_x"}, {rows, 2 * width})};
    });
}

void transpose(Object x_, Object out) {
    const Tensor x(x_, "x");
    Call call(x);
    call.launch([&]<class T>(T) {
        const Index rows = x.size(0), width = x.size(1);
        return Transpose<T>{rows, width, call.data<T>(x, {rows, width}),
                            call.data<T>({out, "out"}, {width, rows})};
    });
}

template <class T>
Norm<T> norm_of(const Call& call, const Tensor& x, Object gain, double epsilon, bool centre) {
    const Index rows = x.size(0), width = x.size(1);
    return {rows, width, T(epsilon), centre, call.data<T>(x, {rows, width}),
            call.data<T>({gain, "gain"}, {width}), nullptr, nullptr};
}

void norm(Object x_, Object gain, Object bias, double epsilon, bool centre, Object out) {
    const Tensor x(x_, "x");
    Call call(x);
    call.launch([&]<class T>(T) {
        Norm<T> job = norm_of<T>(call, x, gain, epsilon, centre);
        job.bias = call.data<T>({bias, "bias"}, {job.width});
        job.out = call.data<T>({out, "out"}, {job.rows, job.width});
        return job;
    });
}

void norm_backward(Object x_, Object gain, double epsilon, bool centre, Object grad_out,
                   Object grad_x, Object grad_gain, Object grad_bias) {
    const Tensor x(x_, "x");
    Call call(x);
    call.launch([&]<class T>(T) {
        const Index rows = x.size(0), width = x.size(1);
        return NormBackward<T>{norm_of<T>(call, x, gain, epsilon, centre),
                               call.data<T>({grad_out, "grad_out"}, {rows, width}),
                               call.data<T>({grad_x, "grad_x"}, {rows, width}),
                               call.data<T>({grad_gain, "grad_gain"}, {width}),
                               call.data<T>({grad_bias, "grad_bias"}, {width})};
    });
}

// Calls work(worker) on torch's own threads. Inside, each of torch's operations and ours stays on
// the thread that calls it.
void on_each_thread(int workers, Object work) {
    require(workers >= 1 && workers <= 4096, "the number of workers is out of range");
    const nb::object count_threads = nb::module_::import_("torch").attr("get_num_threads");
    std::exception_ptr failure;
    {
        const nb::gil_scoped_release unlocked;
        parallel_for(workers, workers, [&](Index, int worker) {
            const nb::gil_scoped_acquire locked;
            try {
                count_threads();  // torch sets a thread's count at its first call, over ours
                keep_to_this_thread();
                work(worker);
            } catch (...) {
                failure = std::current_exception();
            }
        });
    }
    if (failure) std::rethrow_exception(failure);
}

// Checks that all that an instruction touches lies within a row, or within the constants.
void check(const Instruction& in, Index following, Index row_size, Index constants) {
    const auto [a, b, c] = in.size;
    for (Index field : {in.width, in.out, in.x, in.y, in.constants, a, b, c})
        require(field >= 0, "an instruction has a negative field");
    const Reach reach = reach_of(in, following);
    require(in.width > 0 && reach.is_well_formed, "an instruction is malformed");
    const double end = std::max(
        {double(in.out) + in.width, in.x + reach.x, in.y + reach.y, reach.scratch_end});
    require(end <= row_size && in.constants + reach.constants <= constants,
            "an instruction reaches outside its memory");
}

void check(const Instruction* code, Index count, Index row_size, Index constants, int depth) {
    require(depth < 64, "the program's detours nest too deeply");
    for (Index i = 0; i < count; ++i) {
        check(code[i], count - i - 1, row_size, constants);
        if (code[i].operation != Operation::detour) continue;
        check(code + i + 1, code[i].size[1], row_size, constants, depth + 1);
        i += code[i].size[1];
    }
}

void run_program(Object code_, Object constants_, Object memory_, Object x_, Object out) {
    const Tensor code(code_, "code"), constants(constants_, "constants");
    const Tensor memory(memory_, "memory"), x(x_, "x");
    Call call(x);
    call.launch([&]<class T>(T) {
        const Index batch = memory.size(0), row_size = memory.size(1), count = code.size(0);
        const Index steps = x.size(0) / std::max<Index>(1, batch);  // x is (steps·batch, inputs)
        const auto* instructions = reinterpret_cast<const Instruction*>(
            call.data<Index>(code, {count, sizeof(Instruction) / sizeof(Index)}));
        check(instructions, count, row_size, constants.size(0), 0);
        require(x.size(1) <= row_size, "x is wider than the program's memory");
        return Program<T>{steps, batch, row_size, count, x.size(1), instructions,
                          call.data<T>(constants, {constants.size(0)}),
                          call.data<T>(x, {steps * batch, x.size(1)}),
                          call.data<T>(memory, {batch, row_size}),
                          call.data<T>({out, "out"}, {steps * batch, instructions[count - 1].width})};
    });
}

}  // namespace

void bind_device(nb::module_& module) {
    const nb::arg _;
    module.def("dropout", dropout);
    module.def("activate", activate, _, _, _, _, _, _, nb::arg("grad").none());
    module.def("glu", glu);
    module.def("glu_backward", glu_backward);
    module.def("on_each_thread", on_each_thread);
    module.def("transpose", transpose);
    module.def("norm", norm);
    module.def("norm_backward", norm_backward);
    module.def("run_program", run_program);
    module.def("prefer_huge_pages", prefer_huge_pages);
    module.def("max_conv_length", [](int, int) { return INT64_MAX; });
}

}  // namespace s4kit
