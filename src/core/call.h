// The arguments of one launch, checked and with every default resolved.
#pragma once

#include <cstdint>

#include "core/operand.h"
#include "gemmsmith/gemm.h"

namespace gemmsmith {

/// For `Form::pointers`, `data` is the array of addresses. It is null for an absent operand.
struct View {
  const void* data = nullptr;
  Strides strides{};
};

struct Call {
  /// For `Form::groups`, m is the problem's bound and the views are empty.
  std::int64_t m = 0, batch = 0;
  /// The rows that pick the kernel: m, or the caller's hint.
  std::int64_t expected_m = 0;
  Sizes sizes{};
  View a{}, b{}, c{}, d{}, scale_a{}, scale_b{}, bias{};
  const Group* groups = nullptr;
  /// The experts' ends, or the masked products' counts.
  const std::int32_t* rows = nullptr;
  const std::int32_t *gather = nullptr, *scatter = nullptr;
  void* workspace = nullptr;
  /// There is nothing to write, and only the sizes above are set.
  bool empty = false;
};

/// `problem` has been validated. Throws `Error` if the arguments do not suit it.
Call resolve(const Problem& problem, const Args& args);

}  // namespace gemmsmith
