// What to compute:  D[m,n] = epilogue(A[m,k] * B[n,k]^T).
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "gemmsmith/export.h"

namespace gemmsmith {

/// `tf32` is stored as `f32` and allows products with 10 bits of mantissa. `int64` is only for ids.
enum class Type { f32, tf32, bf16, f16, e4m3, e5m2, e4m3fnuz, int8, int32, int64 };
using enum Type;

constexpr bool is_fp8(Type type) { return type == e4m3 || type == e5m2 || type == e4m3fnuz; }
constexpr bool is_wide_float(Type type) { return type == f32 || type == bf16 || type == f16; }
/// The type whose bits an element has in memory.
constexpr Type stored_type(Type type) { return type == tf32 ? f32 : type; }

/// How many elements of an 8-bit operand share one FP32 scale, which multiplies them.
/// `blocks(x)` is ceil(x / 128).
enum class Scaling {
  none,
  tensor,       ///< scale_a [1],            scale_b [1]
  row,          ///< scale_a [m],            scale_b [n]
  block,        ///< scale_a [m, blocks(k)], scale_b [blocks(n), blocks(k)]
  row_tensor,   ///< scale_a [m],            scale_b [1]
  tensor_row,   ///< scale_a [1],            scale_b [n]
  block_1x128,  ///< scale_a [m, blocks(k)], scale_b [n, blocks(k)]
  weight_row,   ///< no scale_a,             scale_b [n]
};

/// The part of one matrix that a scale covers.
enum class Granularity { none, tensor, row, block_1x128, block_128x128 };

/// The numbers in packed weights. An `int4` is from 0 to 15, less its zero point. `e2m1` is FP4.
enum class Code { int4, e2m1, int8, e4m3, e5m2 };

/// `e8m0` is 2^(byte - 127), or NaN for 255.
enum class ScaleType { f32, bf16, f16, e4m3, e8m0 };

/// The format of a B that was packed with its scales, as weights.h describes. `inspect` gives it.
/// MXFP4 is {e2m1, 32, e8m0}. NVFP4 is {e2m1, 16, e4m3}, and has an overall scale too.
struct Packing {
  Code code = Code::int4;
  /// The elements of K under one scale: 32, 64 or 128. Packing repeats a scale that covers more.
  int group = 128;
  ScaleType scale = ScaleType::bf16;
  /// Each group has a zero point of its own, and not 8.
  bool zero_points = false;

  bool operator==(const Packing&) const = default;
};

/// How many products one launch computes, and where their operands are.
enum class Form {
  dense,     ///< One product.
  strided,   ///< `batch` x `inner_batch` products, at the strides of each `Layout`.
  pointers,  ///< `batch` products. Each operand in `Args` is a device array of their addresses.
  groups,    ///< `batch` products, each a `Group` in device memory. m, n and k bound their sizes.
  experts,   ///< The m rows of A, C, D and scale_a are cut into `batch` runs at `Args::ends`.
             ///< Each run has its own B, scale_b and bias.
  masked,    ///< As `strided`, but only the first `Args::counts[i]` rows of product i exist.
};

/// The limit on m, n, k and the batch. It lets kernels round sizes up to tiles in 32 bits.
inline constexpr std::int64_t kMaxSize = std::int64_t{1} << 30;

/// The values that a size may take at launch. An integer converts to exactly that size.
struct Range {
  constexpr Range(std::int64_t exact = 0) : min(exact), max(exact) {}
  constexpr Range(std::int64_t min, std::int64_t max) : min(min), max(max) {}
  bool operator==(const Range&) const = default;

  std::int64_t min, max;
};

constexpr Range up_to(std::int64_t max) { return {0, max}; }

/// Where the elements of one operand lie. Strides count elements.
struct Layout {
  /// Stored column by column: A as [k,m], B as [k,n], a block scale as [blocks(k), rows].
  bool transposed = false;
  /// From one stored row to the next; 0 for no gap.
  std::int64_t stride = 0;
  /// From one product to the next along `batch` and `inner_batch`. Unset for no gap, 0 to share.
  std::optional<std::int64_t> batch_stride{}, inner_stride{};

  bool operator==(const Layout&) const = default;
};

/// What an operand of an epilogue varies with: `x`, `x[m]`, `x[n]` or `x[m,n]`.
enum class Extent { scalar, m, n, matrix };

inline constexpr int kMaxOperands = 8;

/// An array in the device's memory that an epilogue reads. Its m and n are D's row and column.
/// Each product has its own, except that experts share one that varies with m, as they share D.
struct NamedOperand {
  std::string name{};
  /// f32, bf16 or f16.
  Type type = f32;
  /// A vector's `stride` is from one element to the next.
  Layout layout{};
  /// As the epilogue writes it, if unset.
  std::optional<Extent> extent{};

  bool operator==(const NamedOperand&) const = default;
};

/// Which rows of B give `gate` and `up` for column j of D, which is then n / 2 wide.
enum class Gating {
  none,
  halves,       ///< j and n / 2 + j
  interleaved,  ///< 2j and 2j + 1
};

struct Problem {
  Range m{};
  std::int64_t n = 0, k = 0;

  Type a = bf16;
  /// A's type if unset. e4m3 and e5m2 mix, and a bf16 or f16 A takes a B of any 8-bit type.
  std::optional<Type> b{};
  /// If unset: bf16 for FP8 and scaled int8, int32 for unscaled int8, else A's type.
  std::optional<Type> d{};
  /// B is packed: `packed_bytes` of int8 for each product, at a multiple of 16, with no scale_b.
  /// A is bf16, f16 or e4m3, and `scaling` speaks of A alone: none, tensor, row or block_1x128.
  std::optional<Packing> packing{};

  Scaling scaling = Scaling::none;
  /// Leaves FP8 sums in the tensor core, instead of promoting them to FP32 every 128 of K.
  bool fast_accum = false;

  /// C has D's type, may be D itself, and is read only if beta is not 0.
  float alpha = 1, beta = 0;
  /// The type of the bias, if there is one: f32, bf16 or f16.
  std::optional<Type> bias{};

  /// An element of D, such as "gelu(acc + bias[n]) + residual[m,n]", where `acc` is the product
  /// with its scales applied. If empty: alpha * acc + beta * c[m,n] + bias[n].
  std::string epilogue{};
  /// The epilogue's other names, in the order of `Args::operands`.
  std::vector<NamedOperand> operands{};
  /// For an epilogue over `gate` and `up`, in place of `acc`. Left at none, it is `halves`.
  Gating gating = Gating::none;
  /// For an FP8 D, which saturates. With `tensor`, results are divided by scale_d [1].
  /// With `block_1x128`, the launch also writes scale_d [m, blocks(D's width)].
  Granularity d_scaling = Granularity::none;

  Form form = Form::dense;
  /// The number of products, groups or experts.
  Range batch = 1;
  /// A second batch dimension, for `Form::strided`.
  std::int64_t inner_batch = 1;
  /// For `Form::experts`: rows are read through `Args::gather`, or written through `Args::scatter`.
  bool gather = false, scatter = false;

  Layout a_layout{}, b_layout{}, c_layout{}, d_layout{};
  Layout scale_a_layout{}, scale_b_layout{}, bias_layout{}, scale_d_layout{};

  bool operator==(const Problem&) const = default;
};

/// The enumerator's own spelling.
GEMMSMITH_EXPORT std::string_view name(Type type);
GEMMSMITH_EXPORT std::string_view name(Scaling scaling);
GEMMSMITH_EXPORT std::string_view name(Form form);
GEMMSMITH_EXPORT std::string_view name(Granularity granularity);
GEMMSMITH_EXPORT std::string_view name(Extent extent);
GEMMSMITH_EXPORT std::string_view name(Gating gating);
GEMMSMITH_EXPORT std::string_view name(Code code);
GEMMSMITH_EXPORT std::string_view name(ScaleType type);

/// What one scale of A, and one of B, covers: the granularity that its quantiser needs.
GEMMSMITH_EXPORT Granularity granularity_a(Scaling scaling);
GEMMSMITH_EXPORT Granularity granularity_b(Scaling scaling);

/// Bytes in one element.
GEMMSMITH_EXPORT int size_of(Type type);

/// Bytes in one packed matrix. Throws `Error` if `packing` is wrong.
GEMMSMITH_EXPORT std::int64_t packed_bytes(const Packing& packing, std::int64_t n, std::int64_t k);

/// Returns `problem` with its types, extents and gating filled in. Throws `Error` if it is wrong.
GEMMSMITH_EXPORT Problem validate(Problem problem);

}  // namespace gemmsmith
