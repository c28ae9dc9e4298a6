// The second pass over a log: each episode's influence on the estimate (the delta method), and its
// weight at the horizon.
#include <array>

#include "rl/off_policy/totals.hpp"

namespace mcext::logged {
namespace {

// What an episode adds, or a group of them.
struct Unit {
  double influence = 0;
  double deviation = 0;  // Of the logged return.
  double weight = 0;     // At the horizon, over the mean.
  double episodes = 1;
};

// Sums over units. They are taken a block at a time, in a loop that vectorises.
class UnitSums {
 public:
  explicit UnitSums(bool by_size = false) : by_size_(by_size) {}

  void add(const Unit& unit) {
    influence_[size_] = unit.influence;
    deviation_[size_] = unit.deviation;
    weight_[size_] = by_size_ ? unit.episodes : unit.weight;
    surplus_[size_] = unit.weight - unit.episodes;
    if (++size_ == kBlock) flush();
  }

  Powers finish() {
    flush();
    return powers_;
  }

 private:
  static constexpr std::size_t kBlock = 256;

  [[gnu::noinline]] void flush() {
    double i2 = 0;
    double i3 = 0;
    double g2 = 0;
    double g3 = 0;
    double d2 = 0;
    double d3 = 0;
    double d4 = 0;
    double w2 = 0;
    double a1 = 0;
    double a2 = 0;
#pragma omp simd reduction(+ : i2, i3, g2, g3, d2, d3, d4, w2, a1, a2)
    for (std::size_t k = 0; k < size_; ++k) {
      const double influence = influence_[k];
      const double deviation = deviation_[k];
      const double gain = influence - deviation;
      const double departure = std::abs(surplus_[k]);
      i2 += influence * influence;
      i3 += influence * influence * influence;
      g2 += gain * gain;
      g3 += gain * gain * gain;
      d2 += deviation * deviation;
      d3 += deviation * deviation * deviation;
      d4 += deviation * deviation * (deviation * deviation);
      w2 += weight_[k] * weight_[k];
      a1 += departure;
      a2 += departure * departure;
    }
    powers_.add({i2, i3, g2, g3, d2, d3, d4, w2, a1, a2});
    size_ = 0;
  }

  std::array<double, kBlock> influence_;
  std::array<double, kBlock> deviation_;
  std::array<double, kBlock> weight_;
  std::array<double, kBlock> surplus_;
  bool by_size_;  // Whether a unit's weight is taken to be its number of episodes.
  std::size_t size_ = 0;
  Powers powers_;
};

template <class Real>
struct Slice {
  Powers powers;
  Real largest = 0;
  Real heaviest = 0;
  double lightest = std::numeric_limits<double>::infinity();
  double cut_weight = 0;
  Real decisions = 0;  // The weights with which states were reached.
  Real unseen = 0;     // The same, times the target's probability of actions not in the log.

  void add(const Slice& other) {
    powers.add(other.powers);
    largest = std::max(largest, other.largest);
    heaviest = std::max(heaviest, other.heaviest);
    lightest = std::min(lightest, other.lightest);
    cut_weight += other.cut_weight;
    decisions += other.decisions;
    unseen += other.unseen;
  }
};

template <class Real>
[[gnu::always_inline]] inline void add_unseen(const Weighting& weighting, const Episode& episode,
                                              std::size_t horizon, Slice<Real>& slice) {
  Real weight = 1;
  for (std::size_t t = 0; t < std::min(episode.ratio.size(), horizon); ++t) {
    const std::size_t step = episode.start + t;
    const std::size_t place =
        weighting.slots.size > 0 ? std::uint32_t(weighting.slots.row[step]) : step;
    slice.decisions += weight;
    slice.unseen += weight * weighting.unseen[std::min(place, weighting.unseen.size() - 1)];
    weight *= episode.ratio[t];
  }
}

// `units` has a place for each episode if there are groups, and is otherwise empty.
template <class Real>
Slice<Real> add_up(const Walk& walk, EpisodeRange range, const Totals<Real>& totals,
                   std::span<Unit> units) {
  const Weighting& weighting = walk.weighting();
  const double mean_return = totals.sums.returns / walk.episodes();
  const Real per_weight = Real(0) < totals.mean_weight ? Real(1) / totals.mean_weight : Real(0);
  const TimeTerm<Real>* terms = totals.terms.data();
  const std::size_t horizon = totals.horizon;
  const double offset = totals.offset;
  const bool has_gaps = !weighting.unseen.empty() || !weighting.truncated.empty();
  Slice<Real> slice;
  UnitSums sums;
  walk.for_each_episode(range, [&](const Episode& episode) {
    Real sum = 0;
    const auto outcome = walk.weigh<Real>(episode, horizon, [&](std::size_t t, Term<Real> term) {
      sum += term.weight * terms[t].scale * (term.residual - terms[t].centre);
    });
    const Real tail = outcome.weight * terms[walk.times(episode.ratio.size())].tail;
    const Unit unit{walk.baseline(episode) - offset + double(sum - tail),
                    outcome.logged_return - mean_return,
                    double(outcome.judged_weight * per_weight)};
    sums.add(unit);
    if (!units.empty()) units[episode.index] = unit;
    slice.largest = std::max(slice.largest, outcome.peak);
    slice.heaviest = std::max(slice.heaviest, outcome.judged_peak);
    slice.lightest = std::min(slice.lightest, unit.weight);
    if (!has_gaps) return;
    if (!weighting.truncated.empty() && weighting.truncated[episode.index]) {
      slice.cut_weight += walk.discount_after(episode) * std::max(unit.weight, 1.0);
    }
    if (!weighting.unseen.empty())
      add_unseen(weighting, episode, weighting.per_decision ? horizon : episode.ratio.size(),
                 slice);
  });
  slice.powers = sums.finish();
  return slice;
}

// Without normalising, it is a group's size that says how much of the estimate rests on it.
Powers by_group(const Weighting& weighting, std::span<const Unit> units) {
  std::vector<Unit> groups(weighting.groups, Unit{.episodes = 0});
  for (std::size_t episode = 0; episode < units.size(); ++episode) {
    Unit& group = groups[weighting.group_of(episode)];
    group.influence += units[episode].influence;
    group.deviation += units[episode].deviation;
    group.weight += units[episode].weight;
    group.episodes += 1;
  }
  UnitSums sums(!weighting.normalize);
  for (const Unit& group : groups) sums.add(group);
  return sums.finish();
}

template <class Real>
Figures figures_of(const Walk& walk, const Totals<Real>& totals, int threads) {
  const Weighting& weighting = walk.weighting();
  const std::vector<EpisodeRange> ranges = walk.slices();
  std::vector<Slice<Real>> slices(ranges.size());
  std::vector<Unit> units(weighting.group.size());
  const int team = team_size(threads, 2.0 * weighting.reward.size());
  parallel_for(ranges.size(), team, [&](std::size_t task, int /*worker*/) {
    slices[task] = add_up(walk, ranges[task], totals, units);
  });
  Slice<Real> whole;
  for (const Slice<Real>& slice : slices) whole.add(slice);
  const auto count = double(walk.episodes());
  const auto ratio = [](Real part, Real all) { return Real(0) < all ? double(part / all) : 0; };
  return {.value = totals.value,
          .episodes = whole.powers,
          .groups = units.empty() ? whole.powers : by_group(weighting, units),
          .mean_return = totals.sums.returns / count,
          .lowest_return = totals.sums.lowest_return,
          .highest_return = totals.sums.highest_return,
          .mean_weight = double(totals.mean_weight),
          .largest_weight = double(whole.largest),
          .heaviest = ratio(whole.heaviest, totals.mean_weight),
          .lightest = whole.lightest,
          .cut_weight = whole.cut_weight,
          .unseen_decisions = ratio(whole.unseen, whole.decisions),
          .unseen_episodes = ratio(whole.unseen, count),
          .horizon = totals.horizon};
}

}  // namespace

Figures estimate(const Weighting& weighting, int threads) {
  const Walk walk(weighting);
  return with_totals(walk, threads,
                     [&](const auto& totals) { return figures_of(walk, totals, threads); });
}

}  // namespace mcext::logged
