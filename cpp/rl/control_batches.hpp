// Textbook control with the policy held fixed for a batch of episodes, played on many threads.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "rl/textbook_control.hpp"

namespace mcext {

struct ReturnSums {
  double total = 0;  // Of weight * return.
  double weight = 0;
  std::uint64_t visits = 0;
};

// Sums by pair, which can be emptied in the time that it took to fill them.
struct SparseSums {
  explicit SparseSums(std::size_t pairs) : by_pair(pairs), touched(pairs + 1) {}

  // Calls take(pair, sums) for each pair with visits.
  template <class Take>
  void drain(const Take& take) {
    for (const std::uint32_t pair : std::span(touched).first(count)) {
      take(pair, by_pair[pair]);
      by_pair[pair] = {};
    }
    count = 0;
  }

  Buffer<ReturnSums> by_pair;
  Buffer<std::uint32_t> touched;
  std::size_t count = 0;
};

// The episodes are split into tasks by their numbers alone, and the tasks' sums are added in order,
// so the result does not depend on the threads.
class BatchLearner {
 public:
  BatchLearner(ActionValues& table, const Player& player);
  ~BatchLearner();
  BatchLearner(const BatchLearner&) = delete;
  BatchLearner& operator=(const BatchLearner&) = delete;

  Played learn(const Model& model, const Stretch& stretch, int threads);

 private:
  class Worker;

  struct alignas(kCacheLine) TaskResult {
    std::vector<std::pair<std::uint32_t, ReturnSums>> sums;
    Played played;
  };

  std::uint64_t play_wave(const Model& model, std::uint64_t first, std::uint64_t most, int threads,
                          Played& played);
  void update();

  ActionValues& table_;
  const Player& player_;
  std::vector<std::unique_ptr<Worker>> workers_;
  std::vector<TaskResult> results_;
  SparseSums batch_;
  double mean_length_;
};

}  // namespace mcext
