#include "bindings/strategy.hpp"

#include <algorithm>
#include <initializer_list>
#include <string>

namespace mcext {
namespace {

template <class T>
std::vector<T> to_vector(const Array<T>& array) {
  return std::vector<T>(array.data(), array.data() + array.size());
}

Setup make_setup(const Array<double>& x0, const Array<double>& sigma0, const Array<double>& low,
                 const Array<double>& high, const Array<bool>& integer, std::size_t popsize,
                 std::uint64_t seed, int threads) {
  const auto n = x0.size();
  require(n > 0 && sigma0.size() == n && popsize >= 2, "x0, sigma0 or popsize has a wrong size");
  require((low.size() == 0 || low.size() == n) && high.size() == low.size() &&
              integer.size() == low.size(),
          "low, high or integer has a wrong size");
  Setup setup{to_vector(x0),      to_vector(sigma0), to_vector(low), to_vector(high),
              to_vector(integer), popsize,           seed,           threads};
  require(setup.low.empty() || !std::ranges::equal(setup.low, setup.high,
                                                   [](double a, double b) { return !(b - a > 0); }),
          "no coordinate is free");
  return setup;
}

// The values of an aligned, contiguous float64 ndarray of this shape, or null. Subclasses, such as
// masked arrays, may mean something else by their values.
const double* plain_values(py::handle object, std::initializer_list<std::size_t> shape) {
  if (Py_TYPE(object.ptr()) != py::detail::npy_api::get().PyArray_Type_) return nullptr;
  if (!py::isinstance<Array<double>>(object)) return nullptr;
  const auto array = py::reinterpret_borrow<py::array>(object);
  const bool fits = std::equal(shape.begin(), shape.end(), array.shape(),
                               array.shape() + array.ndim(), std::cmp_equal<size_t, py::ssize_t>);
  const bool aligned = is_aligned<double>(array.data());
  return fits && aligned ? static_cast<const double*>(array.data()) : nullptr;
}

void ask_into(Strategy& self, py::handle points, std::span<const double> normals) {
  require(py::isinstance<Array<double>>(points), "points must be a float64 array");
  auto array = py::reinterpret_borrow<Array<double>>(points);
  const Matrix<double> out = mutable_matrix(array);
  require(out.columns == self.box().coordinates(), "points has a wrong width");
  require(normals.empty() || normals.size() == out.rows * self.genes(), "normals has a wrong size");
  locked(self, out.rows, [&] { self.ask(out, normals); });
}

bool tell(Strategy& self, py::handle points, py::handle values) {
  const std::size_t rows = self.popsize();
  const std::size_t columns = self.box().coordinates();
  const double* point_data = plain_values(points, {rows, columns});
  const double* value_data = plain_values(values, {rows});
  if (point_data == nullptr || value_data == nullptr) return false;
  return locked(self, rows,
                [&] { return self.tell({point_data, rows, columns}, {value_data, rows}); });
}

void inject(Strategy& self, const Array<double>& points) {
  const Matrix<const double> rows = matrix(points);
  require(rows.columns == self.box().coordinates(), "points has a wrong width");
  locked(self, rows.rows, [&] { self.inject(rows); });
}

void set_tolerances(Strategy& self, const Array<double>& values) {
  require(values.size() == kReasonCount, "there must be one tolerance a reason");
  Tolerances tolerances;
  std::ranges::copy(view(values), tolerances.begin());
  locked(self, 0, [&] { self.set_tolerances(tolerances); });
}

template <auto kWrite>
Array<double> by_coordinate(Strategy& self) {
  Array<double> values(py::ssize_t(self.box().coordinates()));
  const std::span<double> out = mutable_view(values);
  locked(self, 1, [&] { (self.*kWrite)(out); });
  return values;
}

template <auto kRead>
auto read(Strategy& self) {
  return locked(self, 0, [&] { return (self.*kRead)(); });
}

py::dict save(Strategy& self, const std::string& only) {
  State state;
  Archive archive = Archive::saving(state, only);
  locked(self, 1, [&] { self.exchange(archive); });
  py::dict fields;
  for (auto& [name, field] : state) {
    fields[name.c_str()] = std::visit(
        []<class Value>(Value& value) -> py::object {
          if constexpr (std::is_arithmetic_v<Value>) {
            return py::cast(value);
          } else {
            return move_to_array(std::move(value));
          }
        },
        field);
  }
  return fields;
}

template <class T>
Buffer<T> to_buffer(py::handle value) {
  const auto array = value.cast<Array<T>>();
  return {array.data(), array.data() + array.size()};
}

Field to_field(py::handle value) {
  if (py::isinstance<py::int_>(value)) return value.cast<std::uint64_t>();
  if (py::isinstance<py::float_>(value)) return value.cast<double>();
  if (py::isinstance<Array<std::uint64_t>>(value)) return to_buffer<std::uint64_t>(value);
  return to_buffer<double>(value);
}

void load(Strategy& self, const py::dict& fields) {
  State state;
  for (const auto& [name, value] : fields) state.emplace(name.cast<std::string>(), to_field(value));
  Archive archive = Archive::loading(state);
  locked(self, 1, [&] { self.exchange(archive); });
}

void bind_calls(py::class_<Strategy>& strategy) {
  using py::arg;
  strategy
      .def(
          "ask", [](Strategy& self, py::handle points) { ask_into(self, points, {}); },
          arg("points"))
      .def(
          "ask_with",
          [](Strategy& self, py::handle points, const Array<double>& normals) {
            ask_into(self, points, view(normals));
          },
          arg("points"), exact("normals"))
      .def("tell", tell, arg("points"), arg("values"))
      .def("stop", [](Strategy& self) { return read<&Strategy::stop>(self).to_ulong(); })
      .def("inject", inject, exact("points"))
      .def(
          "reseed",
          [](Strategy& self, std::uint64_t seed) { locked(self, 0, [&] { self.reseed(seed); }); },
          arg("seed"))
      .def("set_tolerances", set_tolerances, exact("tolerances"))
      .def("save", save, arg("only") = "")
      .def("load", load, arg("state"))
      .def("point_at_mean", by_coordinate<&Strategy::write_mean>)
      .def("coordinate_stds", by_coordinate<&Strategy::write_coordinate_stds>)
      .def("step_size", read<&Strategy::sigma>)
      .def("best_value", read<&Strategy::best_f>)
      .def("generations", read<&Strategy::generation>);
}

}  // namespace

void bind_strategy_base(py::module_& module) {
  using py::arg;
  if (py::detail::get_type_info(typeid(Strategy)) != nullptr) {
    module.attr("Setup") = py::type::of<Setup>();
    module.attr("Strategy") = py::type::of<Strategy>();
    return;
  }
  py::class_<Setup>(module, "Setup", py::module_local())
      .def(py::init(&make_setup), exact("x0"), exact("sigma0"), exact("low"), exact("high"),
           exact("integer"), arg("popsize"), arg("seed"), arg("threads"))
      .def_readwrite("round_integers", &Setup::round_integers);
  py::class_<Strategy> strategy(module, "Strategy", py::module_local());
  bind_calls(strategy);
}

}  // namespace mcext
