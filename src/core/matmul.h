// A `Problem` as planners, emitters and launchers see it: valid, with nothing left unset, and with
// each shorthand spelt out. `Scaling` becomes two formats, and `Form` an addressing and a
// raggedness.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/format.h"
#include "core/formula.h"
#include "core/packing.h"
#include "core/types.h"

namespace gemmsmith {

/// How a product finds its operands.
enum class Addressing {
  single,    ///< There is only one product.
  strided,   ///< At the strides of each layout.
  pointers,  ///< In an array of addresses for each operand.
  records,   ///< In a `Group` for each product.
};

/// Which sizes only the device knows.
enum class Ragged {
  none,
  m_runs,    ///< M. The products take runs of the rows of one A and one D.
  m_counts,  ///< M. Each product has its own A and D, and uses their first rows.
  all,       ///< M, N and K.
};

/// A, B or D.
struct Matrix : Format {
  Layout layout{}, scale_layout{};
};

/// C, the bias or a named operand.
struct Input {
  std::string name;
  bool present = true;
  Type type = f32;
  Extent extent = Extent::scalar;
  Layout layout{};
};

struct Matmul {
  Range m{};
  std::int64_t n = 0, k = 0;
  Matrix a, b, d;
  /// With it, B has the bits of a code, the type that a GPU decodes it to, and as its scales only
  /// the overall ones.
  std::optional<Packing> packing;
  bool fast_accum = false;

  Formula formula;
  /// The user wrote the formula, which is otherwise what alpha, beta and the bias stand for.
  bool has_epilogue = false;
  float alpha = 1, beta = 0;
  Input c, bias;
  std::vector<Input> operands;
  Gating gating = Gating::none;

  /// Only for messages and the names of kernels.
  Form form = Form::dense;
  Addressing addressing = Addressing::single;
  Ragged ragged = Ragged::none;
  Range batch = 1;
  std::int64_t inner_batch = 1;
  bool gather = false, scatter = false;
};

/// Throws `Error` if `problem` is wrong, or if no target can compute it.
Matmul lower(const Problem& problem);
/// The same with no checks, for a problem whose types are filled in.
Matmul lower_valid(const Problem& problem);

/// B is narrower than A, and is decoded to its type from where it lies.
constexpr bool is_mixed(const Matmul& p) { return p.b.bits < p.a.bits && !p.packing; }
constexpr bool is_scaled(const Matmul& p) { return p.a.scales.present || p.b.scales.present; }
constexpr bool is_block_scaled(const Matmul& p) { return p.a.scales.are_blocks(); }
constexpr bool reads_scale_d(const Matmul& p) { return p.d.scales.are_one(); }
constexpr bool writes_scales(const Matmul& p) { return p.d.scales.are_blocks(); }

constexpr bool is_gated(const Matmul& p) { return p.gating != Gating::none; }
/// The columns of D, where B has `n` rows.
constexpr std::int64_t d_columns(const Matmul& p, std::int64_t n) {
  return is_gated(p) ? n / 2 : n;
}

constexpr bool is_single(const Matmul& p) { return p.addressing == Addressing::single; }
/// Only the device knows where each product's operands lie.
constexpr bool has_own_addresses(const Matmul& p) {
  return p.addressing == Addressing::pointers || p.addressing == Addressing::records;
}
constexpr bool is_ragged(const Matmul& p) { return p.ragged != Ragged::none; }
/// The host does not know the rows in use, so `Args::expected_m` picks its kernel.
constexpr bool takes_hint(const Matmul& p) {
  return p.ragged == Ragged::m_counts || p.ragged == Ragged::all;
}
/// Its M counts tokens: it is a dense layer, or a layer of experts.
constexpr bool is_layer(const Matmul& p) { return is_single(p) || p.ragged == Ragged::m_runs; }
/// Its B's are matrices like any other, and not a layer's weights.
constexpr bool is_batch(const Matmul& p) { return !is_layer(p) && p.ragged != Ragged::m_counts; }

}  // namespace gemmsmith
