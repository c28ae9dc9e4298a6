#include "base/views.hpp"

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace mcext {

void* allocate_aligned(std::size_t bytes) {
  void* memory = ::operator new(bytes, std::align_val_t{kCacheLine});
#ifdef __linux__
  // As NumPy does: on small pages, faults and TLB misses bound the speed of a large table.
  constexpr std::size_t kHugePage = std::size_t{2} << 20;
  void* aligned = memory;
  if (std::align(kHugePage, kHugePage, aligned, bytes) != nullptr) {
    madvise(aligned, bytes, MADV_HUGEPAGE);
  }
#endif
  return memory;
}

}  // namespace mcext
