#include "policy/network.hpp"

#include <algorithm>

#include "policy/elementary.hpp"

namespace mcext::lanewise {
namespace {

constexpr std::size_t kMostInterleaved = 2048;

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
        sums[unit][v] += input[v] * weights[unit][v];
      }
    }
    weights += width;
  }
  for (std::size_t unit = 0; unit < kUnits; ++unit) {
    for (std::size_t v = 0; v < kVectors; ++v) outputs[unit][v] = sums[unit][v];
  }
}

// The same for one lane: kCount values of `Units`, a vector of outputs or a single one.
template <class Units, std::size_t kCount>
void lane_units(std::span<const double> inputs, const double* weights, std::size_t width,
                double* outputs) {
  constexpr std::size_t kStride = sizeof(Units) / sizeof(double);
  const auto load = [](const double* source) {
    Units units;
    std::memcpy(&units, source, sizeof(units));
    return units;
  };
  std::array<Units, kCount> sums;
  const double* bias = weights + inputs.size() * width;
  for (std::size_t k = 0; k < kCount; ++k) sums[k] = load(bias + k * kStride);
  for (const double input : inputs) {
    for (std::size_t k = 0; k < kCount; ++k) sums[k] += input * load(weights + k * kStride);
    weights += width;
  }
  std::memcpy(outputs, sums.data(), sizeof(sums));
}

void lane_layer(std::span<const double> inputs, const double* weights, std::size_t width,
                double* outputs) {
  std::size_t unit = 0;
  for (; unit + 8 * simd::kLanes64 <= width; unit += 8 * simd::kLanes64) {
    lane_units<F64, 8>(inputs, weights + unit, width, outputs + unit);
  }
  for (; unit + 2 * simd::kLanes64 <= width; unit += 2 * simd::kLanes64) {
    lane_units<F64, 2>(inputs, weights + unit, width, outputs + unit);
  }
  for (; unit + 2 <= width; unit += 2) {
    lane_units<double, 2>(inputs, weights + unit, width, outputs + unit);
  }
  if (unit < width) lane_units<double, 1>(inputs, weights + unit, width, outputs + unit);
}

}  // namespace

Networks::Networks(std::span<const std::size_t> widths, std::size_t weight_count) {
  for (const std::size_t width : widths) activations_.emplace_back(width);
  if (weight_count <= kMostInterleaved) {
    interleaved_.resize(weight_count);
  } else {
    lane_inputs_.resize(round_up(*std::max_element(widths.begin(), widths.end()), simd::kLanes64));
    lane_outputs_.resize(lane_inputs_.size());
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
    for (std::size_t lane = 0; lane < kLanes; ++lane) {
      if (assigned_[lane] != nullptr) forward_lane(lane);
    }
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

void Networks::forward_lane(std::size_t lane) {
  const double* weights = assigned_[lane];
  std::size_t count = activations_.front().size();
  for (std::size_t i = 0; i < count; ++i) lane_inputs_[i] = activations_.front()[i].get(lane);
  for (std::size_t layer = 1; layer < activations_.size(); ++layer) {
    const std::size_t width = activations_[layer].size();
    lane_layer({lane_inputs_.data(), count}, weights, width, lane_outputs_.data());
    weights += (count + 1) * width;
    count = width;
    if (layer + 1 == activations_.size()) break;
    for (std::size_t unit = 0; unit < width; unit += simd::kLanes64) {
      simd::store(&lane_inputs_[unit], tanh(simd::load<F64>(&lane_outputs_[unit])));
    }
  }
  for (std::size_t i = 0; i < count; ++i) activations_.back()[i].set(lane, lane_outputs_[i]);
}

}  // namespace mcext::lanewise
