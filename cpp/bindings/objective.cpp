#include <algorithm>
#include <chrono>
#include <limits>

#include "bindings/common.hpp"
#include "es/compiled_objective.hpp"

namespace mcext {
namespace {

using Clock = std::chrono::steady_clock;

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
        failure = error.value();
        if (error.trace()) PyException_SetTraceback(failure.ptr(), error.trace().ptr());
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

void bind(py::module_& module) {
  module.def("call_each", call_each, py::arg("function"), py::arg("to_float"), py::arg("errors"),
             exact("points"), py::arg("seconds"));
  module.def("call_compiled", call_compiled, py::arg("address"), py::arg("data"),
             py::arg("count_first"), py::arg("wide_count"), py::arg("takes_data"), exact("points"),
             py::arg("nanoseconds"), py::arg("threads"));
}

const KernelGroup kGroup("objective", bind);

}  // namespace
}  // namespace mcext
