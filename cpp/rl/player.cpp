#include "rl/player.hpp"

#include <stdexcept>

namespace mcext {

Player::Player(const ActionValues& table, const ControlSettings& settings,
               std::span<const double> start, std::span<const double> behavior)
    : table_(table), settings_(settings) {
  AliasBuilder builder;
  for (std::uint32_t state = 0; state < start.size(); ++state) {
    if (start[state] > 0 && table.policies()[state].count > 0) builder.add(state, start[state]);
  }
  starts_.resize(builder.size());
  if (starts_.empty() != start.empty()) throw std::invalid_argument("no state to start in");
  if (!starts_.empty()) builder.build(starts_);

  if (behavior.empty()) return;
  behavior_cells_.resize(table.choices());
  for (const StatePolicy& policy : std::span(table.policies(), table.states())) {
    for (std::uint32_t choice = policy.first; choice < policy.first + policy.count; ++choice) {
      behavior_.push_back(behavior[table.pair(choice)]);
      builder.add(choice, behavior_.back());
    }
    if (policy.count > 0) builder.build({&behavior_cells_[policy.first], policy.count});
  }
}

double Player::tail(std::uint32_t state) const {
  if (!settings_.bootstrap) return 0;
  return settings_.off_policy ? table_.greedy_value(state) : table_.soft_value(state);
}

}  // namespace mcext
