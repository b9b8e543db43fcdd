// The operands of one launch of a quantiser, and the check of what it wrote.
#pragma once

#include <cstdint>
#include <optional>

#include "gemmsmith/quantizer.h"
#include "harness/device.h"
#include "harness/guarded.h"
#include "harness/placement.h"
#include "harness/report.h"

namespace gemmsmith::harness {

struct QuantizerSetup {
  std::uint64_t seed = 1;
  /// The problem's largest if unset.
  std::optional<std::int64_t> m{};
  /// The rows of x with no gaps. If empty: random.
  Bytes x{};
  /// For a problem that is given its scale.
  float scale = 0.013F;
  /// Elements by which each operand starts past a multiple of 256 bytes.
  int misalign_x = 0, misalign_q = 0, misalign_scale = 0;
  /// Off, each buffer ends with its last element, for a sanitizer.
  bool guard_bands = true;
};

/// An FP8 scale passes over NaN, so x's gaps and guard bands hold huge numbers instead.
class QuantizerWorkload {
 public:
  QuantizerWorkload(Device& device, const QuantizerProblem& problem,
                    const QuantizerSetup& setup = {});

  /// The arguments, with a workspace for `quantizer`. They stay valid until the next call.
  QuantizerArgs args(const Quantizer& quantizer);
  /// Returns the outputs to their state before any launch.
  void reset();

  /// As the device now holds them: stored rows, with no gaps.
  [[nodiscard]] Bytes read_q() const { return read(q_); }
  [[nodiscard]] Bytes read_scale() const { return read(scale_); }
  /// The whole buffer of x, in the device's memory.
  [[nodiscard]] std::span<std::byte> x_memory() const { return {x_.buffer.get(), image_.size()}; }

  /// Waits for the device, and compares every scale and element with its definition, bit for bit.
  [[nodiscard]] Report check() const;

 private:
  struct Operand {
    Placement placement{};
    Buffer buffer{};

    [[nodiscard]] const Matrix& matrix() const { return placement.matrices.front(); }
    [[nodiscard]] std::byte* address() const {
      return buffer.get() + placement.origin * size_of(placement.type);
    }
  };

  [[nodiscard]] Bytes download(const Operand& x) const;
  [[nodiscard]] Bytes read(const Operand& x) const;
  [[nodiscard]] std::vector<float> x_row(std::int64_t row) const;
  /// The index, among the scales row after row, of the one that covers an element.
  [[nodiscard]] std::int64_t scale_index(std::int64_t row, std::int64_t column) const;
  [[nodiscard]] std::vector<float> expected_scales() const;
  /// `expected_row(i)` gives the values of row i, before they are rounded to the operand's type.
  template <class Row>
  [[nodiscard]] Report compare(const Operand& x, Row expected_row) const;

  Device* device_;
  QuantizerProblem problem_;
  std::int64_t m_;
  float given_scale_;
  bool guard_bands_;
  Operand x_, q_, scale_;
  Bytes image_;
  std::optional<Guarded> workspace_;
};

}  // namespace gemmsmith::harness
