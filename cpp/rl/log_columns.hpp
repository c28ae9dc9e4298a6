// Passes over the columns of a log that need no target policy.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

namespace mcext::logged {

// The slot of each step's state and action, in a table of `size` slots.
struct Slots {
  std::span<const std::int32_t> row;
  std::span<const std::int32_t> column;
  std::size_t stride = 0;
  std::size_t size = 0;

  // Callers pass indices in range. The limit keeps a damaged array from reading past the table.
  std::size_t operator[](std::size_t step) const {
    return std::min(std::uint32_t(row[step]) * stride + std::uint32_t(column[step]), size - 1);
  }
};

// Throws unless the offsets rise from 0 to `steps`.
std::size_t longest_episode(std::span<const std::int64_t> offsets, std::size_t steps);

// The first episode that starts at or after `step`.
std::size_t episode_from(std::span<const std::int64_t> offsets, std::size_t step);

// G[t] = r[t] + gamma * G[t + 1] within each episode.
void returns(std::span<const std::int64_t> offsets, std::span<const double> reward, double gamma,
             int threads, std::span<double> out);

// How many steps fall in each slot, and whether one of them has propensity 1. `propensity` may be
// empty.
void count_slots(const Slots& slots, std::span<const double> propensity, int threads,
                 std::span<std::int64_t> counts, std::span<bool> certain);

}  // namespace mcext::logged
