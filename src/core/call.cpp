#include "core/call.h"

#include <algorithm>

#include "core/fail.h"
#include "core/math.h"
#include "core/types.h"
#include "core/validate.h"

namespace gemmsmith {
namespace {

bool is_in_group(const Problem& p, Role role) {
  return p.form == Form::groups && role <= Role::bias;
}

[[noreturn]] void reject_null(const Problem& p, Role role, const Sizes& sizes) {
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

[[gnu::always_inline]] inline View view(const Problem& p, Role role, const Sizes& sizes,
                                        const void* data, std::string_view switch_on = {}) {
  const Operand x = operand(p, role, sizes);
  const bool grouped = is_in_group(p, role), indirect = has_own_addresses(p);
  if (!x.present || grouped) {
    if (data != nullptr) reject_unused(x.name, grouped ? "another form than groups" : switch_on);
    return {};
  }
  if (data == nullptr && (indirect || !x.empty())) reject_null(p, role, sizes);
  const int alignment = indirect ? int{alignof(void*)} : size_of(x.type);
  if (!is_aligned(data, alignment)) reject_misaligned(x.name, data, alignment);
  return {data, x.strides(p.inner_batch)};
}

// Otherwise one thread would overwrite what another has yet to read.
void check_in_place(const Problem& p, const Call& call, Role role) {
  const Operand x = operand(p, role, call.sizes), d = operand(p, Role::d, call.sizes);
  const Strides &from = call.view(role).strides, &to = call.d.strides;
  const bool strided = p.form != Form::pointers && call.batch > 1;
  if (x.type != d.type || x.rows != d.rows || x.columns != d.columns ||
      (d.rows > 1 && from.row != to.row) || (strided && from.batch != to.batch) ||
      from.inner != to.inner) {
    reject(
        "{0} is d itself, but {0}_layout and d_layout, or their types or shapes, differ. Give "
        "both the same strides, or give {0} its own memory.",
        x.name);
  }
}

void resolve_operands(const Problem& p, const Args& args, Call& call) {
  for (std::size_t i = 0; i < kMaxOperands; ++i) {
    if (i < p.operands.size()) {
      call.operands[i] = view(p, named_role(i), call.sizes, args.operands[i]);
      if (call.d.data != nullptr && args.operands[i] == call.d.data) {
        check_in_place(p, call, named_role(i));
      }
    } else if (args.operands[i] != nullptr) {
      reject_unused(fmt::format("operands[{}]", i), "it in the problem's operands");
    }
  }
}

std::int64_t mapped_rows(std::string_view field, bool mapped, const RowMap& map, std::int64_t m) {
  if (!mapped) return m;
  if (map.rows < 1 || map.rows > kMaxSize) {
    reject("{}.rows is {}. Give the rows of the matrix that it indexes, from 1 to {}.", field,
           map.rows, kMaxSize);
  }
  return map.rows;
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

Call resolve(const Problem& p, const Args& args) {
  Call call;
  call.m = p.form == Form::groups ? p.m.max : size_within("m", p.m, args.m);
  call.batch = size_within("batch", p.batch, args.batch);
  call.empty = call.m == 0 || p.n == 0 || call.batch == 0 || p.inner_batch == 0;
  if (call.empty) return call;

  validate_size("expected_m", args.expected_m);
  const bool hinted = args.expected_m > 0 && takes_hint(p);
  call.expected_m = hinted ? std::min(args.expected_m, call.m) : call.m;

  call.sizes = {mapped_rows("gather", p.gather, args.gather, call.m),
                mapped_rows("scatter", p.scatter, args.scatter, call.m), p.n, p.k};
  if (std::max(call.sizes.a_rows, call.sizes.d_rows) > p.m.max) {
    validate_layouts(p, call.sizes);
  }
  call.a = view(p, Role::a, call.sizes, args.a);
  call.b = view(p, Role::b, call.sizes, args.b);
  // As in BLAS, C is ignored when beta is 0.
  call.c = view(p, Role::c, call.sizes, p.beta != 0 ? args.c : nullptr);
  call.d = view(p, Role::d, call.sizes, args.d);
  if (call.c.data != nullptr && call.c.data == call.d.data) check_in_place(p, call, Role::c);
  call.scale_a = view(p, Role::scale_a, call.sizes, args.scale_a, "scaling");
  call.scale_b = view(p, Role::scale_b, call.sizes, args.scale_b, "scaling");
  call.bias = view(p, Role::bias, call.sizes, args.bias, "the bias's type");
  call.scale_d = view(p, Role::scale_d, call.sizes, args.scale_d, "d_scaling");
  resolve_operands(p, args, call);

  call.groups = table("groups", args.groups, p.form == Form::groups, "form groups");
  const auto* ends = table("ends", args.ends, p.form == Form::experts, "form experts");
  const auto* counts = table("counts", args.counts, p.form == Form::masked, "form masked");
  call.rows = ends != nullptr ? ends : counts;
  call.gather = table("gather.index", args.gather.index, p.gather, "gather");
  call.scatter = table("scatter.index", args.scatter.index, p.scatter, "scatter");
  call.workspace = args.workspace;
  return call;
}

}  // namespace gemmsmith
