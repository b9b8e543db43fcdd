// A compiled problem, and what a launch of it takes.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <utility>

#include "gemmsmith/export.h"
#include "gemmsmith/operation.h"
#include "gemmsmith/problem.h"

namespace gemmsmith {

/// One product of `Form::groups`. A stride of 0 means no gap, and scales have no gaps.
/// A group with a size past the problem's bound, a stride too small, or a null or misaligned
/// operand is skipped.
struct Group {
  std::int64_t m = 0, n = 0, k = 0;
  const void *a = nullptr, *b = nullptr, *c = nullptr;
  void* d = nullptr;
  const float *scale_a = nullptr, *scale_b = nullptr;
  const void* bias = nullptr;
  std::int64_t a_stride = 0, b_stride = 0, c_stride = 0, d_stride = 0;
};

/// Row i of the problem is row `index[i]` of a matrix that has `rows` rows.
/// An index outside it reads zeros, or writes nothing.
struct RowMap {
  const std::int32_t* index = nullptr;
  std::int64_t rows = 0;
};

/// Every pointer is to the device's memory, and needs only its element's alignment.
struct Args {
  /// May be left out where the problem gives an exact size.
  std::optional<std::int64_t> m{};
  const void *a = nullptr, *b = nullptr, *c = nullptr;
  void* d = nullptr;
  const void *scale_a = nullptr, *scale_b = nullptr;
  const void* bias = nullptr;
  /// For `Form::groups`, as for `Form::pointers`, these are arrays with an address for each
  /// product.
  std::array<const void*, kMaxOperands> operands{};
  void* scale_d = nullptr;

  /// May be left out where the problem gives an exact count.
  std::optional<std::int64_t> batch{};
  /// `Form::groups`: one for each product, in place of m and of a to bias.
  const Group* groups = nullptr;
  /// `Form::experts`: the row after each expert's last. Each is clamped between the one before
  /// it and m. Rows past the last end are not written.
  const std::int32_t* ends = nullptr;
  /// `Form::masked`: the rows in use in each product, clamped between 0 and m.
  const std::int32_t* counts = nullptr;
  /// `Form::masked` and `Form::groups`: the mean rows a product, if known. It only picks a kernel.
  std::int64_t expected_m = 0;
  /// `gather` addresses A and scale_a, `scatter` addresses D and all that shares its rows.
  RowMap gather{}, scatter{};

  /// `Gemm::workspace_bytes()` bytes, which no other launch in flight uses. Any content will do.
  void* workspace = nullptr;
};

/// An `Operation` that takes its tensors by name. It has no workspace unless the kernels build
/// tensor maps.
class GEMMSMITH_EXPORT Gemm : public Operation {
 public:
  void launch(const Args& args, Stream stream = nullptr) const;
  void check(const Args& args, Stream stream = nullptr) const;

 private:
  friend class Context;
  explicit Gemm(Operation operation) : Operation(std::move(operation)) {}
};

}  // namespace gemmsmith
