#include "base/random.hpp"

#include <algorithm>
#include <array>
#include <numbers>

#include "base/philox.hpp"
#include "base/simd.hpp"
#include "base/views.hpp"

namespace mcext {
namespace {

using simd::as;
using simd::F64;
using simd::U64;

// Four consecutive words of one block a lane.
using Words = std::array<U64, 4>;
constexpr std::size_t kGroupValues = 4 * simd::kLanes64;
constexpr std::size_t kInterleaved = 2;
constexpr std::size_t kBatchGroups = 16;

// 2 atanh(s) / s as a series in s^2.
constexpr auto kLogSeries = [] {
  std::array<double, 10> terms{};
  for (std::size_t k = 0; k < terms.size(); ++k) terms[k] = 2.0 / double(2 * k + 1);
  return terms;
}();

// sin(x) / x as a series in x^2.
constexpr auto kSineSeries = [] {
  std::array<double, 8> terms{1.0};
  for (std::size_t k = 1; k < terms.size(); ++k) {
    terms[k] = -terms[k - 1] / double(2 * k * (2 * k + 1));
  }
  return terms;
}();

F64 uniform(U64 word) { return simd::to_double(word & 0xFFFFFFFF) * 0x1p-32 + 0x1p-33; }

// For normal, positive x = 2^e m, with m between sqrt(1/2) and sqrt(2).
F64 logarithm(F64 x) {
  const U64 one = as<U64>(simd::broadcast<F64>(1.0));
  const U64 lowest = as<U64>(simd::broadcast<F64>(std::numbers::sqrt2 / 2));
  const U64 biased_exponent = (as<U64>(x) + (one - lowest)) >> 52;
  const F64 mantissa = as<F64>(as<U64>(x) - (biased_exponent << 52) + one);
  const F64 s = (mantissa - 1.0) / (mantissa + 1.0);
  return (simd::to_double(biased_exponent) - 1023.0) * std::numbers::ln2 +
         s * simd::polynomial(s * s, kLogSeries);
}

// The cosine and sine of 2 pi uniform(word).
std::array<F64, 2> point_on_circle(U64 word) {
  // Rounding to the nearest quarter turn leaves an angle within pi / 4.
  const U64 rounded = word + (1U << 29);
  const F64 angle =
      (simd::to_double(rounded & ((1U << 30) - 1)) + (0.5 - 0x1p29)) * (0x1p-31 * std::numbers::pi);
  const F64 sine = angle * simd::polynomial(angle * angle, kSineSeries);
  const F64 cosine = simd::sqrt(1.0 - sine * sine);
  const U64 swapped = (as<U64>(sine) ^ as<U64>(cosine)) & -((rounded >> 30) & 1);
  const U64 x_sign = ((rounded + (1U << 30)) >> 31) << 63;
  const U64 y_sign = (rounded >> 31) << 63;
  return {as<F64>(as<U64>(cosine) ^ swapped ^ x_sign), as<F64>(as<U64>(sine) ^ swapped ^ y_sign)};
}

template <class Vector>
constexpr int zip_index(int lane, int half) {
  constexpr int kCount = simd::kLanes<Vector>;
  return half * kCount / 2 + lane / 2 + (lane % 2) * kCount;
}

// a0 b0 a1 b1 ..., from the low (0) or high (1) halves of a and b.
template <int kHalf, class Vector>
Vector zip(Vector a, Vector b) {
  return [&]<int... kLane>(std::integer_sequence<int, kLane...>) {
    return __builtin_shufflevector(a, b, zip_index<Vector>(kLane, kHalf)...);
  }(std::make_integer_sequence<int, simd::kLanes<Vector>>{});
}

// Stores lane 0 of a, b, c and d, then lane 1 of each, and so on.
void store_transposed(double* out, F64 a, F64 b, F64 c, F64 d) {
  simd::store(out, zip<0>(zip<0>(a, c), zip<0>(b, d)));
  simd::store(out + simd::kLanes64, zip<1>(zip<0>(a, c), zip<0>(b, d)));
  simd::store(out + 2 * simd::kLanes64, zip<0>(zip<1>(a, c), zip<1>(b, d)));
  simd::store(out + 3 * simd::kLanes64, zip<1>(zip<1>(a, c), zip<1>(b, d)));
}

void write_words(std::span<const Words> groups, std::uint32_t* out) {
  for (const auto& [a, b, c, d] : groups) {
    const U64 low = (a & 0xFFFFFFFF) | (b << 32);
    const U64 high = (c & 0xFFFFFFFF) | (d << 32);
    simd::store(out, as<simd::U32>(zip<0>(low, high)));
    simd::store(out + simd::kLanes32, as<simd::U32>(zip<1>(low, high)));
    out += kGroupValues;
  }
}

void write_uniform(std::span<const Words> groups, double* out) {
  for (const auto& [a, b, c, d] : groups) {
    store_transposed(out, uniform(a), uniform(b), uniform(c), uniform(d));
    out += kGroupValues;
  }
}

// Two short loops, not one long one, so that the CPU overlaps several iterations of each.
void write_normal(std::span<const Words> groups, double* out) {
  std::array<std::array<F64, 2>, kBatchGroups> radii;
  for (std::size_t group = 0; group < groups.size(); ++group) {
    radii[group] = {simd::sqrt(-2.0 * logarithm(uniform(groups[group][0]))),
                    simd::sqrt(-2.0 * logarithm(uniform(groups[group][2])))};
  }
  for (std::size_t group = 0; group < groups.size(); ++group) {
    const auto [x0, y0] = point_on_circle(groups[group][1]);
    const auto [x1, y1] = point_on_circle(groups[group][3]);
    const auto [r0, r1] = radii[group];
    store_transposed(out + group * kGroupValues, r0 * x0, r0 * y0, r1 * x1, r1 * y1);
  }
}

void draw_groups(const Stream& stream, std::uint64_t block, std::span<Words> groups) {
  const auto major = simd::broadcast<U64>(stream.major);
  const auto minor = simd::broadcast<U64>(stream.minor);
  U64 blocks = simd::iota<U64>() + block;
  for (std::size_t group = 0; group < groups.size(); group += kInterleaved) {
    std::array<Words, kInterleaved> counters;
    for (Words& counter : counters) {
      counter = philox_counter(major, minor, blocks);
      blocks += simd::kLanes64;
    }
    philox(counters, stream.seed);
    for (std::size_t offset = 0; offset < kInterleaved; ++offset) {
      for (std::size_t word = 0; word < 4; ++word) {
        groups[group + offset][word] = counters[offset][word];
      }
    }
  }
}

template <auto kWrite, class Value>
void fill(const Stream& stream, std::uint64_t first, std::span<Value> out) {
  std::array<Words, kBatchGroups> words;
  std::array<Value, kBatchGroups * kGroupValues> ragged;
  while (!out.empty()) {
    const std::size_t skipped = first % 4;
    const std::size_t count = std::min(out.size(), ragged.size() - skipped);
    const std::size_t groups = divide_up(skipped + count, kGroupValues);
    const bool whole = count == groups * kGroupValues;
    draw_groups(stream, first / 4, {words.data(), round_up(groups, kInterleaved)});
    kWrite({words.data(), groups}, whole ? out.data() : ragged.data());
    if (!whole) std::copy_n(ragged.begin() + skipped, count, out.begin());
    first += count;
    out = out.subspan(count);
  }
}

}  // namespace

void fill_words(const Stream& stream, std::uint64_t first, std::span<std::uint32_t> out) {
  fill<write_words>(stream, first, out);
}

void fill_uniform(const Stream& stream, std::uint64_t first, std::span<double> out) {
  fill<write_uniform>(stream, first, out);
}

void fill_normal(const Stream& stream, std::uint64_t first, std::span<double> out) {
  fill<write_normal>(stream, first, out);
}

}  // namespace mcext
