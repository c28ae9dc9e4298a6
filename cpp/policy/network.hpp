// A tanh network for each lane of a block of episodes.
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include "base/simd.hpp"
#include "base/views.hpp"

namespace mcext::lanewise {

// A step is one long chain of dependent operations, so several vectors are kept in flight.
inline constexpr std::size_t kVectors = simd::kLanes64 == 8 ? 2 : 4;
inline constexpr std::size_t kLanes = kVectors * simd::kLanes64;

// One number for each episode in flight.
struct Block {
  std::array<simd::F64, kVectors> vectors{};

  simd::F64& operator[](std::size_t vector) { return vectors[vector]; }
  const simd::F64& operator[](std::size_t vector) const { return vectors[vector]; }

  double get(std::size_t lane) const {
    return vectors[lane / simd::kLanes64][lane % simd::kLanes64];
  }
  void set(std::size_t lane, double value) {
    vectors[lane / simd::kLanes64][lane % simd::kLanes64] = value;
  }
};

class Networks {
 public:
  Networks(std::span<const std::size_t> widths, std::size_t weight_count);

  // Gives a lane its weights, which must outlive their use. Null leaves the lane idle.
  void assign(std::size_t lane, const double* weights);

  std::span<Block> inputs() { return activations_.front(); }
  std::span<const Block> forward();

 private:
  void forward_side_by_side();
  void forward_by_candidate();
  template <std::size_t kCount>
  void forward_lanes(const std::array<std::size_t, kCount>& lanes);

  std::vector<Buffer<Block>> activations_;
  std::array<const double*, kLanes> assigned_{};
  // A small network's weights, copied so that a vector holds one weight of several lanes. Copies
  // of a large one would overflow the cache: it runs in place, in vectors of units, for a few
  // lanes that share it. Both ways add in the same order.
  Buffer<Block> interleaved_;
  std::size_t stride_ = 0;
  Buffer<double> lane_inputs_;
  Buffer<double> lane_outputs_;
};

}  // namespace mcext::lanewise
