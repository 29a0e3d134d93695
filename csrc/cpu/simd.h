// Vectors of the width that this module is built for.
#pragma once

#include <algorithm>
#include <cstring>

#include "../math/complex.h"

#ifdef __AVX2__
#include <immintrin.h>
#endif

namespace s4kit {

template <class T, int bytes = S4KIT_VECTOR_BYTES>
struct VectorOf {
    typedef T type __attribute__((vector_size(bytes)));
};

template <class T>
using Vec = typename VectorOf<T>::type;

template <class T>
constexpr Index lanes = S4KIT_VECTOR_BYTES / sizeof(T);

constexpr Index ceil_div(Index count, Index size) { return (count + size - 1) / size; }

template <class T>
S4KIT_INLINE Vec<T> splat(T value) {
    return value - Vec<T>{};  // subtracting zero is free, and adding it is not
}

template <class T>
S4KIT_INLINE Vec<T> load(const T* source) {
    Vec<T> vector;
    std::memcpy(&vector, source, sizeof vector);
    return vector;
}

template <class T>
S4KIT_INLINE void store(T* target, Vec<T> vector) {
    std::memcpy(target, &vector, sizeof vector);
}

// The first `count` lanes, fewer than all. No other memory is touched, and other lanes load as zero.
#if defined(__AVX512F__) && !defined(__SANITIZE_ADDRESS__)
template <class T>
S4KIT_INLINE __mmask16 first_words(Index count) {
    return __mmask16((1u << count * (sizeof(T) / 4)) - 1);
}

template <class T>
S4KIT_INLINE Vec<T> load_part(const T* source, Index count) {
    return Vec<T>(_mm512_maskz_loadu_ps(first_words<T>(count), source));
}

template <class T>
S4KIT_INLINE void store_part(T* target, Vec<T> vector, Index count) {
    _mm512_mask_storeu_ps(target, first_words<T>(count), __m512(vector));
}
#elif defined(__AVX2__) && !defined(__SANITIZE_ADDRESS__)
template <class T>
S4KIT_INLINE __m256i first_words(Index count) {
    return __m256i(Vec<int>{0, 1, 2, 3, 4, 5, 6, 7} < int(count * (sizeof(T) / 4)));
}

template <class T>
S4KIT_INLINE Vec<T> load_part(const T* source, Index count) {
    return Vec<T>(_mm256_maskload_ps(reinterpret_cast<const float*>(source), first_words<T>(count)));
}

template <class T>
S4KIT_INLINE void store_part(T* target, Vec<T> vector, Index count) {
    _mm256_maskstore_ps(reinterpret_cast<float*>(target), first_words<T>(count), __m256(vector));
}
#else  // also for AddressSanitizer, which does not see into masked instructions
template <class T>
S4KIT_INLINE Vec<T> load_part(const T* source, Index count) {
    T padded[lanes<T>] = {};
    S4KIT_UNROLL
    for (Index i = 0; i < lanes<T> - 1; ++i)
        if (i < count) padded[i] = source[i];
    return load(padded);
}

template <class T>
S4KIT_INLINE void store_part(T* target, Vec<T> vector, Index count) {
    S4KIT_UNROLL
    for (Index i = 0; i < lanes<T> - 1; ++i)
        if (i < count) target[i] = vector[i];
}
#endif

template <class T>
S4KIT_INLINE Vec<T> load(const T* source, Index count) {
    if (count >= lanes<T>) [[likely]] return load(source);
    return load_part(source, std::max<Index>(count, 0));
}

template <class T>
S4KIT_INLINE void store(T* target, Vec<T> vector, Index count) {
    if (count >= lanes<T>) [[likely]] return store(target, vector);
    store_part(target, vector, std::max<Index>(count, 0));
}

// Calls body(column, count). Whole vectors get a constant count, so their loads need no test.
template <class T, class Body>
S4KIT_INLINE void each_vector(Index width, Body body) {
    Index column = 0;
    for (; column + lanes<T> <= width; column += lanes<T>)
        body(column, std::integral_constant<Index, lanes<T>>{});
    if (column < width) body(column, width - column);
}

template <class T>
S4KIT_INLINE Vec<T> gather(const T* source, Index stride, Index count) {
    Vec<T> vector{};
    S4KIT_UNROLL
    for (Index i = 0; i < lanes<T>; ++i)
        if (i < count) vector[i] = source[i * stride];
    return vector;
}

template <class T>
S4KIT_INLINE void scatter(T* target, Index stride, Vec<T> vector, Index count) {
    S4KIT_UNROLL
    for (Index i = 0; i < lanes<T>; ++i)
        if (i < count) target[i * stride] = vector[i];
}

template <class T>
S4KIT_INLINE Complex<Vec<T>> load_pairs(const T* pairs, Index count) {
    return {gather(pairs, 2, count), gather(pairs + 1, 2, count)};
}

template <class T>
S4KIT_INLINE void store_pairs(T* pairs, Complex<Vec<T>> value, Index count) {
    scatter(pairs, 2, value.re, count);
    scatter(pairs + 1, 2, value.im, count);
}

template <class V>
S4KIT_INLINE auto lane_sum(V vector) {
    using T = std::remove_reference_t<decltype(vector[0])>;
    if constexpr (sizeof vector == 2 * sizeof(T)) {
        return T(vector[0] + vector[1]);
    } else {
        typedef T Half __attribute__((vector_size(sizeof(V) / 2)));
        Half halves[2];
        std::memcpy(halves, &vector, sizeof vector);
        return lane_sum(halves[0] + halves[1]);
    }
}

template <class V>
S4KIT_INLINE auto lane_sum(Complex<V> value) {
    return Complex<decltype(lane_sum(value.re))>{lane_sum(value.re), lane_sum(value.im)};
}

}  // namespace s4kit
