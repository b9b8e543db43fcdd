// Cuts one product's D into blocks. How it is cut has no effect on any element's bits.
#pragma once

#include <cstdint>

#include "cpu/block.h"

namespace gemmsmith::cpu {

class Grid {
 public:
  /// Has no blocks.
  Grid() = default;
  /// Blocks of about equal size, no larger than the tile, that `threads` can share evenly.
  Grid(const KernelSpec& spec, const Shape& shape, int threads);

  [[nodiscard]] std::int64_t size() const { return down_ * across_; }
  [[nodiscard]] Block operator[](std::int64_t index) const;

 private:
  Shape shape_;
  std::int64_t height_ = 0, width_ = 0, down_ = 0, across_ = 0;
};

}  // namespace gemmsmith::cpu
