// The state-space jobs. Python passes the inputs, then the outputs that it has allocated.
#include "call.h"

namespace s4kit {
namespace {

using Object = nb::handle;

void cauchy_sum(Object v_, Object z_, Object w_, int power, Object out_) {
    const Tensor v(v_, "v"), z(z_, "z"), w(w_, "w"), out(out_, "out");
    require(power >= 1, "power must be positive");
    Call call(v);
    call.launch([&]<class T>(T) {
        const Index rows = v.size(0), terms = v.size(1), nodes = z.size(1);
        const bool z_shared = z.size(0) == 1, w_shared = w.size(0) == 1;
        return CauchySum<T>{rows, terms, nodes, power, z_shared, w_shared,
                            call.data<T>(v, {rows, terms, 2}),
                            call.data<T>(z, {z_shared ? 1 : rows, nodes, 2}),
                            call.data<T>(w, {w_shared ? 1 : rows, terms, 2}),
                            call.data<T>(out, {rows, nodes, 2})};
    });
}

// Reads (dt, decay, frequency, B, C), with P after them if the system has a low-rank part.
template <class T>
Continuous<T> continuous(const Call& call, const nb::tuple& parts, bool low_rank) {
    require(parts.size() == 5u + low_rank, "a system is (dt, decay, frequency, B, C[, P])");
    const Tensor dt(parts[0], "dt"), C(parts[4], "C");
    const Index channels = C.size(0), width = C.size(1), modes = C.size(2);
    const bool tied = dt.size(1) == 1;
    Continuous<T> system{channels, width, modes, 0, tied,
                         call.data<T>(dt, {width, tied ? 1 : modes}),
                         call.data<T>({parts[1], "decay"}, {width, modes}),
                         call.data<T>({parts[2], "frequency"}, {width, modes}),
                         call.data<T>({parts[3], "B"}, {width, modes, 2}),
                         nullptr,
                         call.data<T>(C, {channels, width, modes, 2})};
    if (low_rank) {
        const Tensor P(parts[5], "P");
        system.rank = P.size(0);
        require(system.rank <= max_rank, "the rank is past the native kernels' limit");
        system.P = call.data<T>(P, {system.rank, width, modes, 2});
    }
    return system;
}

template <class T>
Continuous<T> gradients(const Call& call, const nb::tuple& parts, const Continuous<const T>& of) {
    const Continuous<T> grad = continuous<T>(call, parts, of.rank > 0);
    require(grad.channels == of.channels && grad.width == of.width && grad.modes == of.modes &&
                grad.rank == of.rank && grad.dt_tied == (of.modes == 1),
            "the gradients do not match the system");
    return grad;
}

template <class T, class System>
T* spectrum_data(const Call& call, const Tensor& spectrum, const System& system, Index length) {
    require(length >= 1, "length must be positive");
    return call.data<T>(spectrum, {system.channels, system.width, length / 2 + 1, 2});
}

void dplr_spectrum(nb::tuple parts, Index length, Object spectrum_) {
    const Tensor spectrum(spectrum_, "spectrum");
    Call call(spectrum);
    call.launch([&]<class T>(T) {
        const auto system = continuous<const T>(call, parts, true);
        return DplrSpectrum<T>{system, length, spectrum_data<T>(call, spectrum, system, length)};
    });
}

void dplr_spectrum_backward(nb::tuple parts, Index length, Object grad_, nb::tuple grad_parts) {
    const Tensor grad(grad_, "grad_spectrum");
    Call call(grad);
    call.launch([&]<class T>(T) {
        const auto system = continuous<const T>(call, parts, true);
        return DplrSpectrumBackward<T>{system, length, spectrum_data<T>(call, grad, system, length),
                                       gradients<T>(call, grad_parts, system)};
    });
}

void diag_kernel(nb::tuple parts, bool bilinear, Object kernel_) {
    const Tensor kernel(kernel_, "kernel");
    Call call(kernel);
    call.launch([&]<class T>(T) {
        const auto system = continuous<const T>(call, parts, false);
        const Index length = kernel.size(2);
        return DiagKernel<T>{system, length, bilinear,
                             call.data<T>(kernel, {system.channels, system.width, length})};
    });
}

void diag_kernel_backward(nb::tuple parts, bool bilinear, Object grad_, nb::tuple grad_parts) {
    const Tensor grad(grad_, "grad_kernel");
    Call call(grad);
    call.launch([&]<class T>(T) {
        const auto system = continuous<const T>(call, parts, false);
        const Index length = grad.size(2);
        return DiagKernelBackward<T>{system, length, bilinear,
                                     call.data<T>(grad, {system.channels, system.width, length}),
                                     gradients<T>(call, grad_parts, system)};
    });
}

template <class T>
ConvInputs<T> conv_inputs(const Call& call, const Tensor& u, Object kernel_, Object skip) {
    const Tensor kernel(kernel_, "kernel");
    const Index batch = u.size(0), length = u.size(1), width = u.size(2);
    const Index directions = kernel.size(0) == 2 ? 2 : 1;
    return {batch, length, width, directions,
            call.data<T>(u, {batch, length, width}),
            call.data<T>(kernel, {directions, width, length}),
            call.data<T>({skip, "skip"}, {width})};
}

void long_conv(Object u_, Object kernel, Object skip, Object y) {
    const Tensor u(u_, "u");
    Call call(u);
    call.launch([&]<class T>(T) {
        const auto in = conv_inputs<T>(call, u, kernel, skip);
        return LongConv<T>{in, call.data<T>({y, "y"}, {in.batch, in.length, in.width})};
    });
}

void long_conv_backward(Object u_, Object kernel, Object skip, Object grad_y, Object grad_u,
                        Object grad_kernel, Object grad_skip) {
    const Tensor u(u_, "u");
    Call call(u);
    call.launch([&]<class T>(T) {
        const auto in = conv_inputs<T>(call, u, kernel, skip);
        return LongConvBackward<T>{
            in,
            call.data<T>({grad_y, "grad_y"}, {in.batch, in.length, in.width}),
            call.data<T>({grad_u, "grad_u"}, {in.batch, in.length, in.width}),
            call.data<T>({grad_kernel, "grad_kernel"}, {in.directions, in.width, in.length}),
            call.data<T>({grad_skip, "grad_skip"}, {in.width})};
    });
}

template <class T>
T* state_data(const Call& call, const Tensor& state, const RecurrenceInputs<T>& in) {
    return call.data<T>(state, {in.batch, in.width, 2 * in.modes});
}

template <class T>
T* system_data(const Call& call, const Tensor& system, const RecurrenceInputs<T>& in) {
    return call.data<T>(system, {in.width, 2 + 2 * in.rank + in.channels, 2 * in.modes});
}

// Everything but u and the mask, whose shapes differ between a step and a scan.
template <class T>
RecurrenceInputs<T> recurrence_inputs(const Call& call, Index batch, Index length, Object state,
                                      Object system_, Object skip_) {
    const Tensor system(system_, "system"), skip(skip_, "skip");
    const Index channels = skip.size(0), rank = (system.size(1) - 2 - channels) / 2;
    require(rank >= 0 && rank <= max_rank, "the system has too few or too many rows");
    RecurrenceInputs<T> in{batch, length, system.size(0), system.size(2) / 2, rank, channels};
    in.state = state_data(call, {state, "state"}, in);
    in.system = system_data(call, system, in);
    in.skip = call.data<T>(skip, {channels, in.width});
    return in;
}

template <class T>
RecurrenceInputs<T> scan_inputs(const Call& call, const Tensor& u, Object mask, Object state,
                                Object system, Object skip) {
    auto in = recurrence_inputs<T>(call, u.size(0), u.size(1), state, system, skip);
    in.u = call.data<T>(u, {in.batch, in.length, in.width});
    if (!mask.is_none()) in.mask = call.data<bool>({mask, "mask"}, {in.batch, in.length});
    return in;
}

void recurrence(Object u_, Object state, Object system, Object skip, Object y, Object next_state,
                Object mask) {
    const Tensor u(u_, "u");
    Call call(u);
    call.launch([&]<class T>(T) {
        const auto in = scan_inputs<T>(call, u, mask, state, system, skip);
        return Recurrence<T>{in,
                             call.data<T>({y, "y"}, {in.batch, in.length, in.channels, in.width}),
                             state_data(call, {next_state, "next_state"}, in)};
    });
}

void recurrence_backward(Object u_, Object state, Object system, Object skip, Object grad_y,
                         Object grad_next_state, Object grad_u, Object grad_state,
                         Object grad_system, Object grad_skip, Object mask) {
    const Tensor u(u_, "u");
    Call call(u);
    call.launch([&]<class T>(T) {
        const auto in = scan_inputs<T>(call, u, mask, state, system, skip);
        return RecurrenceBackward<T>{
            in,
            call.data<T>({grad_y, "grad_y"}, {in.batch, in.length, in.channels, in.width}),
            state_data(call, {grad_next_state, "grad_next_state"}, in),
            call.data<T>({grad_u, "grad_u"}, {in.batch, in.length, in.width}),
            state_data(call, {grad_state, "grad_state"}, in),
            system_data(call, {grad_system, "grad_system"}, in),
            call.data<T>({grad_skip, "grad_skip"}, {in.channels, in.width})};
    });
}

void block_step(Object u_, Object state, Object system, Object skip, Object weight, Object bias,
                Object out_, Object next_state, Object mask) {
    const Tensor u(u_, "x"), out(out_, "out");
    Call call(u);
    call.launch([&]<class T>(T) {
        auto in = recurrence_inputs<T>(call, u.size(0), 1, state, system, skip);
        in.u = call.data<T>(u, {in.batch, in.width});
        if (!mask.is_none()) in.mask = call.data<bool>({mask, "mask"}, {in.batch});
        const Index outputs = out.size(1);
        return BlockStep<T>{in,
                            outputs,
                            call.data<T>({weight, "weight"}, {2 * outputs, in.channels * in.width}),
                            call.data<T>({bias, "bias"}, {2 * outputs}),
                            call.data<T>(out, {in.batch, outputs}),
                            state_data(call, {next_state, "next_state"}, in)};
    });
}

}  // namespace

void bind_ssm(nb::module_& module) {
    const nb::arg _;
    module.def("cauchy_sum", cauchy_sum);
    module.def("dplr_spectrum", dplr_spectrum);
    module.def("dplr_spectrum_backward", dplr_spectrum_backward);
    module.def("diag_kernel", diag_kernel);
    module.def("diag_kernel_backward", diag_kernel_backward);
    module.def("long_conv", long_conv);
    module.def("long_conv_backward", long_conv_backward);
    module.def("recurrence", recurrence, _, _, _, _, _, _, nb::arg("mask").none());
    module.def("recurrence_backward", recurrence_backward, _, _, _, _, _, _, _, _, _, _,
               nb::arg("mask").none());
    module.def("block_step", block_step, _, _, _, _, _, _, _, _, nb::arg("mask").none());
}

}  // namespace s4kit
