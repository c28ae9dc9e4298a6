// The array types that kernels take and keep.
#pragma once

#include <cstddef>
#include <memory>
#include <new>
#include <span>
#include <type_traits>
#include <vector>

namespace mcext {

// A view of a contiguous row-major matrix.
template <class T>
struct Matrix {
  T* data = nullptr;
  std::size_t rows = 0;
  std::size_t columns = 0;

  std::span<T> row(std::size_t index) const { return {data + index * columns, columns}; }
  std::span<T> flat() const { return {data, rows * columns}; }
  T& operator()(std::size_t row, std::size_t column) const { return data[row * columns + column]; }

  operator Matrix<const T>() const
    requires(!std::is_const_v<T>)
  {
    return {data, rows, columns};
  }
};

inline constexpr std::size_t kCacheLine = 64;

void* allocate_aligned(std::size_t bytes);

template <class T>
struct CacheAligned {
  using value_type = T;

  CacheAligned() = default;
  template <class U>
  CacheAligned(const CacheAligned<U>& /*other*/) {}

  T* allocate(std::size_t count) { return static_cast<T*>(allocate_aligned(count * sizeof(T))); }
  void deallocate(T* memory, std::size_t /*count*/) {
    ::operator delete(memory, std::align_val_t{kCacheLine});
  }
  bool operator==(const CacheAligned&) const = default;
};

// Vectorised sums depend on where an array starts, so equal alignment keeps results repeatable.
template <class T>
using Buffer = std::vector<T, CacheAligned<T>>;

constexpr std::size_t divide_up(std::size_t count, std::size_t divisor) {
  return (count + divisor - 1) / divisor;
}

constexpr std::size_t round_up(std::size_t count, std::size_t multiple) {
  return divide_up(count, multiple) * multiple;
}

}  // namespace mcext
