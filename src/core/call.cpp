#include "core/call.h"

#include <algorithm>
#include <utility>

#include "core/matmul.h"
#include "core/validate.h"
#include "util/fail.h"
#include "util/math.h"

namespace gemmsmith {
namespace {

bool is_in_group(const Matmul& p, Role role) {
  return p.addressing == Addressing::records && role <= Role::bias;
}

[[noreturn]] void reject_null(const Matmul& p, Role role, const Sizes& sizes) {
  const Operand x = operand(p, role, sizes);
  const bool indirect = has_own_addresses(p);
  reject("{} is null. Pass {}{}{}.", x.name, indirect ? "an array of pointers to " : "", x.shape(),
         x.per_product && !indirect ? " for each product" : "");
}

template <class T>
const T* table(std::string_view field, const T* pointer, bool needed, std::string_view switch_on) {
  if (needed && pointer == nullptr) {
    reject("{} is null, but the problem sets {}. Pass its device array.", field, switch_on);
  }
  if (!needed && pointer != nullptr) reject_unused(field, switch_on);
  if (!is_aligned(pointer, alignof(T))) reject_misaligned(field, pointer, alignof(T));
  return pointer;
}

[[gnu::always_inline]] inline View view(const Matmul& p, Role role, const Sizes& sizes,
                                        std::int64_t batch, const void* data,
                                        std::string_view switch_on = {}) {
  const Operand x = operand(p, role, sizes);
  const bool grouped = is_in_group(p, role), indirect = has_own_addresses(p);
  if (!x.present || grouped) {
    if (data != nullptr) reject_unused(x.name, grouped ? "another form than groups" : switch_on);
    return {};
  }
  if (data == nullptr && (indirect || !x.empty())) reject_null(p, role, sizes);
  const int size = indirect ? int{sizeof(void*)} : size_of(x.type);
  if (!is_aligned(data, size)) reject_misaligned(x.name, data, size);
  const Strides strides = x.strides(p.inner_batch);
  if (indirect) return {data, strides, x.empty() ? 0 : batch * size};
  return {data, strides, x.span(strides, batch, p.inner_batch) * size};
}

// Otherwise one thread would overwrite what another has yet to read.
void check_in_place(const Matmul& p, const Call& call, Role role) {
  const Operand x = operand(p, role, call.sizes), d = operand(p, Role::d, call.sizes);
  const Strides &from = call.view(role).strides, &to = call.d.strides;
  const bool strided = p.addressing != Addressing::pointers && call.batch > 1;
  if (x.type != d.type || x.rows != d.rows || x.columns != d.columns ||
      (d.rows > 1 && from.row != to.row) || (strided && from.batch != to.batch) ||
      from.inner != to.inner) {
    reject(
        "{0} is d itself, but {0}_layout and d_layout, or their types or shapes, differ. Give "
        "both the same strides, or give {0} its own memory.",
        x.name);
  }
}

[[gnu::noinline]] View named_view(const Matmul& p, std::size_t i, const Sizes& sizes,
                                  std::int64_t batch, const void* data) {
  if (i >= p.operands.size()) {
    reject_unused(fmt::format("operands[{}]", i), "it in the problem's operands");
  }
  return view(p, named_role(i), sizes, batch, data);
}

template <std::size_t... kI>
std::array<View, kMaxOperands> named_views(const Matmul& p, const Args& args, const Sizes& sizes,
                                           std::int64_t batch, std::index_sequence<kI...>) {
  return {(kI < p.operands.size() || args.operands[kI] != nullptr
               ? named_view(p, kI, sizes, batch, args.operands[kI])
               : View{})...};
}

const std::int32_t* rows_table(const Matmul& p, const Args& args) {
  const auto* ends = table("ends", args.ends, p.ragged == Ragged::m_runs, "form experts");
  const auto* counts = table("counts", args.counts, p.ragged == Ragged::m_counts, "form masked");
  return ends != nullptr ? ends : counts;
}

std::int64_t mapped_rows(std::string_view field, bool mapped, const RowMap& map, std::int64_t m) {
  if (!mapped) return m;
  if (map.rows < 1 || map.rows > kMaxSize) {
    reject("{}.rows is {}. Give the rows of the matrix that it indexes, from 1 to {}.", field,
           map.rows, kMaxSize);
  }
  return map.rows;
}

// Each field is written once: to clear the whole call first would double the time that this takes.
Call make_call(const Matmul& p, const Args& args) {
  const std::int64_t m =
      p.addressing == Addressing::records ? p.m.max : size_within("m", p.m, args.m);
  const std::int64_t batch = size_within("batch", p.batch, args.batch);
  if (m == 0 || p.n == 0 || batch == 0 || p.inner_batch == 0) {
    return {.m = m, .batch = batch, .empty = true};
  }
  validate_size("expected_m", args.expected_m);
  const bool hinted = args.expected_m > 0 && takes_hint(p);
  const Sizes sizes{mapped_rows("gather", p.gather, args.gather, m),
                    mapped_rows("scatter", p.scatter, args.scatter, m), p.n, p.k};
  if (std::max(sizes.a_rows, sizes.d_rows) > p.m.max) validate_layouts(p, sizes);
  return {
      .m = m,
      .batch = batch,
      .expected_m = hinted ? std::min(args.expected_m, m) : m,
      .sizes = sizes,
      .a = view(p, Role::a, sizes, batch, args.a),
      .b = view(p, Role::b, sizes, batch, args.b),
      // As in BLAS, C is ignored when beta is 0.
      .c = view(p, Role::c, sizes, batch, p.beta != 0 ? args.c : nullptr),
      .d = view(p, Role::d, sizes, batch, args.d),
      .scale_a = view(p, Role::scale_a, sizes, batch, args.scale_a, "scaling"),
      .scale_b = view(p, Role::scale_b, sizes, batch, args.scale_b, "scaling"),
      .bias = view(p, Role::bias, sizes, batch, args.bias, "the bias's type"),
      .scale_d = view(p, Role::scale_d, sizes, batch, args.scale_d, "d_scaling"),
      .operands = named_views(p, args, sizes, batch, std::make_index_sequence<kMaxOperands>()),
      .groups = table("groups", args.groups, p.addressing == Addressing::records, "form groups"),
      .rows = rows_table(p, args),
      .gather = table("gather.index", args.gather.index, p.gather, "gather"),
      .scatter = table("scatter.index", args.scatter.index, p.scatter, "scatter"),
      .workspace = args.workspace,
      .empty = false};
}

}  // namespace

const View& Call::view(Role role) const {
  if (role >= Role::named) return operands[named_index(role)];
  return *std::array{&a, &b, &c, &d, &scale_a, &scale_b, &bias, &scale_d}[static_cast<int>(role)];
}

std::int64_t size_within(std::string_view field, Range range, std::optional<std::int64_t> given) {
  if (!given && range.min != range.max) {
    reject(
        "{} is not given, and the problem leaves it open from {} to {}. Set it in the arguments.",
        field, range.min, range.max);
  }
  const std::int64_t value = given.value_or(range.max);
  if (value < range.min || value > range.max) {
    reject("{} is {}, but the problem was compiled for {} to {}. Compile it with a wider range.",
           field, value, range.min, range.max);
  }
  return value;
}

void reject_unused(std::string_view field, std::string_view switch_on) {
  reject("{} is given, but the problem does not use it. Leave it null, or set {}.", field,
         switch_on);
}

void reject_misaligned(std::string_view field, const void* pointer, int alignment) {
  reject("{} is at {}, which is not aligned to its {}-byte elements.", field, pointer, alignment);
}

Call resolve(const Matmul& p, const Args& args) {
  Call call = make_call(p, args);
  each_view(p, call, [&](Role role, const View& view) {
    if (may_be_d(role) && view.data == call.d.data) check_in_place(p, call, role);
  });
  return call;
}

}  // namespace gemmsmith
