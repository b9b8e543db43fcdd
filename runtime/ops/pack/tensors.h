// The tensors of one layer, as a format's reader takes them.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "gemmsmith/weights.h"
#include "gpu/pack.h"

namespace gemmsmith::packer {

using Shape = std::vector<std::int64_t>;
using Names = std::initializer_list<std::string_view>;

/// Such as "scales is F16 [32, 4096]".
std::string describe(const StoredTensor& x);

/// Bytes in one element. Throws `Error` unless its type is one of `dtypes`.
int require_type(const StoredTensor& x, Names dtypes);

class Tensors {
 public:
  /// `tensors` outlive it.
  explicit Tensors(std::span<const StoredTensor> tensors);

  /// The first that has one of the names, or null.
  const StoredTensor* take(Names names);
  /// Likewise, but it throws `Error` if there is none.
  const StoredTensor& need(Names names);
  /// Throws `Error` for a tensor that was not taken, and that may change what the layer computes.
  void finish();

  /// The last `rank` sizes of the codes. One more, in front, counts the experts.
  Shape matrix_of(const StoredTensor& codes, std::size_t rank = 2);
  /// 0 for a dense layer.
  [[nodiscard]] std::int64_t experts() const { return experts_; }

  /// Whether `x` has that shape for each expert. Sizes of 1 may come and go.
  [[nodiscard]] bool has_shape(const StoredTensor& x, const Shape& shape) const;
  /// Such as "[32, 4096]", with the experts.
  [[nodiscard]] std::string text_of(Shape shape) const;
  /// Throws `Error` unless `x` is such a matrix. If it is `transposed`, the plane's rows are its
  /// columns.
  [[nodiscard]] Plane plane(const StoredTensor& x, Names dtypes, const Shape& shape,
                            bool transposed = false) const;

 private:
  std::map<std::string, const StoredTensor*, std::less<>> untaken_;
  std::string all_names_;
  std::int64_t experts_ = 0;
};

}  // namespace gemmsmith::packer
