// Keeps an integer gene from freezing on one value (Hamano, Saito, Nomura and Shirakawa 2022,
// "CMA-ES with Margin").
#pragma once

#include "es/box.hpp"

namespace mcext {

struct Marginal {
  double mean;
  double std;
};

// A Gaussian near `gene` whose samples round to another value with probability at least `margin`,
// half of it on each side where there are two.
Marginal with_margin(Marginal gene, const Box::Integer& range, double margin);

}  // namespace mcext
