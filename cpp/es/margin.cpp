#include "es/margin.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace mcext {
namespace {

// At the end of a range only the mean is corrected, so the spread needs a floor above rounding.
constexpr double kSmallestStd = 1e-3;

double tail(double distance) { return std::erfc(distance / std::numbers::sqrt2) / 2; }

// The inverse of `tail`, for probabilities up to 1/2, by Newton's method on the logarithm. That is
// concave and the start is too far out, so the steps come in from one side.
double distance_with_tail(double probability) {
  double distance = std::sqrt(-2 * std::log(2 * probability));
  for (int iteration = 0; iteration < 6; ++iteration) {
    const double density =
        std::exp(-distance * distance / 2) * std::numbers::inv_sqrtpi / std::numbers::sqrt2;
    const double beyond = tail(distance);
    distance += std::log(beyond / probability) * beyond / density;
  }
  return distance;
}

Marginal at_an_end(Marginal gene, double threshold, double margin) {
  const double std = std::max(gene.std, kSmallestStd);
  const double offset = gene.mean - threshold;
  if (tail(std::abs(offset) / std) >= margin) return {gene.mean, std};
  return {threshold + std::copysign(distance_with_tail(margin) * std, offset), std};
}

Marginal between(Marginal gene, double value, double margin) {
  const double least = margin / 2;
  double below = tail((gene.mean - (value - 0.5)) / gene.std);
  double above = tail((value + 0.5 - gene.mean) / gene.std);
  if (std::min(below, above) >= least) return gene;
  // What one side gains is taken from all three outcomes, in proportion to what they can spare.
  const double inside = 1 - below - above;
  below = std::max(below, least);
  above = std::max(above, least);
  const double kept = (1 - 3 * least) / (below + above + inside - 3 * least);
  const double down = distance_with_tail(std::min(0.5, least + kept * (below - least)));
  const double up = distance_with_tail(std::min(0.5, least + kept * (above - least)));
  return {value - 0.5 + down / (down + up), 1 / (down + up)};
}

}  // namespace

Marginal with_margin(Marginal gene, const Box::Integer& range, double margin) {
  const double value = range.nearest(gene.mean);
  if (value == range.low) return at_an_end(gene, value + 0.5, margin);
  if (value == range.high) return at_an_end(gene, value - 0.5, margin);
  return between(gene, value, margin);
}

}  // namespace mcext
