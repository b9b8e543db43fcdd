// One thread's loops over one block of D, around the emitted functions.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "cpu/products.h"
#include "emit/cpu/emit.h"
#include "plan/cpu/spec.h"

namespace gemmsmith::cpu {

struct Interval {
  std::int64_t first = 0, size = 0;
  [[nodiscard]] std::int64_t end() const { return first + size; }
};

/// The `index`th run of `length`, cut short at `end`.
inline Interval run_of(std::int64_t index, std::int64_t length, std::int64_t end) {
  return {index * length, std::min(length, end - index * length)};
}

/// Not empty, and no larger than the kernel's tile. A gated column of D counts as two.
struct Block {
  Interval rows, columns;
};

/// `scratch` has `spec.scratch.bytes` bytes, with any content.
void compute_block(const KernelSpec& spec, const EntryPoints& code, const Product& product,
                   const Block& block, std::byte* scratch) noexcept;

}  // namespace gemmsmith::cpu
