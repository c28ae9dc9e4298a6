// Monte-Carlo control by sample averages: Sutton and Barto, sections 5.3, 5.4 and 5.7.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "rl/action_values.hpp"
#include "rl/alias.hpp"
#include "rl/model.hpp"

namespace mcext {

struct ControlSettings {
  std::uint64_t seed;
  double gamma;
  std::uint32_t max_steps;
  bool exploring_starts;
  bool off_policy;
  bool bootstrap;  // Whether a cut episode ends with its last state's estimate, or with 0.
};

// Episodes `first` to `first + count`, with the policy improved after every `batch` of them.
struct Stretch {
  std::uint64_t first;
  std::uint64_t count;
  std::uint64_t batch;
};

struct Played {
  std::uint64_t steps = 0;
  std::uint64_t cut = 0;
  double reward = 0;

  void add(const Played& other) {
    steps += other.steps;
    cut += other.cut;
    reward += other.reward;
  }
};

// An environment that has no model.
struct Stepper {
  struct Transition {
    std::uint32_t next;
    double reward;
    bool terminated;
    bool truncated;
  };

  std::function<std::uint32_t()> reset;
  std::function<Transition(std::uint32_t action)> step;
};

// How episodes start and act. Episode e has the key split_mix(seed, e), whose high word picks its
// start. Step t takes its action from the high word of split_mix(key, t), its outcome from the low.
struct Player {
  ControlSettings settings;
  Buffer<AliasCell> starts;
  Buffer<AliasCell> behavior_cells;  // Laid out as the table's choices. Empty for epsilon-greedy.
  Buffer<double> behavior;           // By pair.
};

class BatchLearner;

class TextbookControl {
 public:
  // `start` and `behavior` may be empty. Keeps a reference to `table`.
  TextbookControl(ActionValues& table, const ControlSettings& settings,
                  std::span<const double> start, std::span<const double> behavior);
  ~TextbookControl();
  TextbookControl(const TextbookControl&) = delete;
  TextbookControl& operator=(const TextbookControl&) = delete;

  const ActionValues& table() const { return table_; }

  Played learn(const Model& model, const Stretch& stretch, int threads);
  Played learn(const Stepper& environment, const Stretch& stretch);

 private:
  struct Step {
    double reward;  // Then the return.
    double propensity;
    std::uint32_t state;
    std::uint32_t pair;
  };

  template <bool kOffPolicy>
  Played learn_one_by_one(const Model& model, const Stretch& stretch, int threads);
  void average_first_visits(std::span<Step> episode, double tail);
  void average_weighted(std::span<const Step> episode, double tail);

  ActionValues& table_;
  Player player_;
  std::vector<Step> steps_;
  std::vector<std::uint32_t> first_visits_;
  std::vector<std::uint16_t> seen_;  // By pair. Not bytes, which could alias anything.
  std::unique_ptr<BatchLearner> batches_;
};

}  // namespace mcext
