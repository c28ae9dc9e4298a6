#include "rl/rollout_control.hpp"

#include <algorithm>
#include <array>
#include <atomic>

#include "base/parallel.hpp"
#include "rl/split_mix.hpp"

namespace mcext {
namespace {

constexpr std::size_t kLanes = 256;
constexpr std::size_t kTasksAThread = 8;
constexpr double kNanosecondsAStep = 3;

// The fractional parts of the golden ratio and of the roots of 2, 3, 7, 11, 13, 17 and 19.
constexpr std::array<std::uint32_t, 8> kStrides = {0x9E3779B9, 0x6A09E667, 0xBB67AE85, 0xA54FF53B,
                                                   0x510E527F, 0x9B05688D, 0x1F83D9AB, 0x5BE0CD19};

// Each word is uniform, and the words of one rollout are independent. From sweep to sweep they
// advance by an irrational stride, so they cover the outcomes more evenly than chance would. The
// key belongs to the starting state, whose actions therefore meet the same luck.
std::uint32_t rollout_word(std::uint64_t key, std::uint32_t time, std::uint32_t sweep) {
  const std::uint64_t bits = split_mix(key, time);
  const std::uint32_t stride = time < kStrides.size() ? kStrides[time] : high_word(bits) | 1;
  return std::uint32_t(bits) + sweep * stride;
}

// The greedy policy and its values, packed for the cache. The last entry is the sink's.
struct Greedy {
  explicit Greedy(const ActionValues& table)
      : pairs(table.states() + 1, table.void_pair()), values(table.states() + 1) {
    for (std::uint32_t state = 0; state < table.states(); ++state) {
      const StatePolicy& policy = table.policies()[state];
      const bool untried = policy.greedy == table.void_pair() && policy.count > 0;
      pairs[state] = untried ? table.choices()[policy.first] : policy.greedy;
      values[state] = table.greedy_value(state);
    }
  }

  Buffer<std::uint32_t> pairs;
  Buffer<double> values;
};

// Rollouts that advance together, which hides each step's latency.
class Rollouts {
 public:
  Rollouts(const Model& model, const AliasCell* cells, const Greedy& greedy,
           const RolloutBatch& batch, std::span<bool> sampled)
      : model_(model), cells_(cells), greedy_(greedy), batch_(batch), sampled_(sampled) {}

  // Adds the pair's returns in these sweeps to `sum`, by the time of `finish`.
  void add(std::uint32_t pair, std::uint64_t first_sweep, std::uint64_t sweeps, double* sum) {
    const std::uint64_t key = split_mix(batch_.seed, pair / std::uint32_t(model_.actions()));
    for (std::uint64_t done = 0; done < sweeps;) {
      const std::size_t count = std::min<std::uint64_t>(sweeps - done, kLanes - started_);
      start(pair, key, first_sweep + done, count);
      runs_[run_count_++] = {sum, started_};
      done += count;
      if (started_ == kLanes) finish();
    }
  }

  void finish() {
    double discount = batch_.gamma;
    for (std::uint32_t time = 1; time < batch_.lookahead && going_ > 0; ++time) {
      if (time % 256 == 0) check_interrupt();
      follow_greedy(time, discount);
      discount *= batch_.gamma;
    }
    for (const Lane& lane : std::span(lanes_).first(going_)) {
      returns_[lane.number] += discount * greedy_.values[lane.state];
    }
    std::size_t lane = 0;
    for (const auto [sum, end] : std::span(runs_).first(run_count_)) {
      double total = 0;
      for (; lane < end; ++lane) total += returns_[lane];
      *sum += total;
    }
    started_ = going_ = run_count_ = 0;
    if (++blocks_ % 64 == 0) check_interrupt();
  }

  std::uint64_t steps() const { return steps_; }

 private:
  struct Lane {
    std::uint64_t key;
    std::uint32_t sweep;
    std::uint32_t state;
    std::uint32_t number;
  };

  // Consecutive lanes of one pair.
  struct Run {
    double* sum;
    std::size_t end;
  };

  void start(std::uint32_t pair, std::uint64_t key, std::uint32_t first_sweep, std::size_t count) {
    const Outcome* outcomes = model_.outcomes();
    const AliasCell* row = cells_ + model_.offsets()[pair];
    const std::uint64_t width = model_.offsets()[pair + 1] - model_.offsets()[pair];
    const std::uint32_t sink = model_.sink();
    std::size_t going = going_;
    for (std::uint32_t index = 0, number = started_; index < count; ++index, ++number) {
      const std::uint32_t sweep = first_sweep + index;
      const std::uint32_t outcome = alias_pick(row, rollout_word(key, 0, sweep) * width);
      sampled_[outcome] = true;
      returns_[number] = outcomes[outcome].reward;
      lanes_[going] = {key, sweep, outcomes[outcome].next, number};
      going += outcomes[outcome].next != sink;
    }
    going_ = going;
    started_ += count;
    steps_ += count;
  }

  void follow_greedy(std::uint32_t time, double discount) {
    const Outcome* outcomes = model_.outcomes();
    const std::uint32_t* pairs = greedy_.pairs.data();
    const std::uint32_t sink = model_.sink();
    std::size_t going = 0;
    for (Lane lane : std::span(lanes_).first(going_)) {
      const std::uint32_t word = rollout_word(lane.key, time, lane.sweep);
      const Outcome& outcome = outcomes[model_.draw(cells_, pairs[lane.state], word)];
      returns_[lane.number] += discount * outcome.reward;
      lane.state = outcome.next;
      lanes_[going] = lane;
      going += lane.state != sink;
    }
    steps_ += going_;
    going_ = going;
  }

  const Model& model_;
  const AliasCell* cells_;
  const Greedy& greedy_;
  const RolloutBatch& batch_;
  std::span<bool> sampled_;
  std::array<Lane, kLanes> lanes_;
  std::array<double, kLanes> returns_;
  std::array<Run, kLanes> runs_;
  std::size_t started_ = 0;
  std::size_t going_ = 0;
  std::size_t run_count_ = 0;
  std::uint64_t blocks_ = 0;
  std::uint64_t steps_ = 0;
};

}  // namespace

std::uint64_t learn_from_rollouts(const Model& model, ActionValues& table,
                                  const RolloutBatch& batch, std::span<bool> sampled, int threads) {
  const auto pairs = table.choices();
  const auto sweeps = [&](std::size_t index) {
    return batch.count / pairs.size() + (index < batch.count % pairs.size());
  };
  const AliasCell* cells = model.outcome_cells(threads);
  const Greedy greedy(table);
  Buffer<double> sums(std::min<std::uint64_t>(pairs.size(), batch.count));
  std::atomic<std::uint64_t> steps = 0;

  const double work = kNanosecondsAStep * double(batch.count) * std::min(batch.lookahead, 16U);
  const int team = team_size(threads, work);
  // A task is whole blocks of pairs, so the order of each sum does not depend on the team.
  const std::size_t block = divide_up(kLanes * 4, sweeps(0));
  const std::size_t blocks = divide_up(sums.size(), block);
  const std::size_t tasks = std::min<std::size_t>(blocks, team * kTasksAThread);
  parallel_for(tasks, team, [&](std::size_t task, int) {
    Rollouts rollouts(model, cells, greedy, batch, sampled);
    const std::size_t end = std::min(blocks * (task + 1) / tasks * block, sums.size());
    for (std::size_t first = blocks * task / tasks * block; first < end; first += block) {
      for (std::size_t index = first; index < std::min(first + block, end); ++index) {
        rollouts.add(pairs[index], batch.first / pairs.size(), sweeps(index), &sums[index]);
      }
      rollouts.finish();
    }
    steps += rollouts.steps();
  });

  for (std::uint32_t state = 0; state < table.states(); ++state) {
    const StatePolicy& policy = table.policies()[state];
    const std::size_t end = std::min<std::size_t>(policy.first + policy.count, sums.size());
    for (std::size_t index = policy.first; index < end; ++index) {
      const std::uint64_t count = sweeps(index);
      table.blend(state, pairs[index], sums[index] / double(count), batch.step_size, count);
    }
    table.improve(state);
  }
  return steps;
}

}  // namespace mcext
