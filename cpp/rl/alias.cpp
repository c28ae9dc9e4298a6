#include "rl/alias.hpp"

#include <algorithm>

namespace mcext {
namespace {

constexpr std::int64_t kColumn = std::int64_t{1} << 32;

}  // namespace

// Rounds each probability down to a mass, and gives what is left over to the first of the largest.
void AliasBuilder::weigh(std::size_t width) {
  const std::int64_t total = std::int64_t(width) * kColumn;
  masses_.resize(width);
  std::int64_t left_over = total;
  std::int64_t most = -1;
  std::size_t largest = 0;
  for (std::size_t column = 0; column < width; ++column) {
    const auto mass = std::int64_t(entries_[column].probability * double(total));
    masses_[column] = mass;
    left_over -= mass;
    largest = mass > most ? column : largest;
    most = std::max(most, mass);
  }
  masses_[largest] += left_over;
}

// Each light column in turn is topped up from the first heavy one, which may then become light.
// Which it does is a coin toss, so the loops have no branch on it.
void AliasBuilder::build(std::span<AliasCell> row) {
  const std::size_t width = row.size();
  entries_.resize(width, {0.0, entries_.front().item});
  weigh(width);
  light_.resize(width + 1);
  heavy_.resize(width + 1);
  std::size_t lights = 0;
  std::size_t heavies = 0;
  for (std::uint32_t column = 0; column < width; ++column) {
    const std::uint32_t item = entries_[column].item;
    row[column] = {0, {item, item}};
    light_[lights] = heavy_[heavies] = column;
    lights += masses_[column] < kColumn;
    heavies = column + 1 - lights;
  }
  for (std::size_t light = 0, heavy = 0; light < lights; ++light) {
    const std::uint32_t column = light_[light];
    const std::uint32_t donor = heavy_[heavy];
    row[column].threshold = std::uint32_t(masses_[column]);
    row[column].items[0] = entries_[donor].item;
    masses_[donor] -= kColumn - masses_[column];
    const bool spent = masses_[donor] < kColumn;
    light_[lights] = donor;
    lights += spent;
    heavy += spent;
  }
  entries_.clear();
}

}  // namespace mcext
