#include "ops/gemm/product.h"

#include <algorithm>
#include <utility>

#include "ops/parts.h"

namespace gemmsmith {
namespace {

[[gnu::always_inline]] inline View view(const Matmul& p, Role role, const Sizes& sizes,
                                        const LaunchArgs& args) {
  const Operand x = operand(p, role, sizes);
  if (!x.present || is_in_group(p, role)) return {};
  return {args.tensors[static_cast<int>(role)], x.strides(p.inner_batch)};
}

// NVFP4's overall scales are B's own for each row, which lie behind its tiles.
[[gnu::noinline]] View overall_view(const Matmul& p, const Sizes& sizes, const LaunchArgs& args) {
  if (!p.b.scales.present) return {};
  const auto [data, strides] = view(p, Role::b, sizes, args);
  return {static_cast<const std::byte*>(data) + PackedForm(p.packing.value()).overall_at(p.n, p.k),
          {.row = 1, .batch = strides.batch / 4, .inner = strides.inner / 4}};
}

[[gnu::noinline]] View named_view(const Matmul& p, std::size_t i, const Sizes& sizes,
                                  const LaunchArgs& args) {
  return view(p, named_role(i), sizes, args);
}

template <std::size_t... kI>
std::array<View, kMaxOperands> named_views(const Matmul& p, const Sizes& sizes,
                                           const LaunchArgs& args, std::index_sequence<kI...>) {
  return {(kI < p.operands.size() ? named_view(p, kI, sizes, args) : View{})...};
}

}  // namespace

LaunchArgs by_slot(const Args& args) {
  const auto& [m, a, b, c, d, scale_a, scale_b, bias, operands, scale_d, batch, groups, ends,
               counts, expected_m, gather, scatter, workspace] = args;
  const auto& [x0, x1, x2, x3, x4, x5, x6, x7] = operands;
  return {{m, batch, gather.rows, scatter.rows},
          {a,  b,  c,  d,  scale_a, scale_b, bias, scale_d, x0,           x1,           x2,
           x3, x4, x5, x6, x7,      groups,  ends, counts,  gather.index, scatter.index},
          expected_m,
          workspace};
}

// Each field is written once: to clear the whole call first would double the time that this takes.
Call resolve(const Matmul& p, const LaunchArgs& args) {
  const std::int64_t m = m_of(p, args.sizes);
  const Sizes sizes = sizes_of(p, args.sizes);
  const auto indices = [&](int slot) {
    return static_cast<const std::int32_t*>(args.tensors[slot]);
  };
  return {.m = m,
          .batch = args.sizes.batch.value_or(p.batch.max),
          .expected_m = args.expected_m > 0 && takes_hint(p) ? std::min(args.expected_m, m) : m,
          .sizes = sizes,
          .a = view(p, Role::a, sizes, args),
          .b = view(p, Role::b, sizes, args),
          .c = view(p, Role::c, sizes, args),
          .d = view(p, Role::d, sizes, args),
          .scale_a = view(p, Role::scale_a, sizes, args),
          .scale_b = p.packing ? overall_view(p, sizes, args) : view(p, Role::scale_b, sizes, args),
          .bias = view(p, Role::bias, sizes, args),
          .scale_d = view(p, Role::scale_d, sizes, args),
          .operands = named_views(p, sizes, args, std::make_index_sequence<kMaxOperands>()),
          .groups = static_cast<const Group*>(args.tensors[kGroups]),
          .rows = indices(p.ragged == Ragged::m_runs ? kEnds : kCounts),
          .gather = indices(kGather),
          .scatter = indices(kScatter),
          .workspace = args.workspace};
}

LoadedProduct::LoadedProduct(Parts& parts, std::string name, const Problem& problem,
                             const Options& options) {
  Problem valid = validate(problem);
  problem_ = lower_valid(valid);
  parts.add_product({std::move(name), std::move(valid), options}, *this);
}

}  // namespace gemmsmith
