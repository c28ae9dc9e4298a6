// The backward pass over an episode, and the sums of one chunk of episodes.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <type_traits>
#include <utility>

#include "base/views.hpp"
#include "rl/key_set.hpp"
#include "rl/prediction.hpp"
#include "rl/tails.hpp"

namespace mcext::prediction {

template <class Tail, bool kFirstVisit>
class alignas(kCacheLine) Tally {
  // On-policy, a first visit is one number.
  static constexpr bool kPlain = kFirstVisit && !Tail::kWeighs;
  using Seen = std::conditional_t<kPlain, double, Sample>;
  using Slot = std::conditional_t<kPlain, PlainMoments, Moments>;

 public:
  static constexpr std::size_t kBytesAKey = sizeof(Seen) + sizeof(Slot) + 1;

  Tally(std::size_t keys, const Estimator& estimator)
      : estimator_(estimator), visited_(keys), seen_(keys), slots_(keys) {}

  // `Steps` has `length`, `cut`, `forced_start`, kByPair, and each step's key, reward and ratio.
  template <class Steps>
  void add(const Steps steps) {
    const std::size_t counted = std::min<std::size_t>(steps.length, estimator_.counted);
    Tail tail{estimator_.gamma};
    for (std::size_t step = steps.length; step-- > counted;) {
      tail.pay(steps.reward(step));
      if constexpr (Tail::kWeighs) tail.weigh(steps.ratio(step));
    }
    Tail last = visit_backwards(steps, counted, tail);
    if constexpr (Tail::kWeighs && Steps::kByPair) {
      if (counted > 0 && !steps.forced_start) last.weigh(steps.ratio(0));
    }
    count_visits(steps, counted);
    start_.add(as_estimated(last.sample()));
    if constexpr (Tail::kWeighs) start_weights_.add(last.sample());
    totals_.add(last.total, double(steps.length), steps.cut);
  }

  // These two move the sums into `out`, leaving the tally ready for another chunk.
  void move_keys(std::size_t first, std::size_t end, const Sums& out) {
    for (std::size_t key = first; key < end; ++key) {
      const Moments moments = slots_[key];
      if (moments.visits == 0) continue;
      out.moments[key].merge(moments);
      slots_[key] = {};
    }
  }

  void move_starts(const Sums& out) {
    out.moments[slots_.size()].merge(std::exchange(start_, {}));
    out.moments[slots_.size() + 1].merge(std::exchange(start_weights_, {}));
    out.totals->merge(std::exchange(totals_, {}));
  }

 private:
  // Going backwards, the last write to a key is its first visit. A state's weight includes the
  // ratio of the action taken there, and a pair's does not.
  template <class Steps>
  Tail visit_backwards(const Steps steps, std::size_t counted, Tail tail) {
    Seen* seen = seen_.data();
    KeySet::Mark* marks = visited_.marks();
    [[maybe_unused]] double later_ratio = 1;
#pragma GCC unroll 2
    for (std::ptrdiff_t step = std::ptrdiff_t(counted) - 1; step >= 0; --step) {
      const std::size_t key = steps.key(step);
      if constexpr (Tail::kWeighs && Steps::kByPair) {
        tail.weigh(std::exchange(later_ratio, steps.ratio(step)));
      }
      tail.pay(steps.reward(step));
      if constexpr (Tail::kWeighs && !Steps::kByPair) tail.weigh(steps.ratio(step));
      if constexpr (kPlain) {
        seen[key] = tail.total;
      } else if constexpr (kFirstVisit) {
        seen[key] = tail.sample();
      } else {
        seen[key].add(tail.sample());
      }
      marks[key] = KeySet::Mark::kPresent;
    }
    return tail;
  }

  template <class Steps>
  void count_visits(const Steps steps, std::size_t counted) {
    Seen* seen = seen_.data();
    Slot* slots = slots_.data();
    const auto key_at = [&](std::size_t step) { return steps.key(step); };
    visited_.drain(counted, key_at, [&](std::size_t key) {
      if constexpr (kPlain) {
        slots[key].add(seen[key]);
      } else {
        slots[key].add(as_estimated(seen[key]));
        if constexpr (!kFirstVisit) seen[key] = {};
      }
    });
  }

  Sample as_estimated(const Sample& sample) const {
    return Tail::kWeighs && estimator_.ordinary ? sample.ordinary() : sample;
  }

  Estimator estimator_;
  KeySet visited_;
  Buffer<Seen> seen_;
  Buffer<Slot> slots_;
  Moments start_;
  Moments start_weights_;
  Totals totals_;
};

}  // namespace mcext::prediction
