// Every `Form`, seen as a list of plain products.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "core/call.h"
#include "emit/cpu/emit.h"

namespace gemmsmith::cpu {

/// `size` is that of an element.
inline Matrix matrix_of(const void* data, const Strides& strides, int size) {
  return {static_cast<const std::byte*>(data), strides.row * size, strides.column * size};
}

/// The stored row of the product's row `i`, unless the map points outside its matrix.
inline std::optional<std::int64_t> mapped_row(const RowMap& map, std::int64_t i) {
  if (map.index == nullptr) return i;
  const std::int64_t row = map.index[i];
  return row >= 0 && row < map.rows ? std::optional(row) : std::nullopt;
}

struct Shape {
  std::int64_t m = 0, n = 0, k = 0;
};

struct Product {
  Shape shape;
  /// By role. An absent operand's must not be read.
  std::array<Matrix, static_cast<std::size_t>(named_role(kMaxOperands))> matrices;
  RowMap gather, scatter;

  Matrix& operator[](Role role) { return matrices[static_cast<std::size_t>(role)]; }
  const Matrix& operator[](Role role) const { return matrices[static_cast<std::size_t>(role)]; }
};

/// Walks forwards through the products of a call.
class ProductCursor {
 public:
  ProductCursor(const Matmul& problem, const Call& call);

  [[nodiscard]] bool done() const { return index_ >= count_; }
  /// How many products from this one on are known to have its shape.
  [[nodiscard]] std::int64_t alike() const;
  /// `count` is at most `alike()`.
  void advance(std::int64_t count);

  /// Clamped as `Args` describes. A group with a size out of bounds has no rows.
  [[nodiscard]] const Shape& shape() const { return product_.shape; }
  /// Null if the product is to be skipped. Valid until the next call.
  [[nodiscard]] const Product* product();

 private:
  void read_shape();
  void locate_strided();
  void skip_rows();
  /// These return whether the addresses are sound.
  bool locate_pointed();
  bool locate_group();
  bool follow(Role role, const View& addresses);

  const Matmul& problem_;
  const Call& call_;
  std::int64_t count_, index_ = 0;
  /// The rows of the experts before this one.
  std::int64_t first_row_ = 0;
  Product product_;
};

}  // namespace gemmsmith::cpu
