// Products of a few long rows with a few others, one tile of columns at a time. A general matrix
// product would spend much of its time packing operands that are used only a few times.
#pragma once

#include <cstddef>

#include "base/views.hpp"

namespace mcext {

// Some adjacent columns of a matrix.
template <class T>
struct Panel {
  Panel(Matrix<T> matrix, std::size_t first, std::size_t count)
      : data(matrix.data + first), rows(matrix.rows), columns(count), stride(matrix.columns) {}

  T* row(std::size_t index) const { return data + index * stride; }

  T* data;
  std::size_t rows;
  std::size_t columns;
  std::size_t stride;
};

using SourcePanel = Panel<const double>;
using TargetPanel = Panel<double>;

// dots = left * transpose(right)
void write_dots(const SourcePanel& left, const SourcePanel& right, Matrix<double> dots);

// target += coefficients * source
void add_combinations(Matrix<const double> coefficients, const SourcePanel& source,
                      const TargetPanel& target);

}  // namespace mcext
