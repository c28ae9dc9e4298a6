// Scores networks by the episodes that they play.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <span>
#include <string_view>
#include <vector>

#include "base/bit_generator.hpp"
#include "base/views.hpp"

namespace mcext {

// A smaller discount counts as 0, since subnormal numbers are slow on some processors.
inline constexpr double kLeastDiscount = 1e-200;

// The conditions that every candidate meets; reference/policy/trial.py describes them.
struct Trial {
  // One candidate a row. Each layer is an (inputs, outputs) matrix followed by a bias.
  Matrix<const double> weights;
  std::vector<std::size_t> widths;
  std::span<const double> mean;
  std::span<const double> scale;
  std::uint64_t seed = 0;
  std::uint64_t first = 0;
  std::size_t episodes = 0;
  std::int64_t max_steps = 0;
  double gamma = 1;
};

// One row a candidate, all zero on entry.
struct Outcomes {
  Matrix<double> returns;
  std::span<std::int64_t> steps;
  std::span<std::int64_t> cut;
  Matrix<double> sums;
  Matrix<double> squares;
};

// Throws std::invalid_argument if the task is unknown or the network does not fit it.
void play_classic(std::string_view task, const Trial& trial, const Outcomes& outcomes, int threads);

struct ClassicStep {
  std::vector<double> state;
  std::vector<double> observation;
  double reward = 0;
  bool terminated = false;
};

ClassicStep step_classic(std::string_view task, std::span<const double> state, double action);

// The user's functions. Each returns a negative number on failure; `step` returns a positive one
// when the episode terminates.
struct Simulator {
  int (*reset)(double* state, BitGenerator* rng) = nullptr;
  int (*step)(double* state, const double* action, double* reward, BitGenerator* rng) = nullptr;
  // The network sees the first of these numbers.
  std::size_t state_size = 0;
  // The bounds of continuous actions; empty when the action is the index of the largest output.
  std::span<const double> low;
  std::span<const double> high;
};

struct SimulatorFailure : std::exception {
  SimulatorFailure(std::size_t candidate, std::size_t episode)
      : candidate(candidate), episode(episode) {}
  std::size_t candidate;
  std::size_t episode;
};

// Throws SimulatorFailure.
void play_simulator(const Simulator& simulator, const Trial& trial, const Outcomes& outcomes,
                    int threads);

}  // namespace mcext
