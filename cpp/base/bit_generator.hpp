// The layout of NumPy's bitgen_t (numpy/random/bitgen.h).
#pragma once

#include <cstdint>

namespace mcext {

struct BitGenerator {
  void* state;
  std::uint64_t (*next_uint64)(void*);
  std::uint32_t (*next_uint32)(void*);
  double (*next_double)(void*);
  std::uint64_t (*next_raw)(void*);
};

}  // namespace mcext
