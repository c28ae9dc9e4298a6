#include "rl/control_batches.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "base/parallel.hpp"
#include "rl/control_policy.hpp"

namespace mcext {
namespace {

// Episodes that advance together, which hides each step's latency. One bit each marks their visits.
constexpr std::size_t kLanes = 64;
constexpr std::size_t kMostStepsInFlight = 1 << 23;
constexpr std::size_t kTasksAWave = 128;
constexpr double kStepsATask = 8192;
constexpr double kNanosecondsAStep = 5;

}  // namespace

class alignas(kCacheLine) BatchLearner::Worker {
 public:
  Worker(const ActionValues& table, const Player& player)
      : table_(table), player_(player), sums_(table.void_pair()), seen_(table.void_pair()) {}

  void run(const Model& model, const AliasCell* cells, std::uint64_t first, std::uint64_t end,
           TaskResult& result) {
    const std::size_t width =
        std::clamp<std::size_t>(kMostStepsInFlight / player_.settings.max_steps, 1, kLanes);
    played_ = {};
    for (std::uint64_t episode = first; episode < end; episode += width) {
      const std::size_t count = std::min<std::uint64_t>(width, end - episode);
      if (player_.settings.off_policy) {
        add_weighted(play<true>(model, cells, episode, count));
      } else {
        add_first_visits(play<false>(model, cells, episode, count));
      }
    }
    result.played = played_;
    result.sums.clear();
    sums_.drain(
        [&](std::uint32_t pair, const ReturnSums& sums) { result.sums.emplace_back(pair, sums); });
  }

 private:
  struct Lane {
    std::uint64_t key;
    std::uint32_t state;
    std::uint32_t number;
  };

  struct Step {
    double reward;
    std::uint32_t pair;
    std::uint16_t lane;
    std::uint16_t counts;  // On-policy, a first visit. Off-policy, a greedy action.
  };

  // The steps of `count` episodes in order of time. Leaves each one's tail in `returns_`.
  template <bool kOffPolicy>
  std::span<Step> play(const Model& model, const AliasCell* cells, std::uint64_t first,
                       std::size_t count) {
    const ControlSettings& settings = player_.settings;
    const ControlPolicy policy(player_, table_);
    const Outcome* outcomes = model.outcomes();
    const std::uint32_t sink = model.sink();
    std::array<Lane, kLanes> lanes;
    std::size_t length = 0;
    const auto step_all = [&](std::uint32_t time, const auto& choose) {
      if (steps_.size() < length + kLanes) steps_.resize(2 * (length + kLanes));
      Step* steps = steps_.data() + length;
      std::size_t going = 0;
      for (std::size_t index = 0; index < count; ++index) {
        const Lane lane = lanes[index];
        const std::uint64_t bits = split_mix(lane.key, time);
        const std::uint32_t pair = choose(lane, high_word(bits));
        const Outcome& outcome = outcomes[model.draw(cells, pair, std::uint32_t(bits))];
        steps[index] = {outcome.reward, pair, std::uint16_t(lane.number),
                        kOffPolicy && policy.is_greedy(outcome.state, pair)};
        lanes[going] = {lane.key, outcome.next, lane.number};
        going += outcome.next != sink;
      }
      length += std::exchange(count, going);
    };

    for (std::uint32_t lane = 0; lane < count; ++lane) {
      const std::uint64_t key = split_mix(settings.seed, first + lane);
      lanes[lane] = {key, settings.exploring_starts ? 0 : policy.start_state(key), lane};
    }
    std::uint32_t time = 0;
    if (settings.exploring_starts) {
      step_all(time++, [&](const Lane& lane, auto) { return policy.start_pair(lane.key); });
    }
    for (; count > 0 && time < settings.max_steps; ++time) {
      step_all(time, [&](const Lane& lane, auto word) { return policy.choose(lane.state, word); });
      if (time % 256 == 255) check_interrupt();
    }
    returns_.fill(0);
    for (const Lane& lane : std::span(lanes).first(count)) {
      returns_[lane.number] = policy.tail(lane.state);
    }
    played_.add({.steps = length, .cut = count});
    return {steps_.data(), length};
  }

  void add_first_visits(std::span<Step> steps) {
    std::uint64_t* seen = seen_.data();
    for (Step& step : steps) {
      step.counts = ~seen[step.pair] >> step.lane & 1;
      seen[step.pair] |= std::uint64_t{1} << step.lane;
    }
    add_returns(steps, [&](const Step& step) {
      seen[step.pair] = 0;
      return double(step.counts);
    });
  }

  void add_weighted(std::span<const Step> steps) {
    const ControlPolicy policy(player_, table_);
    const auto actions = std::uint32_t(table_.actions());
    std::array<double, kLanes> weights;
    weights.fill(1);
    add_returns(steps, [&](const Step& step) {
      const double weight = weights[step.lane];
      const double ratio = step.counts / policy.propensity(step.pair / actions, step.pair);
      weights[step.lane] = std::min(weight * ratio, kMaxWeight);
      return weight;
    });
  }

  template <class Weigh>
  void add_returns(std::span<const Step> steps, const Weigh& weigh) {
    const double gamma = player_.settings.gamma;
    ReturnSums* by_pair = sums_.by_pair.data();
    std::uint32_t* touched = sums_.touched.data();
    std::size_t count = sums_.count;
    double reward = 0;
    for (std::size_t index = steps.size(); index-- > 0;) {
      const Step step = steps[index];
      const double total = returns_[step.lane] = step.reward + gamma * returns_[step.lane];
      const double weight = weigh(step);
      ReturnSums& sums = by_pair[step.pair];
      touched[count] = step.pair;
      count += (sums.visits == 0) & (weight > 0);
      sums.total += weight * total;
      sums.weight += weight;
      sums.visits += weight > 0;
      reward += step.reward;
    }
    sums_.count = count;
    played_.reward += reward;
  }

  const ActionValues& table_;
  const Player& player_;
  SparseSums sums_;
  Buffer<std::uint64_t> seen_;
  Buffer<Step> steps_;
  std::array<double, kLanes> returns_{};
  Played played_;
};

BatchLearner::BatchLearner(ActionValues& table, const Player& player)
    : table_(table),
      player_(player),
      results_(kTasksAWave),
      batch_(table.void_pair()),
      mean_length_(player.settings.max_steps) {}

BatchLearner::~BatchLearner() = default;

Played BatchLearner::learn(const Model& model, const Stretch& stretch, int threads) {
  Played played;
  const std::uint64_t end = stretch.first + stretch.count;
  for (std::uint64_t episode = stretch.first; episode < end;) {
    const std::uint64_t batch_end = std::min(episode + stretch.batch, end);
    while (episode < batch_end) {
      episode += play_wave(model, episode, batch_end - episode, threads, played);
      check_interrupt();
    }
    update();
  }
  return played;
}

// Plays as many of `most` episodes as one round of tasks holds, and returns their number.
std::uint64_t BatchLearner::play_wave(const Model& model, std::uint64_t first, std::uint64_t most,
                                      int threads, Played& played) {
  const std::size_t size = round_up(std::size_t(kStepsATask / mean_length_) + 1, kLanes);
  const std::uint64_t count = std::min<std::uint64_t>(most, size * kTasksAWave);
  const std::size_t tasks = divide_up(count, size);
  const int team =
      std::min<int>(team_size(threads, kNanosecondsAStep * mean_length_ * count), tasks);
  const AliasCell* cells = model.outcome_cells(threads);
  workers_.resize(std::max<std::size_t>(workers_.size(), team));
  parallel_for(tasks, team, [&](std::size_t task, int worker) {
    if (!workers_[worker]) workers_[worker] = std::make_unique<Worker>(table_, player_);
    workers_[worker]->run(model, cells, first + count * task / tasks,
                          first + count * (task + 1) / tasks, results_[task]);
  });

  const std::uint64_t earlier_steps = played.steps;
  for (const TaskResult& result : std::span(results_).first(tasks)) {
    for (const auto& [pair, sums] : result.sums) {
      ReturnSums& batch = batch_.by_pair[pair];
      batch_.touched[batch_.count] = pair;
      batch_.count += batch.visits == 0;
      batch = {batch.total + sums.total, batch.weight + sums.weight, batch.visits + sums.visits};
    }
    played.add(result.played);
  }
  mean_length_ = double(played.steps - earlier_steps) / double(count);
  return count;
}

void BatchLearner::update() {
  const auto actions = std::uint32_t(table_.actions());
  const auto touched = std::span(batch_.touched).first(batch_.count);
  batch_.drain([&](std::uint32_t pair, const ReturnSums& sums) {
    table_.average(pair / actions, pair, sums.total / sums.weight, sums.weight, sums.visits);
  });
  for (const std::uint32_t pair : touched) table_.improve(pair / actions);
}

}  // namespace mcext
