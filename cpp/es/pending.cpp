#include "es/pending.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>
#include <vector>

#include "base/simd.hpp"

namespace mcext {
namespace {

constexpr std::uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;

std::uint64_t product_of_halves(std::uint64_t word) { return (word & 0xFFFFFFFF) * (word >> 32); }

simd::U64 product_of_halves(simd::U64 words) {
  return simd::multiply_low_halves(words, words >> 32);
}

// One round would leave sums over small whole numbers nearly linear, and so prone to collide.
template <class Word>
Word scramble(Word word) {
  for (int round = 0; round < 2; ++round) {
    word = product_of_halves(word) + ((word >> 32) | (word << 32));
  }
  return word;
}

template <bool kCopy>
std::uint64_t hash(std::size_t first, std::span<const double> coordinates, double* copy) {
  simd::U64 sums{};
  simd::U64 keys = simd::iota<simd::U64>() * kGoldenRatio + (first + 1) * kGoldenRatio;
  std::size_t i = 0;
  // Adding 0.0 turns -0.0 into 0.0, which it equals.
  for (; i + simd::kLanes64 <= coordinates.size(); i += simd::kLanes64) {
    const auto values = simd::load<simd::F64>(&coordinates[i]);
    if constexpr (kCopy) simd::store(copy + i, values);
    sums += scramble(simd::as<simd::U64>(values + 0.0) + keys);
    keys += simd::kLanes64 * kGoldenRatio;
  }
  std::uint64_t sum = simd::sum(sums);
  // The second condition only tells the compiler that this loop is too short to vectorise.
  for (std::size_t lane = 1; i < coordinates.size() && lane < simd::kLanes64; ++i, ++lane) {
    if constexpr (kCopy) copy[i] = coordinates[i];
    const std::uint64_t key = (first + i + 1) * kGoldenRatio;
    sum += scramble(std::bit_cast<std::uint64_t>(coordinates[i] + 0.0) + key);
  }
  return sum;
}

}  // namespace

std::uint64_t fingerprint(std::size_t first, std::span<const double> coordinates) {
  return hash<false>(first, coordinates, nullptr);
}

std::uint64_t copy_and_fingerprint(std::size_t first, std::span<const double> coordinates,
                                   double* copy) {
  return hash<true>(first, coordinates, copy);
}

void Pending::match(std::span<const std::uint64_t> told, std::span<std::int64_t> draws) const {
  if (std::ranges::equal(told, drawn)) return std::iota(draws.begin(), draws.end(), 0);

  using Entry = std::pair<std::uint64_t, std::int64_t>;
  std::vector<Entry> known;
  known.reserve(drawn.size() + injected.size());
  for (const std::uint64_t print : drawn) known.emplace_back(print, known.size());
  for (const std::uint64_t print : injected) known.emplace_back(print, kInjected);
  std::ranges::sort(known);
  std::vector<std::size_t> times_told(known.size());
  for (std::size_t row = 0; row < told.size(); ++row) {
    const auto [begin, end] = std::ranges::equal_range(known, told[row], {}, &Entry::first);
    if (begin == end) {
      draws[row] = kForeign;
    } else {
      const std::size_t earlier = times_told[begin - known.begin()]++;
      draws[row] = begin[std::min<std::ptrdiff_t>(earlier, end - begin - 1)].second;
    }
  }
}

void Pending::clear() {
  drawn.clear();
  injected.clear();
}

void Pending::exchange(Archive& archive) {
  archive.growing("drawn", drawn);
  archive.growing("injected", injected);
}

}  // namespace mcext
