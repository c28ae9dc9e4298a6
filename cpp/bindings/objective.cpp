#include <algorithm>
#include <chrono>
#include <limits>
#include <tuple>

#include "bindings/common.hpp"
#include "bindings/strategy.hpp"
#include "es/compiled_objective.hpp"

namespace mcext {
namespace {

using Clock = std::chrono::steady_clock;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

py::object with_traceback(const py::error_already_set& error) {
  if (error.trace()) PyException_SetTraceback(error.value().ptr(), error.trace().ptr());
  return error.value();
}

double call_python(py::handle function, py::handle to_float, std::span<const double> point) {
  // A new array each time: the function may keep it or write to it.
  Array<double> copy(py::ssize_t(point.size()));
  std::ranges::copy(point, copy.mutable_data());
  const auto value =
      py::reinterpret_steal<py::object>(PyObject_CallOneArg(function.ptr(), copy.ptr()));
  if (!value) throw py::error_already_set();
  return PyFloat_Check(value.ptr()) ? PyFloat_AS_DOUBLE(value.ptr())
                                    : to_float(value).cast<double>();
}

py::tuple call_each(py::handle function, py::handle to_float, py::handle errors,
                    const Array<double>& points, double seconds) {
  const Matrix<const double> rows = matrix(points);
  const auto deadline = Clock::now() + std::chrono::duration<double>(seconds);
  std::vector<double> values;
  values.reserve(rows.rows);
  py::object failure = py::none();
  while (values.size() < rows.rows && failure.is_none()) {
    try {
      values.push_back(call_python(function, to_float, rows.row(values.size())));
    } catch (const py::error_already_set& error) {
      if (error.matches(errors)) {
        values.push_back(std::numeric_limits<double>::quiet_NaN());
      } else {
        failure = with_traceback(error);
      }
    }
    if (Clock::now() >= deadline) break;
  }
  Array<double> result(py::ssize_t(values.size()));
  std::ranges::copy(values, result.mutable_data());
  return py::make_tuple(result, failure);
}

py::tuple call_compiled(std::uintptr_t address, std::uintptr_t data, bool count_first,
                        bool wide_count, bool takes_data, const Array<double>& points,
                        double nanoseconds, int threads) {
  require(address != 0, "the objective is a null pointer");
  const CompiledObjective objective{address, data, {count_first, wide_count, takes_data}};
  const Matrix<const double> rows = matrix(points);
  Array<double> values(py::ssize_t(rows.rows));
  const std::span<double> out = mutable_view(values);
  {
    const Unlocked unlocked;
    nanoseconds = evaluate_rows(objective, rows, out, nanoseconds, threads);
  }
  return py::make_tuple(values, nanoseconds);
}

// A generation that has been asked for, and the first part of its values: (array, exception).
struct Generation {
  Array<double> points;
  py::tuple part;
};

Generation evaluate_next(Strategy& strategy, py::handle first_part) {
  Array<double> points({strategy.popsize(), strategy.box().coordinates()});
  const Matrix<double> rows = mutable_matrix(points);
  locked(strategy, rows.rows, [&] { strategy.ask(rows, {}); });
  try {
    return {points, first_part(points)};
  } catch (const py::error_already_set& error) {
    return {points, py::make_tuple(Array<double>(0), with_traceback(error))};
  }
}

// The generation's values if all are there, finite and above the target; otherwise none.
std::span<const double> ordinary_values(const Generation& generation, double target) {
  const py::object array = generation.part[0];
  if (!generation.part[1].is_none() || !py::isinstance<Array<double>>(array)) return {};
  const auto values = view(py::reinterpret_borrow<Array<double>>(array));
  const auto ordinary = [&](double value) { return target < value && value < kInfinity; };
  const bool whole = values.size() == matrix(generation.points).rows;
  return whole && std::ranges::all_of(values, ordinary) ? values : std::span<const double>();
}

constexpr std::size_t kColumns = 6;  // nit, nfev, run, best value, latest value and step size.

py::tuple cruise(Strategy& strategy, py::handle first_part, const py::tuple& row,
                 std::size_t generations, double seconds, double target) {
  const auto deadline = Clock::now() + std::chrono::duration<double>(seconds);
  auto [nit, nfev, run, best, latest] =
      row.cast<std::tuple<double, double, double, double, double>>();
  std::vector<double> rows;
  double lowest = kInfinity;
  std::vector<double> best_x(strategy.box().coordinates());
  while (true) {
    const Generation generation = evaluate_next(strategy, first_part);
    const Matrix<const double> points = matrix(generation.points);
    const std::span<const double> values = ordinary_values(generation, target);
    const bool last = rows.size() / kColumns + 1 >= generations || Clock::now() >= deadline;
    const bool told = !values.empty() && !last &&
                      locked(strategy, points.rows, [&] { return strategy.tell(points, values); });
    if (!told || locked(strategy, 1, [&] { return strategy.stop().any(); })) {
      const Array<double> table({rows.size() / kColumns, kColumns}, rows.data());
      return py::make_tuple(table, lowest, copy_to_array(best_x), generation.points,
                            generation.part, told);
    }
    const auto winner = std::ranges::min_element(values);
    if (*winner < lowest) {
      lowest = *winner;
      std::ranges::copy(points.row(std::size_t(winner - values.begin())), best_x.begin());
    }
    nit += 1;
    nfev += double(points.rows);
    const double sigma = locked(strategy, 1, [&] { return strategy.sigma(); });
    rows.insert(rows.end(), {nit, nfev, run, std::min(best, lowest), *winner, sigma});
  }
}

void bind(py::module_& module) {
  module.def("call_each", call_each, py::arg("function"), py::arg("to_float"), py::arg("errors"),
             exact("points"), py::arg("seconds"));
  module.def("call_compiled", call_compiled, py::arg("address"), py::arg("data"),
             py::arg("count_first"), py::arg("wide_count"), py::arg("takes_data"), exact("points"),
             py::arg("nanoseconds"), py::arg("threads"));
  module.def("cruise", cruise, py::arg("strategy"), py::arg("first_part"), py::arg("row"),
             py::arg("generations"), py::arg("seconds"), py::arg("target"));
}

const KernelGroup kGroup("objective", bind);

}  // namespace
}  // namespace mcext
