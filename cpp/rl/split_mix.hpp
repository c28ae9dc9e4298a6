// SplitMix64 (Steele, Lea and Flood 2014) as a counter-based generator. Control draws one value at
// a time, where it costs two multiplications against Philox's twenty.
#pragma once

#include <cstdint>

namespace mcext {

// Value `index` of the stream `key`. It can be the key of another stream.
inline std::uint64_t split_mix(std::uint64_t key, std::uint64_t index) {
  std::uint64_t bits = key + (index + 1) * 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

inline std::uint32_t high_word(std::uint64_t bits) { return std::uint32_t(bits >> 32); }

}  // namespace mcext
