// The draws of textbook control, for its inner loops.
#pragma once

#include <cstdint>

#include "rl/split_mix.hpp"
#include "rl/textbook_control.hpp"

namespace mcext {

// Off-policy weights stop here, far from overflow and far above any sum of ordinary ones.
inline constexpr double kMaxWeight = 1e100;

// A copy of the pointers that a step needs, which the compiler can keep in registers.
class ControlPolicy {
 public:
  ControlPolicy(const Player& player, const ActionValues& table)
      : player_(player),
        table_(table),
        policies_(table.policies()),
        choices_(table.choices().data()),
        behavior_cells_(player.behavior.empty() ? nullptr : player.behavior_cells.data()) {}

  std::uint32_t start_state(std::uint64_t key) const {
    return alias_pick(player_.starts.data(), high_word(key) * player_.starts.size());
  }

  std::uint32_t start_pair(std::uint64_t key) const {
    return choices_[high_word(high_word(key) * table_.choices().size())];
  }

  // The word picks a uniform action, and what is left of it decides whether to take that one.
  std::uint32_t choose(std::uint32_t state, std::uint32_t word) const {
    const StatePolicy& policy = policies_[state];
    const std::uint64_t scaled = std::uint64_t{word} * policy.count;
    if (behavior_cells_ != nullptr) return alias_pick(behavior_cells_ + policy.first, scaled);
    const std::uint32_t uniform = choices_[policy.first + high_word(scaled)];
    const std::uint32_t explores = -std::uint32_t(std::uint32_t(scaled) / 2 < policy.exploration);
    return policy.greedy ^ ((policy.greedy ^ uniform) & explores);
  }

  bool is_greedy(std::uint32_t state, std::uint32_t pair) const {
    return pair == policies_[state].greedy;
  }

  double propensity(std::uint32_t state, std::uint32_t pair) const {
    if (behavior_cells_ != nullptr) return player_.behavior[pair];
    const StatePolicy& policy = policies_[state];
    const double epsilon = double(policy.exploration) / ActionValues::kAlways;
    return epsilon / policy.count + (1 - epsilon) * int(pair == policy.greedy);
  }

  // What stands in for the rest of an episode that was cut in `state`.
  double tail(std::uint32_t state) const {
    if (!player_.settings.bootstrap) return 0;
    return player_.settings.off_policy ? table_.greedy_value(state) : table_.soft_value(state);
  }

 private:
  const Player& player_;
  const ActionValues& table_;
  const StatePolicy* policies_;
  const std::uint32_t* choices_;
  const AliasCell* behavior_cells_;
};

}  // namespace mcext
