// What every binding file uses: registration, array views, and release of the GIL.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <stdexcept>
#include <utility>
#include <vector>

#include "base/parallel.hpp"
#include "base/views.hpp"

namespace mcext {

namespace py = pybind11;

// One of these in a binding file makes the submodule `mcext._core.<name>`.
struct KernelGroup {
  KernelGroup(const char* name, void (*bind)(py::module_&)) : name(name), bind(bind) {
    all().push_back(this);
  }

  static std::vector<const KernelGroup*>& all() {
    static std::vector<const KernelGroup*> groups;
    return groups;
  }

  const char* name;
  void (*bind)(py::module_&);
};

// Declare such an argument with `exact`, or pybind11 silently works on a converted copy.
template <class T>
using Array = py::array_t<T, py::array::c_style>;

inline py::arg exact(const char* name) { return py::arg(name).noconvert(); }

inline void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

template <class T>
bool is_aligned(const void* data) {
  return reinterpret_cast<std::uintptr_t>(data) % alignof(T) == 0;
}

template <class T>
T* aligned(T* data) {
  require(is_aligned<T>(data), "an array is not aligned");
  return data;
}

template <class T>
std::span<const T> view(const Array<T>& array) {
  return {aligned(array.data()), std::size_t(array.size())};
}

// NumPy lets a boolean hold any byte, and C++ does not.
inline std::span<const bool> view(const Array<bool>& flags) {
  const std::span<const bool> values{flags.data(), std::size_t(flags.size())};
  std::byte bits{};
  for (const std::byte byte : std::as_bytes(values)) bits |= byte;
  require(bits <= std::byte{1}, "an array of booleans holds bytes other than 0 and 1");
  return values;
}

template <class T>
std::span<T> mutable_view(Array<T>& array) {
  return {aligned(array.mutable_data()), std::size_t(array.size())};
}

template <class T>
Matrix<const T> matrix(const Array<T>& array) {
  require(array.ndim() == 2, "expected a two-dimensional array");
  return {view(array).data(), std::size_t(array.shape(0)), std::size_t(array.shape(1))};
}

template <class T>
Matrix<T> mutable_matrix(Array<T>& array) {
  const Matrix<const T> shape = matrix(array);
  return {array.mutable_data(), shape.rows, shape.columns};
}

template <class Values>
auto copy_to_array(const Values& values) {
  return Array<typename Values::value_type>(py::ssize_t(values.size()), values.data());
}

// Hands a vector's memory to NumPy.
template <class T, class Allocator>
Array<T> move_to_array(std::vector<T, Allocator>&& values) {
  using Vector = std::vector<T, Allocator>;
  auto owned = std::make_unique<Vector>(std::move(values));
  const py::capsule owner(owned.get(), [](void* vector) { delete static_cast<Vector*>(vector); });
  const Vector& kept = *owned.release();
  return Array<T>(py::ssize_t(kept.size()), kept.data(), owner);
}

// Releases the GIL for its lifetime. Meanwhile Ctrl-C stops the kernel, and `progress`, if it is
// not None, is called with the sum of what the kernel has passed to `advance`.
class Unlocked final : Monitor {
 public:
  explicit Unlocked(py::handle progress = {}) : progress_(progress) {}

 private:
  void poll(std::uint64_t done) override {
    const py::gil_scoped_acquire locked;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
    if (progress_ && !progress_.is_none()) progress_(done);
  }

  py::handle progress_;
  py::gil_scoped_release released_;
};

}  // namespace mcext
