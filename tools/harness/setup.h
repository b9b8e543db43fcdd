// What one launch of an operation needs that its problem leaves open.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "gemmsmith/gemm.h"
#include "gemmsmith/operation.h"
#include "harness/elements.h"

namespace gemmsmith::harness {

/// A tensor's place in `LaunchArgs::tensors`. The lists below are those of operation.h.
using Slot = int;

/// `named` is the first of `Problem::operands`, and the others follow it.
struct Role {
  enum : Slot { a, b, c, d, scale_a, scale_b, bias, scale_d, named };
  enum : Slot { groups = named + kMaxOperands, ends, counts, gather, scatter };
};
struct ConvRole {
  enum : Slot { x, weight, bias, y, dy, dx, dweight, dbias };
};
struct QuantizerRole {
  enum : Slot { x, q, scale };
};
struct NormRole {
  enum : Slot { x, residual, weight, bias, y, sum, scale, second_residual };
};
/// The slots before these are `Role`'s.
struct ChainRole {
  enum : Slot { x = Role::groups, residual, norm_weight, norm_bias, sum, second_residual };
};

struct MoeRole {
  enum : Slot {
    x,
    up,
    down,
    ids,
    weights,
    y,
    scale_up,
    scale_down,
    scale_x,
    scale_h,
    bias_up,
    bias_down,
    shared,
    expert_map,
    logits,
    routing_bias
  };
};

constexpr Slot named_role(std::size_t i) { return Role::named + static_cast<Slot>(i); }

/// The arrays of `Args`. They may be malformed: the reference clamps as `Args` says.
struct Tables {
  /// If empty: the m rows are shared evenly, and every row of a masked product is in use.
  std::vector<std::int32_t> ends{}, counts{};
  /// If empty: random rows, of which `scatter` names none twice.
  std::vector<std::int32_t> gather{}, scatter{};
};

/// What a kernel may do with packed weights, where their format allows it.
struct Shortcuts {
  /// It multiplies an int4 by its scale in A's type.
  bool rounded_weights = false;
  /// It multiplies an FP8 A in FP8.
  bool fp8_sums = false;
};

struct Setup {
  /// With one seed, an element's value depends on its row and column, and not on M or a stride.
  std::uint64_t seed = 1;
  /// The problem's largest if unset.
  std::optional<std::int64_t> m{}, batch{};

  // For a product.

  std::int64_t expected_m = 0;
  Tables tables{};
  /// The rows of the matrices that `gather` and `scatter` index; 0 for m.
  std::int64_t gather_rows = 0, scatter_rows = 0;
  /// The sizes and strides for `Form::groups`. If empty: each is as large as the problem allows.
  std::vector<Group> groups{};
  /// These make some groups wrong, which are then expected to be skipped.
  std::map<std::int64_t, std::function<void(Group&)>> spoiled{};
  /// D is also the first of C and the epilogue's matrices that has its type and layout.
  bool in_place = false;
  /// Follows from `values`, if those give a packed B: what the library unpacks it to.
  std::shared_ptr<const std::vector<float>> unpacked{};
  Shortcuts shortcuts{};

  // For a convolution.

  /// x and dy repeat after this many samples, which are all that the host holds. 0 for never.
  std::int64_t period = 0;
  /// x and dy hold only -1, 0 and 1, so that dweight and dbias are exact in any order of summation.
  /// On other data, the bound of a long sum exceeds the sum. If unset: where those sums are long,
  /// and neither tensor is given.
  std::optional<bool> whole_numbers{};

  // For any operation.

  /// Inputs that are not to be random: their stored rows, product after product, with no gaps.
  /// A matrix that products share comes once.
  std::map<Slot, Bytes> values{};
  /// For each result that is written in place, its input. A product's follow from `in_place`.
  std::map<Slot, Slot> overwrites{};
  /// Elements by which a tensor starts past a multiple of 256 bytes.
  std::map<Slot, int> misalign{};
  /// Off, each buffer ends with its last element, for a sanitizer.
  bool guard_bands = true;

  [[nodiscard]] LaunchSizes sizes() const { return {m, batch, gather_rows, scatter_rows}; }
};

}  // namespace gemmsmith::harness
