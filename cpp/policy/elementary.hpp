// Branch-free elementary functions of vectors, with absolute errors below 1e-14.
#pragma once

#include <array>
#include <numbers>

#include "base/simd.hpp"

namespace mcext::lanewise {

using simd::F64;
using simd::I64;
using simd::U64;

// Adding this rounds a double to an integer, which it leaves in the low bits.
inline constexpr double kRounder = 0x1.8p52;

inline F64 all(double value) { return simd::broadcast<F64>(value); }

// NaN stays NaN.
inline F64 clip(F64 x, double low, double high) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  // GCC would compare and blend, in twice as many instructions.
  return _mm256_min_pd(all(high), _mm256_max_pd(all(low), x));
#else
  const F64 raised = all(low) > x ? all(low) : x;
  return all(high) < raised ? all(high) : raised;
#endif
}

// With x = h + k ln(2) / 2, exp(2x) = 2^k exp(2h), and exp(2h) is its [5/5] Pade approximant
// (even + odd) / (even - odd). Then (exp(2x) - 1) / (exp(2x) + 1) takes a single division.
inline F64 tanh(F64 x) {
  x = clip(x, -20, 20);
  const F64 rounded = x * (2 / std::numbers::ln2) + kRounder;
  const F64 h = x - (rounded - kRounder) * (std::numbers::ln2 / 2);
  const F64 square = h * h;
  const F64 even = (15 * square + 420) * square + 945;
  const F64 odd = ((square + 105) * square + 945) * h;
  const F64 above = simd::as<F64>(simd::as<U64>(even + odd) + (simd::as<U64>(rounded) << 52));
  const F64 below = even - odd;
  return (above - below) / (above + below);
}

// The Taylor series of cos(x) (kFirst = 0) or of sin(x) / x (kFirst = 1), for |x| <= pi / 2. Its
// positive and negative terms are summed apart, which halves the chain of dependent operations.
template <int kFirst>
F64 alternating_series(F64 square) {
  constexpr auto kInverseFactorials = [] {
    std::array<std::array<double, 5>, 2> by_sign{};
    double term = 1;
    for (int k = 0; k < 10; ++k) {
      by_sign[k % 2][k / 2] = term;
      term /= (kFirst + 2 * k + 1) * (kFirst + 2 * k + 2);
    }
    return by_sign;
  }();
  const F64 fourth = square * square;
  return simd::polynomial(fourth, kInverseFactorials[0]) -
         square * simd::polynomial(fourth, kInverseFactorials[1]);
}

// x - turns * pi. The high part of pi is short, so that its product is exact.
inline F64 minus_half_turns(F64 x, F64 turns) {
  return x - turns * 0x1.921fb5p1 - turns * 0x1.110b4611a6263p-25;
}

// The same angle in [-pi, pi].
inline F64 wrap(F64 angle) {
  const F64 rounded = angle * (std::numbers::inv_pi / 2) + kRounder;
  return minus_half_turns(angle, 2 * (rounded - kRounder));
}

struct SineCosine {
  F64 sin;
  F64 cos;
};

[[gnu::always_inline]] inline SineCosine sincos(F64 angle) {
  const F64 rounded = angle * std::numbers::inv_pi + kRounder;
  const F64 rest = minus_half_turns(angle, rounded - kRounder);
  const F64 sign = simd::as<F64>(simd::as<U64>(all(1)) | (simd::as<U64>(rounded) << 63));
  return {sign * rest * alternating_series<1>(rest * rest),
          sign * alternating_series<0>(rest * rest)};
}

}  // namespace mcext::lanewise
