// The contract between the binding and a device: one plain struct a job.
//
// Arrays are contiguous and row-major, and the binding has checked their shapes. A trailing 2 is
// (real, imaginary). Outputs arrive uninitialised, and no size is zero.
#pragma once

#include <cstddef>
#include <cstdint>

namespace s4kit {

using Index = std::int64_t;

// The kernels unroll the low-rank algebra. Python composes higher ranks from plain Cauchy sums.
constexpr int max_rank = 4;

// Where a job runs.
class Context {
public:
    int device = 0;
    void* stream = nullptr;
    int threads = 1;

    // Uninitialised memory from torch's allocator, valid until the job ends. Calling thread only.
    template <class T>
    T* scratch(Index count) {
        return static_cast<T*>(allocate(count * Index(sizeof(T))));
    }

protected:
    virtual void* allocate(Index bytes) = 0;
    ~Context() = default;
};

// out[r, m] = Σ_n v[r, n] / (z[r, m] − w[r, n])^power
template <class T>
struct CauchySum {
    Index rows, terms, nodes;
    int power;
    bool z_shared, w_shared;  // one row serves all
    const T* v;               // (rows, terms, 2)
    const T* z;               // (rows or 1, nodes, 2)
    const T* w;               // (rows or 1, terms, 2)
    T* out;                   // (rows, nodes, 2)
};

// x' = (Λ − P P*) x + B u, y = C x, with Λ = −decay + i·frequency. Each mode stands for itself and
// its conjugate. With a mutable T it holds the gradients, and dt's is always (width, modes).
template <class T>
struct Continuous {
    Index channels, width, modes, rank;
    bool dt_tied;
    T* dt;         // (width, 1 if dt_tied else modes)
    T* decay;      // (width, modes)
    T* frequency;  // (width, modes)
    T* B;          // (width, modes, 2)
    T* P;          // (rank, width, modes, 2); null at rank 0
    T* C;          // (channels, width, modes, 2)
};

// The DFT of the bilinear system's kernel, where C holds C(I − Ā^length).
template <class T>
struct DplrSpectrum {
    Continuous<const T> system;
    Index length;
    T* spectrum;  // (channels, width, length / 2 + 1, 2)
};

template <class T>
struct DplrSpectrumBackward {
    Continuous<const T> system;
    Index length;
    const T* grad_spectrum;
    Continuous<T> grad;
};

// kernel[l] = C Ā^l B̄ for a system of rank 0.
template <class T>
struct DiagKernel {
    Continuous<const T> system;
    Index length;
    bool bilinear;  // else zero-order hold
    T* kernel;      // (channels, width, length)
};

template <class T>
struct DiagKernelBackward {
    Continuous<const T> system;
    Index length;
    bool bilinear;
    const T* grad_kernel;
    Continuous<T> grad;
};

// y[t] = skip·u[t] + Σ_l kernel[0, l] u[t − l] + Σ_l kernel[1, l] u[t + 1 + l]
template <class T>
struct ConvInputs {
    Index batch, length, width, directions;
    const T* u;       // (batch, length, width)
    const T* kernel;  // (directions, width, length)
    const T* skip;    // (width)
};

template <class T>
struct LongConv {
    ConvInputs<T> in;
    T* y;  // like u
};

template <class T>
struct LongConvBackward {
    ConvInputs<T> in;
    const T* grad_y;
    T *grad_u, *grad_kernel, *grad_skip;
};

// The discrete system of math/recurrence.h, run over time. Where the mask is false, the state
// stays, y is zero, and u is not used (it may be NaN).
template <class T>
struct RecurrenceInputs {
    Index batch, length, width, modes, rank, channels;
    const T* u;        // (batch, length, width)
    const bool* mask;  // (batch, length), or null
    const T* state;    // (batch, width, 2·modes): real parts, then imaginary parts
    const T* system;   // (width, 2 + 2·rank + channels, 2·modes): rows δ, b, p…, q…, c…
    const T* skip;     // (channels, width)
};

template <class T>
struct Recurrence {
    RecurrenceInputs<T> in;
    T* y;           // (batch, length, channels, width)
    T* next_state;  // like state
};

template <class T>
struct RecurrenceBackward {
    RecurrenceInputs<T> in;
    const T *grad_y, *grad_next_state;
    T *grad_u, *grad_state, *grad_system, *grad_skip;
};

// The default block's whole step for a small batch: a recurrence of length 1, then
// out = GLU(weight · GELU(y) + bias). A masked row's output is for the caller to clear.
template <class T>
struct BlockStep {
    RecurrenceInputs<T> in;
    Index outputs;
    const T* weight;  // (2·outputs, channels·width)
    const T* bias;    // (2·outputs)
    T* out;           // (batch, outputs)
    T* next_state;
};

// Each device defines these, `run` for every job above.
extern const bool runs_on_gpu;

template <class Job>
void run(const Job& job, Context& context);

}  // namespace s4kit

// Forwards `run` for a job, in both precisions, to an overload of `compute`.
#define S4KIT_PROVIDE(Job)                                                         \
    template <>                                                                    \
    void s4kit::run(const s4kit::Job<float>& job, s4kit::Context& context) {       \
        compute(job, context);                                                     \
    }                                                                              \
    template <>                                                                    \
    void s4kit::run(const s4kit::Job<double>& job, s4kit::Context& context) {      \
        compute(job, context);                                                     \
    }
