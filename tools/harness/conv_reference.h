// A direct convolution in plain FP64, one element at a time.
#pragma once

#include <array>
#include <cstdint>

#include "harness/estimate.h"
#include "harness/workload.h"

namespace gemmsmith::harness {

class ConvReference {
 public:
  /// Two indices and then three spatial ones, as PyTorch orders them whatever the layout.
  using Index = std::array<std::int64_t, 5>;

  /// `result` is y or a gradient. The workload must outlive this.
  ConvReference(const Workload& workload, Slot result);

  /// Of the element at `offset` in the result's memory.
  [[nodiscard]] Index index(std::int64_t offset) const;
  [[nodiscard]] const Index& sizes() const { return result_.sizes; }
  [[nodiscard]] Estimate at(const Index& index) const;
  /// The multiply-adds that `at` takes.
  [[nodiscard]] std::int64_t cost() const;

 private:
  struct Tensor {
    Index sizes{}, steps{};
    /// Of an input's first period.
    const std::byte* data = nullptr;
  };
  struct Terms;

  [[nodiscard]] Tensor tensor(Slot role) const;
  [[nodiscard]] Terms terms(const Index& index) const;
  [[nodiscard]] Terms gathered(const Tensor& source, const Index& index) const;
  [[nodiscard]] Terms spread(const Tensor& source, const Index& index) const;
  [[nodiscard]] Terms weight_gradient(const Index& index) const;
  [[nodiscard]] Terms bias_gradient(const Index& index) const;

  const Workload& workload_;
  const ConvProblem& problem_;
  std::int64_t batch_;
  Slot role_;
  Tensor result_, x_, weight_, bias_, dy_;
};

}  // namespace gemmsmith::harness
