#include "rl/action_values.hpp"

#include <cmath>

namespace mcext {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Values that differ only by rounding tie, so every backend and CPU level picks the same action.
bool beats(double challenger, double holder) {
  return challenger - holder > 1e-11 * std::abs(holder);
}

}  // namespace

ActionValues::ActionValues(Matrix<const bool> available, double epsilon)
    : actions_(available.columns),
      exploration_(std::uint32_t(std::ceil(epsilon * kAlways))),
      values_(available.flat().size() + 1) {
  policies_.reserve(available.rows);
  choices_.reserve(available.flat().size());
  for (std::size_t state = 0; state < available.rows; ++state) {
    const auto first = std::uint32_t(choices_.size());
    for (std::size_t action = 0; action < actions_; ++action) {
      if (available(state, action)) choices_.push_back(state * actions_ + action);
    }
    const auto count = std::uint32_t(choices_.size() - first);
    policies_.push_back({first, count, void_pair(), kAlways, kInfinity});
  }
}

double ActionValues::soft_value(std::uint32_t state) const {
  const StatePolicy& policy = policies_[state];
  const double greedy = greedy_value(state);
  double shortfall = 0;
  for (const std::uint32_t pair : choices().subspan(policy.first, policy.count)) {
    if (values_[pair].weight > 0) shortfall += greedy - values_[pair].q;
  }
  return greedy - shortfall / policy.count * policy.exploration / kAlways;
}

// The holder keeps its place in a tie; otherwise the lowest action has it.
void ActionValues::choose_greedy(std::uint32_t state) {
  StatePolicy& policy = policies_[state];
  const auto pairs = choices().subspan(policy.first, policy.count);
  std::uint32_t best = policy.greedy;
  for (const std::uint32_t pair : pairs) {
    if (values_[pair].weight == 0) continue;
    if (best == void_pair() || beats(values_[pair].q, values_[best].q)) best = pair;
  }
  double rival = -kInfinity;
  for (const std::uint32_t pair : pairs) {
    if (values_[pair].weight == 0 || pair == best) continue;
    rival = std::max(rival, values_[pair].q);
    if (beats(values_[best].q, values_[pair].q)) policy.exploration = exploration_;
  }
  policy.greedy = best;
  const bool undecided = policy.exploration != exploration_ && policy.count > 1;
  policy.rival = undecided ? kInfinity : rival;
}

}  // namespace mcext
