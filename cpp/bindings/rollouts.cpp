#include "policy/rollouts.hpp"

#include <pybind11/stl.h>

#include <algorithm>
#include <bit>
#include <string>

#include "bindings/common.hpp"
#include "policy/tables.hpp"

namespace mcext {
namespace {

template <class T>
Array<T> zeros(const std::vector<std::size_t>& shape) {
  Array<T> array(shape);
  std::ranges::fill(mutable_view(array), T{});
  return array;
}

std::size_t weight_count(const std::vector<std::size_t>& widths) {
  require(widths.size() >= 2, "a network needs inputs and outputs");
  std::size_t count = 0;
  for (const std::size_t width : widths) require(width > 0 && width <= 1 << 26, "bad layer width");
  for (std::size_t i = 1; i < widths.size(); ++i) count += (widths[i - 1] + 1) * widths[i];
  return count;
}

// Calls play(trial, outcomes) without the GIL and returns the fields of the outcomes.
template <class Play>
py::tuple run(const Array<double>& weights, const py::object& conditions, const Play& play) {
  const auto mean = conditions.attr("mean").cast<Array<double>>();
  const auto scale = conditions.attr("scale").cast<Array<double>>();
  const Trial trial{.weights = matrix(weights),
                    .widths = conditions.attr("widths").cast<std::vector<std::size_t>>(),
                    .mean = view(mean),
                    .scale = view(scale),
                    .seed = conditions.attr("seed").cast<std::uint64_t>(),
                    .first = conditions.attr("first").cast<std::uint64_t>(),
                    .episodes = conditions.attr("episodes").cast<std::size_t>(),
                    .max_steps = conditions.attr("max_steps").cast<std::int64_t>(),
                    .gamma = conditions.attr("gamma").cast<double>()};
  require(weight_count(trial.widths) == trial.weights.columns, "the weights do not fit the layers");
  const std::size_t count = trial.weights.rows, inputs = trial.widths.front();
  require(trial.mean.size() == inputs && trial.scale.size() == inputs, "bad normalisation");
  auto returns = zeros<double>({count, trial.episodes});
  auto steps = zeros<std::int64_t>({count}), cut = zeros<std::int64_t>({count});
  auto sums = zeros<double>({count, inputs}), squares = zeros<double>({count, inputs});
  const Outcomes outcomes{mutable_matrix(returns), mutable_view(steps), mutable_view(cut),
                          mutable_matrix(sums), mutable_matrix(squares)};
  {
    const Unlocked unlocked;
    play(trial, outcomes);
  }
  return py::make_tuple(returns, steps, cut, sums, squares);
}

py::tuple run_classic(const std::string& task, const Array<double>& weights,
                      const py::object& conditions, int threads) {
  return run(weights, conditions, [&](const Trial& trial, const Outcomes& outcomes) {
    play_classic(task, trial, outcomes, threads);
  });
}

py::tuple run_simulator(std::uintptr_t reset, std::uintptr_t step, std::size_t state_size,
                        const Array<double>& low, const Array<double>& high,
                        const py::function& replay, const Array<double>& weights,
                        const py::object& conditions, int threads) try {
  const Simulator simulator{std::bit_cast<decltype(Simulator::reset)>(reset),
                            std::bit_cast<decltype(Simulator::step)>(step), state_size, view(low),
                            view(high)};
  return run(weights, conditions, [&](const Trial& trial, const Outcomes& outcomes) {
    const std::size_t forces = simulator.low.size();
    require(trial.widths.front() <= state_size && simulator.high.size() == forces &&
                (forces == 0 || forces == trial.widths.back()),
            "the network does not fit the simulator");
    play_simulator(simulator, trial, outcomes, threads);
  });
} catch (const SimulatorFailure& failure) {
  replay(failure.candidate, failure.episode);
  throw std::runtime_error("the simulator failed, but not when the episode was played again");
}

py::tuple run_model(const Model& model, const Array<std::int64_t>& starts,
                    const Array<double>& weights, const py::object& conditions, int threads) {
  const std::span<const std::int64_t> first_states = view(starts);
  return run(weights, conditions, [&](const Trial& trial, const Outcomes& outcomes) {
    play_model(model, first_states, trial, outcomes, threads);
  });
}

py::tuple run_step(const std::string& task, const std::vector<double>& state, double action) {
  const ClassicStep step = step_classic(task, state, action);
  return py::make_tuple(step.state, step.observation, step.reward, step.terminated);
}

void bind(py::module_& module) {
  module.def("play_classic", run_classic, py::arg("task"), exact("weights"), py::arg("trial"),
             py::arg("threads"));
  module.def("step_classic", run_step, py::arg("task"), py::arg("state"), py::arg("action"));
  module.def("play_model", run_model, py::arg("model"), exact("starts"), exact("weights"),
             py::arg("trial"), py::arg("threads"));
  module.def("play_simulator", run_simulator, py::arg("reset"), py::arg("step"),
             py::arg("state_size"), exact("low"), exact("high"), py::arg("replay"),
             exact("weights"), py::arg("trial"), py::arg("threads"));
}

const KernelGroup kGroup("rollouts", bind);

}  // namespace
}  // namespace mcext
