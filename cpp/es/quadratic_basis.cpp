#include "es/quadratic_basis.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace mcext {
namespace {

constexpr double kCorrelationRidge = 1e-12;
constexpr double kLeastDamping = 1e-9;  // For directions in which the points do not vary.
constexpr double kFirstDamping = 1.0 / 64;
constexpr int kDampings = 40;

double dot(const double* left, const double* right, std::size_t count) {
  return std::inner_product(left, left + count, right, 0.0);
}

bool cholesky(Matrix<double> matrix) {
  for (std::size_t i = 0; i < matrix.rows; ++i) {
    for (std::size_t j = 0; j <= i; ++j) {
      const double rest = matrix(i, j) - dot(&matrix(i, 0), &matrix(j, 0), j);
      if (j == i && !(rest > 0)) return false;
      matrix(i, j) = j == i ? std::sqrt(rest) : rest / matrix(j, j);
    }
  }
  return true;
}

void solve_lower(Matrix<const double> lower, std::span<double> x) {
  for (std::size_t i = 0; i < x.size(); ++i) {
    x[i] = (x[i] - dot(&lower(i, 0), x.data(), i)) / lower(i, i);
  }
}

void solve_transposed(Matrix<const double> lower, std::span<double> x) {
  for (std::size_t i = x.size(); i-- > 0;) {
    x[i] /= lower(i, i);
    for (std::size_t j = 0; j < i; ++j) x[j] -= lower(i, j) * x[i];
  }
}

// Solves (H + damping I) step = -gradient, with the first damping that leaves a short descent.
std::vector<double> damped_newton_step(const std::vector<double>& hessian,
                                       std::span<const double> gradient, double radius) {
  const std::size_t n = gradient.size();
  const double unit = std::sqrt(dot(gradient.data(), gradient.data(), n)) / radius;
  std::vector<double> step(n);
  double damping = kLeastDamping * unit;
  for (int attempt = 0; attempt < kDampings; ++attempt) {
    std::vector<double> damped = hessian;
    const Matrix<double> root{damped.data(), n, n};
    for (std::size_t i = 0; i < n; ++i) root(i, i) += damping;
    damping = std::max(3 * damping, kFirstDamping * unit);
    if (!cholesky(root)) continue;
    for (std::size_t i = 0; i < n; ++i) step[i] = -gradient[i];
    solve_lower(root, step);
    solve_transposed(root, step);
    if (dot(step.data(), step.data(), n) <= radius * radius) return step;
  }
  return std::vector<double>(n);
}

}  // namespace

std::size_t term_count(ModelShape shape, std::size_t dimension) {
  if (shape == ModelShape::kLinear) return 1 + dimension;
  if (shape == ModelShape::kDiagonal) return 1 + 2 * dimension;
  return (dimension + 1) * (dimension + 2) / 2;
}

QuadraticBasis::QuadraticBasis(ModelShape shape, Matrix<const double> cloud)
    : shape_(shape), centre_(cloud.columns), spread_(cloud.columns) {
  const std::size_t n = cloud.columns;
  const double share = 1 / double(cloud.rows);
  for (std::size_t i = 0; i < n; ++i) {
    // Summing offsets from one point leaves a constant coordinate exactly constant.
    for (std::size_t k = 0; k < cloud.rows; ++k) centre_[i] += cloud(k, i) - cloud(0, i);
    centre_[i] = cloud(0, i) + share * centre_[i];
    for (std::size_t k = 0; k < cloud.rows; ++k)
      spread_[i] += std::pow(cloud(k, i) - centre_[i], 2);
    spread_[i] = spread_[i] > 0 ? std::sqrt(share * spread_[i]) : 1;
  }
  if (shape != ModelShape::kFull) return;
  root_.resize(n * n);
  const Matrix<double> root{root_.data(), n, n};
  std::vector<double> z(n);
  for (std::size_t k = 0; k < cloud.rows; ++k) {
    for (std::size_t i = 0; i < n; ++i) {
      z[i] = (cloud(k, i) - centre_[i]) / spread_[i];
      for (std::size_t j = 0; j <= i; ++j) root(i, j) += share * z[i] * z[j];
    }
  }
  for (std::size_t i = 0; i < n; ++i) root(i, i) += kCorrelationRidge;
  cholesky(root);
}

void QuadraticBasis::expand(std::span<const double> point, std::span<double> terms) const {
  const std::size_t n = centre_.size();
  terms[0] = 1;
  const std::span<double> z = terms.subspan(1, n);
  for (std::size_t i = 0; i < n; ++i) z[i] = (point[i] - centre_[i]) / spread_[i];
  double* products = z.data() + n;
  if (shape_ == ModelShape::kDiagonal) {
    for (std::size_t i = 0; i < n; ++i) products[i] = z[i] * z[i];
  } else if (shape_ == ModelShape::kFull) {
    solve_lower({root_.data(), n, n}, z);
    for (std::size_t i = 0; i < n; products += ++i) {
      for (std::size_t j = 0; j <= i; ++j) products[j] = z[i] * z[j];
    }
  }
}

// Only the lower triangle is filled.
std::vector<double> QuadraticBasis::hessian(std::span<const double> coefficients) const {
  const std::size_t n = centre_.size();
  std::vector<double> entries(n * n);
  if (shape_ == ModelShape::kLinear) return entries;
  std::size_t term = 1 + n;
  for (std::size_t i = 0; i < n; ++i) {
    if (shape_ == ModelShape::kFull) {
      for (std::size_t j = 0; j < i; ++j) entries[i * n + j] = coefficients[term++];
    }
    entries[i * n + i] = 2 * coefficients[term++];
  }
  return entries;
}

std::vector<double> QuadraticBasis::minimum(std::span<const double> coefficients,
                                            double radius) const {
  const std::size_t n = centre_.size();
  const auto z = damped_newton_step(hessian(coefficients), coefficients.subspan(1, n), radius);
  std::vector<double> point = centre_;
  for (std::size_t i = 0; i < n; ++i) {
    point[i] += spread_[i] * (root_.empty() ? z[i] : dot(&root_[i * n], z.data(), i + 1));
  }
  return point;
}

}  // namespace mcext
