// What control learns: a value for each pair, and the policy that is greedy for them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>

#include "base/views.hpp"

namespace mcext {

struct PairValue {
  double q = 0;
  double weight = 0;  // Zero until the pair is tried.
  std::uint64_t visits = 0;
};

struct StatePolicy {
  std::uint32_t first;  // The state's available pairs are choices[first] onwards.
  std::uint32_t count;
  std::uint32_t greedy;       // The void pair until an action is tried.
  std::uint32_t exploration;  // The chance of a uniform action, out of kAlways.
  double rival;               // No other action is worth more. Infinite while all tie.
};

class ActionValues {
 public:
  static constexpr std::uint32_t kAlways = 1U << 31;

  // A state acts uniformly while its tried actions all tie, and epsilon-greedily from then on.
  ActionValues(Matrix<const bool> available, double epsilon);

  std::size_t states() const { return policies_.size(); }
  std::size_t actions() const { return actions_; }
  std::uint32_t void_pair() const { return std::uint32_t(values_.size() - 1); }
  std::span<const std::uint32_t> choices() const { return choices_; }
  const PairValue* values() const { return values_.data(); }
  const StatePolicy* policies() const { return policies_.data(); }

  // The estimate for the greedy action, or 0.
  double greedy_value(std::uint32_t state) const { return values_[policies_[state].greedy].q; }

  // The estimate for the exploring policy, over the actions that were tried.
  double soft_value(std::uint32_t state) const;

  // C += W and Q += W (G - Q) / C, for returns of mean G and total weight W.
  void average(std::uint32_t state, std::uint32_t pair, double mean, double weight,
               std::uint64_t visits) {
    PairValue& value = values_[pair];
    value.weight += weight;
    value.visits += visits;
    value.q += weight * (mean - value.q) / value.weight;
    StatePolicy& policy = policies_[state];
    // Indexing, since a branch on whether the pair is greedy would often be mispredicted.
    const double challengers[] = {value.q, -std::numeric_limits<double>::infinity()};
    policy.rival = std::max(policy.rival, challengers[pair == policy.greedy]);
  }

  // Q += step_size (G - Q), for a step size above 0. A pair's first returns replace its Q.
  void blend(std::uint32_t state, std::uint32_t pair, double mean, double step_size,
             std::uint64_t visits) {
    PairValue& value = values_[pair];
    value.weight = value.visits == 0 ? 0 : 1 - step_size;
    average(state, pair, mean, step_size, visits);
  }

  // Makes the state greedy again, once some action of it has been tried.
  void improve(std::uint32_t state) {
    if (policies_[state].rival > greedy_value(state)) [[unlikely]]
      choose_greedy(state);
  }

 private:
  void choose_greedy(std::uint32_t state);

  std::size_t actions_;
  std::uint32_t exploration_;
  Buffer<std::uint32_t> choices_;
  Buffer<PairValue> values_;
  Buffer<StatePolicy> policies_;
};

}  // namespace mcext
