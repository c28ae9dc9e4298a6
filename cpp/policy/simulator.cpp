#include <bit>
#include <cmath>

#include "policy/player.hpp"
#include "policy/rollouts.hpp"

namespace mcext {
namespace lanewise {
namespace {

// Doty-Humphrey's SFC64, drawing exactly as numpy.random.SFC64 does from the same state.
class Sfc64 {
 public:
  Sfc64() = default;

  explicit Sfc64(const Stream& stream) {
    std::array<std::uint32_t, 6> words{};
    fill_words(stream, 0, words);
    const auto joined = [&](int i) { return words[i] | std::uint64_t{words[i + 1]} << 32; };
    a_ = joined(0);
    b_ = joined(2);
    c_ = joined(4);
  }

  BitGenerator interface() { return {this, next_uint64, next_uint32, next_double, next_uint64}; }

 private:
  static std::uint64_t next_uint64(void* state) {
    Sfc64& self = *static_cast<Sfc64*>(state);
    const std::uint64_t result = self.a_ + self.b_ + self.counter_++;
    self.a_ = self.b_ ^ (self.b_ >> 11);
    self.b_ = self.c_ + (self.c_ << 3);
    self.c_ = std::rotl(self.c_, 24) + result;
    return result;
  }

  static std::uint32_t next_uint32(void* state) {
    Sfc64& self = *static_cast<Sfc64*>(state);
    self.has_half_ = !self.has_half_;
    if (!self.has_half_) return self.halves_ >> 32;
    self.halves_ = next_uint64(state);
    return std::uint32_t(self.halves_);
  }

  static double next_double(void* state) { return double(next_uint64(state) >> 11) * 0x1p-53; }

  std::uint64_t a_ = 0, b_ = 0, c_ = 0, counter_ = 1, halves_ = 0;
  bool has_half_ = false;
};

class SimulatorWorld {
 public:
  // Unknown, so guessed high: that errs towards more threads and more checks for Ctrl-C.
  static constexpr double kStepNanoseconds = 2000;

  explicit SimulatorWorld(const Simulator& simulator)
      : simulator_(simulator),
        states_(kLanes * simulator.state_size),
        actions_(std::max<std::size_t>(simulator.low.size(), 1)),
        action_(actions_.size()) {}

  void reset(std::size_t lane, const Stream& stream) {
    generators_[lane] = Sfc64(stream);
    interfaces_[lane] = generators_[lane].interface();
    std::fill_n(state(lane), simulator_.state_size, 0.0);
    if (simulator_.reset(state(lane), &interfaces_[lane]) < 0) throw LaneFailure(lane);
  }

  void observe(std::span<Block> observations) {
    for (std::size_t i = 0; i < observations.size(); ++i) {
      for (std::size_t lane = 0; lane < kLanes; ++lane) observations[i].set(lane, state(lane)[i]);
    }
  }

  void step(std::span<const Block> outputs, const Block& live, Feedback& feedback) {
    for (std::size_t v = 0; v < kVectors; ++v) choose_actions(outputs, v);
    for (std::size_t lane = 0; lane < kLanes; ++lane) {
      if (live.get(lane) == 0) continue;
      for (std::size_t i = 0; i < action_.size(); ++i) action_[i] = actions_[i].get(lane);
      double reward = 0;
      const int status = simulator_.step(state(lane), action_.data(), &reward, &interfaces_[lane]);
      if (status < 0) throw LaneFailure(lane);
      feedback.reward.set(lane, reward);
      feedback.terminated.set(lane, status > 0);
    }
  }

 private:
  double* state(std::size_t lane) { return &states_[lane * simulator_.state_size]; }

  void choose_actions(std::span<const Block> outputs, std::size_t v) {
    if (simulator_.low.empty()) actions_[0][v] = best_action(outputs, v);
    for (std::size_t i = 0; i < simulator_.low.size(); ++i) {
      const double low = simulator_.low[i], high = simulator_.high[i];
      F64 action = outputs[i][v];
      if (std::isfinite(high - low)) action = low + (high - low) / 2 * (tanh(action) + 1);
      actions_[i][v] = clip(action, low, high);
    }
  }

  Simulator simulator_;
  Buffer<double> states_;
  Buffer<Block> actions_;
  Buffer<double> action_;
  std::array<Sfc64, kLanes> generators_;
  std::array<BitGenerator, kLanes> interfaces_{};
};

}  // namespace
}  // namespace lanewise

void play_simulator(const Simulator& simulator, const Trial& trial, const Outcomes& outcomes,
                    int threads) {
  lanewise::play(lanewise::SimulatorWorld(simulator), trial, outcomes, threads);
}

}  // namespace mcext
