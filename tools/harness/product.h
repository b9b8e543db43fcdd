// What the public headers say of a product's operands. Each problem here is validated.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "harness/workload.h"

namespace gemmsmith::harness {

/// The rows of one product's B, and their length.
std::pair<std::int64_t, std::int64_t> n_and_k(const Workload& workload, std::int64_t product);

/// The columns of D, where B has `n` rows.
inline std::int64_t d_columns(const Problem& p, std::int64_t n) {
  return p.gating == Gating::none ? n : n / 2;
}
inline bool writes_scales(const Problem& p) { return p.d_scaling == Granularity::block_1x128; }
inline bool takes_hint(const Problem& p) {
  return p.form == Form::masked || p.form == Form::groups;
}
/// Whether scales change along K.
inline bool has_block_scales(Scaling scaling) {
  return columns_per_scale(granularity_a(scaling)) == kScaleBlock ||
         columns_per_scale(granularity_b(scaling)) == kScaleBlock;
}

/// What one scale of `Role::scale_a`, `scale_b` or `scale_d` covers.
Granularity granularity_of(const Problem& problem, Slot scale);

/// Whether `problem` has the operand, which is not a table.
bool uses(const Problem& problem, Slot role);
/// Whether a launch writes it.
bool is_output(const Problem& problem, Slot role);
/// Whether it has a row for each of D's.
bool follows_d(const Problem& problem, Slot role);
/// The input that `Setup::in_place` would lay over D, if any.
std::optional<Slot> overwritable(const Problem& problem);

/// One row of one product: where it is read, and where it is written.
struct Row {
  std::int64_t product = 0;
  /// `a` is negative for a row that reads zeros.
  std::int64_t a = 0, d = 0;
};

std::int64_t count_products(const Workload& workload);
/// Every row that a launch writes, product after product.
std::vector<Row> rows_of(const Workload& workload);
/// The useful multiply-adds of those rows.
double multiply_adds(const Workload& workload, const std::vector<Row>& rows);

/// What `Args::groups` holds for a copy of the tensors.
std::vector<Group> group_records(const Workload& workload, std::size_t copy);
/// Each product that has rows, with its strides filled in, whatever the form. It ignores a gather
/// and a scatter.
std::vector<Group> products_of(const Workload& workload, std::size_t copy = 0);

/// The same arguments, for `Gemm::launch`.
Args to_args(const LaunchArgs& args);

}  // namespace gemmsmith::harness
