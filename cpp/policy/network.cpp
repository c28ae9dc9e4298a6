#include "policy/network.hpp"

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "policy/elementary.hpp"

namespace mcext::lanewise {
namespace {

constexpr std::size_t kMostInterleaved = 1000;
constexpr std::size_t kSharingLanes = 4;

// kUnits outputs of an affine layer. `weights` points at the first one's column.
template <std::size_t kUnits>
void interleaved_units(std::span<const Block> inputs, const Block* weights, std::size_t width,
                       Block* outputs) {
  std::array<std::array<F64, kVectors>, kUnits> sums;
  const Block* bias = weights + inputs.size() * width;
  for (std::size_t unit = 0; unit < kUnits; ++unit) {
    for (std::size_t v = 0; v < kVectors; ++v) sums[unit][v] = bias[unit][v];
  }
  for (const Block& input : inputs) {
    for (std::size_t v = 0; v < kVectors; ++v) {
      for (std::size_t unit = 0; unit < kUnits; ++unit) {
        sums[unit][v] = multiply_add(input[v], weights[unit][v], sums[unit][v]);
      }
    }
    weights += width;
  }
  for (std::size_t unit = 0; unit < kUnits; ++unit) {
    for (std::size_t v = 0; v < kVectors; ++v) outputs[unit][v] = sums[unit][v];
  }
}

// An affine layer that several lanes share. A lane's inputs and outputs lie `stride` apart.
struct SharedLayer {
  const double* weights;
  const double* inputs;
  double* outputs;
  std::size_t input_count;
  std::size_t width;
  std::size_t stride;

  // Computes the units from `unit` on in tiles of kCount `Units`, which are vectors or doubles,
  // and returns the first that is left over.
  template <std::size_t kSharing, class Units, std::size_t kCount>
  std::size_t tiles(std::size_t unit) const {
    constexpr std::size_t kStep = std::is_same_v<Units, F64> ? simd::kLanes64 : 1;
    for (; unit + kCount * kStep <= width; unit += kCount * kStep) {
      const auto weight = [&](std::size_t row, std::size_t k) {
        Units units;
        std::memcpy(&units, weights + row * width + unit + k * kStep, sizeof(units));
        return units;
      };
      std::array<Units, kSharing * kCount> sums;
      for (std::size_t j = 0; j < sums.size(); ++j) sums[j] = weight(input_count, j % kCount);
      for (std::size_t i = 0; i < input_count; ++i) {
        for (std::size_t j = 0; j < sums.size(); ++j) {
          const Units input = inputs[j / kCount * stride + i] - Units{};
          sums[j] = multiply_add(input, weight(i, j % kCount), sums[j]);
        }
      }
      for (std::size_t j = 0; j < sums.size(); ++j) {
        const Units sum = sums[j];
        std::memcpy(outputs + j / kCount * stride + unit + j % kCount * kStep, &sum, sizeof(sum));
      }
    }
    return unit;
  }

  template <std::size_t kSharing>
  void apply() const {
    std::size_t unit = tiles<kSharing, F64, 8 / kSharing>(0);
    unit = tiles<kSharing, F64, 1>(unit);
    tiles<kSharing, double, 1>(unit);
  }
};

}  // namespace

Networks::Networks(std::span<const std::size_t> widths, std::size_t weight_count) {
  for (const std::size_t width : widths) activations_.emplace_back(width);
  if (weight_count <= kMostInterleaved) {
    interleaved_.resize(weight_count);
  } else {
    stride_ = round_up(*std::max_element(widths.begin(), widths.end()), kLanes);
    lane_inputs_.resize(kSharingLanes * stride_);
    lane_outputs_.resize(kSharingLanes * stride_);
  }
}

void Networks::assign(std::size_t lane, const double* weights) {
  if (weights != nullptr && weights != assigned_[lane]) {
    for (std::size_t i = 0; i < interleaved_.size(); ++i) interleaved_[i].set(lane, weights[i]);
  }
  assigned_[lane] = weights;
}

std::span<const Block> Networks::forward() {
  if (interleaved_.empty()) {
    forward_by_candidate();
  } else {
    forward_side_by_side();
  }
  return activations_.back();
}

void Networks::forward_side_by_side() {
  const Block* weights = interleaved_.data();
  for (std::size_t layer = 1; layer < activations_.size(); ++layer) {
    const std::span<const Block> inputs = activations_[layer - 1];
    const std::span<Block> outputs = activations_[layer];
    const std::size_t width = outputs.size();
    std::size_t unit = 0;
    for (; unit + 2 <= width; unit += 2) {
      interleaved_units<2>(inputs, weights + unit, width, &outputs[unit]);
    }
    if (unit < width) interleaved_units<1>(inputs, weights + unit, width, &outputs[unit]);
    weights += (inputs.size() + 1) * width;
    if (layer + 1 == activations_.size()) break;
    for (Block& output : outputs) {
      for (F64& vector : output.vectors) vector = tanh(vector);
    }
  }
}

void Networks::forward_by_candidate() {
  std::array<const double*, kLanes> waiting = assigned_;
  for (std::size_t first = 0; first < kLanes; ++first) {
    if (waiting[first] == nullptr) continue;
    std::array<std::size_t, kSharingLanes> sharing{};
    sharing.fill(first);
    std::size_t count = 1;
    for (std::size_t lane = first + 1; lane < kLanes && count < kSharingLanes; ++lane) {
      if (waiting[lane] != waiting[first]) continue;
      sharing[count++] = lane;
      waiting[lane] = nullptr;
    }
    if (count == 1) {
      forward_lanes<1>({first});
    } else {
      forward_lanes(sharing);
    }
  }
}

template <std::size_t kCount>
void Networks::forward_lanes(const std::array<std::size_t, kCount>& lanes) {
  const double* weights = assigned_[lanes[0]];
  double *inputs = lane_inputs_.data(), *outputs = lane_outputs_.data();
  std::size_t count = activations_.front().size();
  for (std::size_t k = 0; k < kCount; ++k) {
    for (std::size_t i = 0; i < count; ++i)
      inputs[k * stride_ + i] = activations_[0][i].get(lanes[k]);
  }
  for (std::size_t layer = 1; layer < activations_.size(); ++layer) {
    const std::size_t width = activations_[layer].size();
    SharedLayer{weights, inputs, outputs, count, width, stride_}.apply<kCount>();
    weights += (count + 1) * width;
    count = width;
    if (layer + 1 == activations_.size()) break;
    for (std::size_t k = 0; k < kCount; ++k) {
      for (std::size_t at = k * stride_; at < k * stride_ + width; at += simd::kLanes64) {
        simd::store(inputs + at, tanh(simd::load<F64>(outputs + at)));
      }
    }
  }
  for (std::size_t k = 0; k < kCount; ++k) {
    for (std::size_t i = 0; i < count; ++i) {
      activations_.back()[i].set(lanes[k], outputs[k * stride_ + i]);
    }
  }
}

}  // namespace mcext::lanewise
