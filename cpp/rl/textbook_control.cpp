#include "rl/textbook_control.hpp"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "base/parallel.hpp"
#include "rl/control_batches.hpp"
#include "rl/control_policy.hpp"

namespace mcext {
namespace {

constexpr std::uint64_t kStepsBetweenChecks = 1 << 14;

Buffer<AliasCell> start_cells(std::span<const double> start) {
  AliasBuilder builder;
  for (std::uint32_t state = 0; state < start.size(); ++state) {
    if (start[state] > 0) builder.add(state, start[state]);
  }
  Buffer<AliasCell> cells(builder.size());
  if (!cells.empty()) builder.build(cells);
  return cells;
}

Buffer<AliasCell> behavior_cells(const ActionValues& table, std::span<const double> behavior) {
  if (behavior.empty()) return {};
  Buffer<AliasCell> cells(table.choices().size());
  AliasBuilder builder;
  for (const StatePolicy& policy : std::span(table.policies(), table.states())) {
    for (const std::uint32_t pair : table.choices().subspan(policy.first, policy.count)) {
      builder.add(pair, behavior[pair]);
    }
    if (policy.count > 0) builder.build({&cells[policy.first], policy.count});
  }
  return cells;
}

}  // namespace

TextbookControl::TextbookControl(ActionValues& table, const ControlSettings& settings,
                                 std::span<const double> start, std::span<const double> behavior)
    : table_(table),
      player_{settings,
              start_cells(start),
              behavior_cells(table, behavior),
              {behavior.begin(), behavior.end()}},
      steps_(64),
      seen_(table.void_pair()) {}

TextbookControl::~TextbookControl() = default;

Played TextbookControl::learn(const Model& model, const Stretch& stretch, int threads) {
  if (player_.starts.empty()) throw std::invalid_argument("a model needs a start distribution");
  if (stretch.batch > 1) {
    if (!batches_) batches_ = std::make_unique<BatchLearner>(table_, player_);
    return batches_->learn(model, stretch, threads);
  }
  return player_.settings.off_policy ? learn_one_by_one<true>(model, stretch, threads)
                                     : learn_one_by_one<false>(model, stretch, threads);
}

template <bool kOffPolicy>
Played TextbookControl::learn_one_by_one(const Model& model, const Stretch& stretch, int threads) {
  const ControlSettings settings = player_.settings;
  const ControlPolicy policy(player_, table_);
  const AliasCell* cells = model.outcome_cells(threads);
  const Outcome* outcomes = model.outcomes();
  const std::uint32_t sink = model.sink();
  Played played;
  std::uint64_t next_check = kStepsBetweenChecks;
  for (std::uint64_t episode = stretch.first; episode < stretch.first + stretch.count; ++episode) {
    const std::uint64_t key = split_mix(settings.seed, episode);
    std::uint64_t bits = split_mix(key, 0);
    std::uint32_t pair = settings.exploring_starts
                             ? policy.start_pair(key)
                             : policy.choose(policy.start_state(key), high_word(bits));
    std::uint32_t length = 0;
    double tail = 0;
    while (true) {
      const auto [reward, next, state] = outcomes[model.draw(cells, pair, std::uint32_t(bits))];
      if (length == steps_.size()) steps_.resize(2 * steps_.size());
      steps_[length++] = {reward, kOffPolicy ? policy.propensity(state, pair) : 1, state, pair};
      played.reward += reward;
      if (next == sink) break;
      if (length == settings.max_steps) {
        tail = policy.tail(next);
        ++played.cut;
        break;
      }
      bits = split_mix(key, length);
      pair = policy.choose(next, high_word(bits));
    }
    if constexpr (kOffPolicy) {
      average_weighted({steps_.data(), length}, tail);
    } else {
      average_first_visits({steps_.data(), length}, tail);
    }
    played.steps += length;
    if (played.steps > next_check) {
      check_interrupt();
      next_check = played.steps + kStepsBetweenChecks;
    }
  }
  return played;
}

Played TextbookControl::learn(const Stepper& environment, const Stretch& stretch) {
  const ControlSettings& settings = player_.settings;
  const ControlPolicy policy(player_, table_);
  Played played;
  const auto play = [&](std::uint64_t key) {
    std::pair<std::vector<Step>, double> episode;
    auto& [steps, tail] = episode;
    for (std::uint32_t state = environment.reset();;) {
      const std::uint32_t pair = policy.choose(state, high_word(split_mix(key, steps.size())));
      const auto [next, reward, terminated, truncated] = environment.step(pair % table_.actions());
      steps.push_back({reward, policy.propensity(state, pair), state, pair});
      const bool cut = !terminated && (truncated || steps.size() == settings.max_steps);
      played.add({.steps = 1, .cut = cut, .reward = reward});
      if (cut) tail = policy.tail(next);
      if (cut || terminated) return episode;
      state = next;
    }
  };
  const std::uint64_t end = stretch.first + stretch.count;
  for (std::uint64_t episode = stretch.first; episode < end;) {
    std::vector<std::pair<std::vector<Step>, double>> batch;
    while (batch.size() < stretch.batch && episode < end) {
      batch.push_back(play(split_mix(settings.seed, episode++)));
    }
    for (auto& [steps, tail] : batch) {
      settings.off_policy ? average_weighted(steps, tail) : average_first_visits(steps, tail);
    }
  }
  return played;
}

// Whether a visit is the first is too often a coin toss to branch on, so they are listed first.
inline void TextbookControl::average_first_visits(std::span<Step> episode, double tail) {
  if (first_visits_.size() < episode.size()) first_visits_.resize(2 * episode.size());
  std::uint32_t* first_visits = first_visits_.data();
  std::uint16_t* seen = seen_.data();
  const double gamma = player_.settings.gamma;
  std::size_t count = 0;
  for (std::size_t step = 0; step < episode.size(); ++step) {
    first_visits[count] = step;
    count += 1 - std::exchange(seen[episode[step].pair], 1);
    double& reward = episode[episode.size() - 1 - step].reward;
    tail = reward = reward + gamma * tail;
  }
  while (count-- > 0) {
    const auto [total, propensity, state, pair] = episode[first_visits[count]];
    seen[pair] = 0;
    table_.average(state, pair, total, 1, 1);
    table_.improve(state);
  }
}

inline void TextbookControl::average_weighted(std::span<const Step> episode, double tail) {
  double weight = 1;
  for (std::size_t step = episode.size(); step-- > 0;) {
    const auto [reward, propensity, state, pair] = episode[step];
    tail = reward + player_.settings.gamma * tail;
    table_.average(state, pair, tail, weight, 1);
    table_.improve(state);
    if (pair != table_.policies()[state].greedy) break;
    weight = std::min(weight / propensity, kMaxWeight);
  }
}

}  // namespace mcext
