// Vectors as wide as the CPU level being compiled. Arithmetic, comparisons, `[]` and `?:` are the
// compiler's own; only what it cannot express is here. Never include this from a binding.
#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#ifdef __SSE2__
#include <immintrin.h>
#endif

namespace mcext::simd {

#if defined(__AVX512F__)
inline constexpr std::size_t kBytes = 64;
#elif defined(__AVX2__)
inline constexpr std::size_t kBytes = 32;
#else
inline constexpr std::size_t kBytes = 16;
#endif

inline constexpr std::size_t kLanes64 = kBytes / 8;
inline constexpr std::size_t kLanes32 = kBytes / 4;

using F64 [[gnu::vector_size(kBytes)]] = double;
using F32 [[gnu::vector_size(kBytes)]] = float;
using U64 [[gnu::vector_size(kBytes)]] = std::uint64_t;
using I64 [[gnu::vector_size(kBytes)]] = std::int64_t;
using U32 [[gnu::vector_size(kBytes)]] = std::uint32_t;
using I32 [[gnu::vector_size(kBytes)]] = std::int32_t;

template <class Vector>
using Lane = std::remove_cvref_t<decltype(std::declval<Vector>()[0])>;

template <class Vector>
inline constexpr std::size_t kLanes = sizeof(Vector) / sizeof(Lane<Vector>);

template <class Vector>
Vector load(const Lane<Vector>* source) {
  Vector vector;
  std::memcpy(&vector, source, sizeof(Vector));
  return vector;
}

template <class Vector>
void store(Lane<Vector>* target, Vector vector) {
  std::memcpy(target, &vector, sizeof(Vector));
}

template <class Vector>
Vector broadcast(Lane<Vector> value) {
  return value - Vector{};
}

// 0, 1, 2, ...
template <class Vector>
Vector iota() {
  Vector vector{};
  for (std::size_t lane = 0; lane < kLanes<Vector>; ++lane) vector[lane] = lane;
  return vector;
}

// The same bits as another vector type.
template <class To, class From>
To as(From vector) {
  return __builtin_bit_cast(To, vector);
}

template <class Vector>
Lane<Vector> sum(Vector vector) {
  Lane<Vector> total = vector[0];
  for (std::size_t lane = 1; lane < kLanes<Vector>; ++lane) total += vector[lane];
  return total;
}

template <class Vector>
Vector sqrt(Vector vector) {
  for (std::size_t lane = 0; lane < kLanes<Vector>; ++lane) vector[lane] = std::sqrt(vector[lane]);
  return vector;
}

// The 64-bit products of each lane's low 32 bits.
inline U64 multiply_low_halves(U64 left, U64 right) {
#if defined(__AVX512F__)
  return as<U64>(_mm512_maskz_mul_epu32(0xFF, as<__m512i>(left), as<__m512i>(right)));
#elif defined(__AVX2__)
  return as<U64>(_mm256_mul_epu32(as<__m256i>(left), as<__m256i>(right)));
#elif defined(__SSE2__)
  return as<U64>(_mm_mul_epu32(as<__m128i>(left), as<__m128i>(right)));
#else
  return (left & 0xFFFFFFFF) * (right & 0xFFFFFFFF);
#endif
}

// Exact for integers below 2^52. Only AVX-512 has an instruction for it.
inline F64 to_double(U64 integers) {
  return as<F64>(integers | as<U64>(broadcast<F64>(0x1p52))) - 0x1p52;
}

// Coefficients from the constant term up. Estrin's scheme: its chain of dependent operations is
// much shorter than Horner's.
template <class Vector, class Coefficient, std::size_t kTerms>
[[gnu::always_inline]] inline Vector polynomial(Vector x,
                                                const std::array<Coefficient, kTerms>& terms) {
  if constexpr (kTerms == 1) {
    return terms[0] - Vector{};
  } else {
    std::array<Vector, (kTerms + 1) / 2> paired;
#pragma GCC unroll 16
    for (std::size_t k = 0; k < kTerms / 2; ++k) paired[k] = terms[2 * k] + terms[2 * k + 1] * x;
    if constexpr (kTerms % 2 == 1) paired.back() = terms.back() - Vector{};
    return polynomial(x * x, paired);
  }
}

}  // namespace mcext::simd
