// Philox4x32-10 (Salmon, Moraes, Dror and Shaw 2011), for one counter or one a vector lane.
#pragma once

#include <array>
#include <cstdint>

#include "base/random.hpp"
#include "base/simd.hpp"

namespace mcext {

inline std::uint64_t philox_product(std::uint64_t word, std::uint32_t multiplier) {
  return (word & 0xFFFFFFFF) * multiplier;
}

inline simd::U64 philox_product(simd::U64 words, std::uint32_t multiplier) {
  return simd::multiply_low_halves(words, simd::broadcast<simd::U64>(multiplier));
}

// Replaces each counter by its four random words. `Word` is std::uint64_t or simd::U64. Only the
// low 32 bits of a word count, going in and coming out. Several counters at once hide the
// latency of the multiplications.
template <class Word, std::size_t kCount>
[[gnu::always_inline]] inline void philox(std::array<std::array<Word, 4>, kCount>& counters,
                                          std::uint64_t seed) {
  std::uint64_t key_low = seed;
  std::uint64_t key_high = seed >> 32;
#pragma GCC unroll 10
  for (int round = 0; round < 10; ++round) {
#pragma GCC unroll 8
    for (auto& words : counters) {
      const Word first = philox_product(words[0], 0xD2511F53);
      const Word second = philox_product(words[2], 0xCD9E8D57);
      words = {(second >> 32) ^ (words[1] ^ key_low), second, (first >> 32) ^ (words[3] ^ key_high),
               first};
    }
    key_low += 0x9E3779B9;
    key_high += 0xBB67AE85;
  }
}

// The counter of words 4 * block to 4 * block + 3 of the stream (major, minor).
template <class Word>
std::array<Word, 4> philox_counter(Word major, Word minor, Word block) {
  return {block, minor, major, major >> 32};
}

// Words 4 * block to 4 * block + 3 of a stream.
inline std::array<std::uint32_t, 4> random_block(const Stream& stream, std::uint32_t block) {
  std::array<std::array<std::uint64_t, 4>, 1> counters{
      philox_counter<std::uint64_t>(stream.major, stream.minor, block)};
  philox(counters, stream.seed);
  const auto& [a, b, c, d] = counters[0];
  return {std::uint32_t(a), std::uint32_t(b), std::uint32_t(c), std::uint32_t(d)};
}

}  // namespace mcext
