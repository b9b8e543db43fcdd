// Every `Form`, seen as a list of plain products.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "core/call.h"

namespace gemmsmith::cpu {

/// Strides count bytes.
struct Matrix {
  const std::byte* data = nullptr;
  std::int64_t row = 0, column = 0;

  [[nodiscard]] const std::byte* at(std::int64_t i, std::int64_t j) const {
    return data + i * row + j * column;
  }
};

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
  Matrix a, b, c, d, scale_a, scale_b, bias;
  RowMap gather, scatter;
};

/// Walks forwards through the products of a call.
class ProductCursor {
 public:
  ProductCursor(const Problem& problem, const Call& call);

  [[nodiscard]] bool done() const { return index_ >= count_; }
  /// How many products from this one on are known to have its shape.
  [[nodiscard]] std::int64_t alike() const;
  /// `count` is at most `alike()`.
  void advance(std::int64_t count);

  /// Clamped as `Args` describes. A group with a size out of bounds has no rows.
  [[nodiscard]] const Shape& shape() const { return shape_; }
  /// Nothing if the product is to be skipped.
  [[nodiscard]] std::optional<Product> product() const;

 private:
  void read_shape();
  [[nodiscard]] Product strided_product() const;
  [[nodiscard]] std::optional<Product> pointed_product() const;
  [[nodiscard]] std::optional<Product> group_product() const;

  const Problem& problem_;
  const Call& call_;
  std::int64_t count_, index_ = 0;
  /// The rows of the experts before this one.
  std::int64_t first_row_ = 0;
  Shape shape_;
};

}  // namespace gemmsmith::cpu
