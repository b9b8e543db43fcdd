#include "cpu/scratch.h"

#include <sys/mman.h>

#include <memory>

#include "util/math.h"

namespace gemmsmith::cpu {
namespace {

constexpr std::size_t kHugePage = std::size_t{2} << 20;
// From this size up, packed operands fill much of L2. Small pages would scatter them over its
// sets unevenly, and overflow the TLB.
constexpr std::size_t kWorthHugePages = std::size_t{256} << 10;

class Scratch {
 public:
  Scratch() = default;
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { release(); }

  std::byte* get(std::size_t bytes) {
    if (start_ == nullptr || bytes > usable_) grow(bytes);
    return static_cast<std::byte*>(start_);
  }

 private:
  void grow(std::size_t bytes) {
    release();
    const bool huge = bytes >= kWorthHugePages;
    const std::size_t usable = huge ? round_up(bytes, kHugePage) : kWorthHugePages - 1;
    std::size_t size = usable + (huge ? kHugePage : 0);
    void* mapping = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) return;
    start_ = mapping_ = mapping;
    mapped_ = size;
    usable_ = usable;
    if (huge) madvise(std::align(kHugePage, usable, start_, size), usable, MADV_HUGEPAGE);
  }

  void release() {
    if (mapping_ != nullptr) munmap(mapping_, mapped_);
    start_ = mapping_ = nullptr;
    usable_ = mapped_ = 0;
  }

  void *mapping_ = nullptr, *start_ = nullptr;
  std::size_t mapped_ = 0, usable_ = 0;
};

}  // namespace

std::byte* thread_scratch(std::size_t bytes) noexcept {
  thread_local Scratch scratch;
  return scratch.get(bytes);
}

}  // namespace gemmsmith::cpu
