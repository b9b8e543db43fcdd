// Other libraries' tensors, borrowed through DLPack for the length of one launch.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "gemmsmith/operation.h"

namespace gemmsmith::python {

namespace nb = nanobind;

using Dimension = TensorInfo::Dimension;

/// Stands for `None` too, with no data and no dimensions.
class Tensor {
 public:
  Tensor() = default;
  Tensor(std::string_view name, const nb::dlpack::dltensor& view) : name_(name), view_(view) {}

  explicit operator bool() const { return !name_.empty(); }
  [[nodiscard]] void* data() const;
  [[nodiscard]] int rank() const { return view_.ndim; }
  /// The product of the sizes before the last `trailing`.
  [[nodiscard]] std::int64_t count(int trailing = 0) const;
  /// 1 for a dimension before the first.
  [[nodiscard]] std::int64_t size_from_end(int back) const;

  /// Returns the data, or throws unless its elements are those of `info`, in that order.
  void* expect(const TensorInfo& info) const;
  /// The same for a table of `words` addresses or sizes, with no gap.
  void* expect_table(std::int64_t words) const;
  /// The same for at least `bytes` of any type.
  void* expect_bytes(std::size_t bytes) const;

 private:
  /// Only the last `exact` sizes must be the same: others may be split, merged or broadcast.
  void* expect(nb::dlpack::dtype dtype, std::span<const Dimension> dimensions, int exact) const;
  [[nodiscard]] Dimension dimension(int i) const;
  [[nodiscard]] std::string text() const;

  std::string_view name_;
  nb::dlpack::dltensor view_;
};

enum class Access { read, write };

/// Takes the tensors of one launch, which must all lie on one device of the target's kind.
class Borrower {
 public:
  /// `target` and each name outlive it. With no `stream`, the first tensor's library is asked.
  Borrower(std::string_view target, std::optional<std::uintptr_t> stream)
      : target_(target), stream_(stream) {}

  Tensor take(std::string_view name, nb::handle object, Access access = Access::read);
  void* take_workspace(nb::handle object, std::size_t bytes) {
    return take("workspace", object, Access::write).expect_bytes(bytes);
  }
  [[nodiscard]] Stream stream() const { return reinterpret_cast<Stream>(stream_.value_or(0)); }

 private:
  nb::dlpack::dltensor import(std::string_view name, nb::handle object, Access access);
  void check_device(std::string_view name, nb::dlpack::device device);

  std::string_view target_, first_;
  std::optional<std::uintptr_t> stream_;
  int device_ = 0;
  std::vector<nb::ndarray<nb::ro>> owners_;
};

}  // namespace gemmsmith::python
