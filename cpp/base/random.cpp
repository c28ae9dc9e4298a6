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

// log(x) = e log(2) + 2 atanh(s), for x = 2^e m with m near 1 and s = (m - 1) / (m + 1).
struct ReducedLogarithm {
  F64 exponent;
  F64 s;
};

ReducedLogarithm reduce_logarithm(F64 x) {
  const U64 one = as<U64>(simd::broadcast<F64>(1.0));
  const U64 lowest = as<U64>(simd::broadcast<F64>(std::numbers::sqrt2 / 2));
  const U64 biased_exponent = (as<U64>(x) + (one - lowest)) >> 52;
  const F64 mantissa = as<F64>(as<U64>(x) - (biased_exponent << 52) + one);
  return {simd::to_double(biased_exponent) - 1023.0, (mantissa - 1.0) / (mantissa + 1.0)};
}

F64 logarithm(const ReducedLogarithm& x) {
  return x.exponent * std::numbers::ln2 + x.s * simd::polynomial(x.s * x.s, kLogSeries);
}

// The angle 2 pi uniform(word) is a number of quarter turns, in the top two of these 32 bits, plus
// a remainder within pi / 4.
U64 round_to_quarter(U64 word) { return word + (1U << 29); }

F64 sine_of_remainder(U64 word) {
  const F64 angle = (simd::to_double(round_to_quarter(word) & ((1U << 30) - 1)) + (0.5 - 0x1p29)) *
                    (0x1p-31 * std::numbers::pi);
  return angle * simd::polynomial(angle * angle, kSineSeries);
}

std::array<F64, 2> add_quarter_turns(U64 word, F64 x, F64 y) {
  const U64 quarters = round_to_quarter(word) >> 30;
  const U64 swapped = (as<U64>(x) ^ as<U64>(y)) & -(quarters & 1);
  const U64 x_sign = ((quarters + 1) >> 1) << 63;
  const U64 y_sign = (quarters >> 1) << 63;
  return {as<F64>(as<U64>(x) ^ swapped ^ x_sign), as<F64>(as<U64>(y) ^ swapped ^ y_sign)};
}

// Stores lane 0 of each vector, then lane 1 of each, and so on. Going through 16-byte pairs avoids
// shuffles between the halves of a register, which are slow.
template <class Vector, std::size_t kCount>
void store_transposed(void* out, const std::array<Vector, kCount>& vectors) {
  using Pair [[gnu::vector_size(16)]] = simd::Lane<Vector>;
  auto* bytes = static_cast<std::byte*>(out);
  for (std::size_t lane = 0; lane < simd::kLanes64; ++lane) {
    for (std::size_t k = 0; k < kCount; k += 2, bytes += sizeof(Pair)) {
      const Pair pair{vectors[k][lane], vectors[k + 1][lane]};
      std::memcpy(bytes, &pair, sizeof(Pair));
    }
  }
}

void write_words(std::span<const Words> groups, std::uint32_t* out) {
  for (const auto& [a, b, c, d] : groups) {
    store_transposed(out, std::array{(a & 0xFFFFFFFF) | (b << 32), (c & 0xFFFFFFFF) | (d << 32)});
    out += kGroupValues;
  }
}

void write_uniform(std::span<const Words> groups, double* out) {
  for (const auto& [a, b, c, d] : groups) {
    store_transposed(out, std::array{uniform(a), uniform(b), uniform(c), uniform(d)});
    out += kGroupValues;
  }
}

// Short loops, not one long one, so that the CPU overlaps many iterations of each.
void write_normal(std::span<const Words> groups, double* out) {
  const std::size_t pairs = 2 * groups.size();
  const auto word = [&](std::size_t pair, int member) {
    return groups[pair / 2][2 * (pair % 2) + member];
  };
  std::array<ReducedLogarithm, 2 * kBatchGroups> reduced;
  std::array<F64, 2 * kBatchGroups> radius, sine;
  std::array<std::array<F64, 2>, 2 * kBatchGroups> points;
  for (std::size_t k = 0; k < pairs; ++k) reduced[k] = reduce_logarithm(uniform(word(k, 0)));
  for (std::size_t k = 0; k < pairs; ++k) radius[k] = -2.0 * logarithm(reduced[k]);
  for (std::size_t k = 0; k < pairs; ++k) {
    sine[k] = sine_of_remainder(word(k, 1));
    radius[k] = simd::sqrt(radius[k]);
  }
  for (std::size_t k = 0; k < pairs; ++k) {
    const F64 cosine = simd::sqrt(1.0 - sine[k] * sine[k]);
    points[k] = add_quarter_turns(word(k, 1), radius[k] * cosine, radius[k] * sine[k]);
  }
  for (std::size_t k = 0; k < pairs; k += 2) {
    store_transposed(out,
                     std::array{points[k][0], points[k][1], points[k + 1][0], points[k + 1][1]});
    out += kGroupValues;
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
