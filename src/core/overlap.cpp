#include "core/overlap.h"

#include <array>
#include <cstdint>
#include <optional>

#include "core/matmul.h"
#include "util/fail.h"
#include "util/region.h"

namespace gemmsmith {
namespace {

[[gnu::noinline]] void require_apart(const Region& written, const Region& other) {
  if (!certainly_overlap(written, other)) return;
  reject(
      "{0} overlaps {1}: they are at {2} and {3}, and span {4} and {5} bytes. A launch writes {0}, "
      "so give it memory of its own.",
      written.name, other.name, written.data, other.data, written.span(), other.span());
}

Region region_of(const Operand& x, const View& view, std::int64_t batch = 1,
                 std::int64_t inner_batch = 1) {
  const std::int64_t size = size_of(x.type);
  const Strides& strides = view.strides;
  return {x.name,
          view.data,
          x.stored_length() * size,
          {{{x.stored_rows(), (x.layout->transposed ? strides.column : strides.row) * size},
            {batch, strides.batch * size},
            {inner_batch, strides.inner * size}}}};
}

// Memory with no gaps, of which a launch uses none if it is null.
struct Array {
  std::string_view name;
  const void* data;
  std::int64_t bytes;

  [[nodiscard]] bool meets(const void* other, std::int64_t other_bytes) const {
    return data != nullptr && spans_meet(data, bytes, other, other_bytes);
  }
  [[nodiscard]] Region region() const { return {name, data, bytes}; }
};

Array workspace_of(const void* data, std::size_t bytes) {
  return {"workspace", data, static_cast<std::int64_t>(bytes)};
}

// The first `written` of `arrays` are written.
template <std::size_t kCount>
void keep_apart(const std::array<Array, kCount>& arrays, std::size_t written) {
  for (std::size_t i = 0; i < written; ++i) {
    if (arrays[i].data == nullptr) continue;
    for (std::size_t j = i + 1; j < kCount; ++j) {
      if (!arrays[j].meets(arrays[i].data, arrays[i].bytes)) continue;
      require_apart(arrays[i].region(), arrays[j].region());
    }
  }
}

// Regions are made only for the spans that meet.
class GemmMemory {
 public:
  GemmMemory(const Matmul& problem, const Call& call) : p_(problem), call_(call) {}

  void keep_apart(Role role, const View& written) const {
    keep_apart(written.data, written.bytes, role, [&] { return region(role); });
  }

  void keep_apart(const Array& written) const {
    keep_apart(written.data, written.bytes, std::nullopt, [&] { return written.region(); });
  }

 private:
  template <class Written>
  void keep_apart(const void* data, std::int64_t bytes, std::optional<Role> self,
                  const Written& written) const {
    each_view(p_, call_, [&](Role role, const View& view) {
      if (role == self || !spans_meet(data, bytes, view.data, view.bytes)) return;
      // `resolve` has seen to it that such an operand lies exactly as D does.
      if (self == Role::d && may_be_d(role) && view.data == data) return;
      require_apart(written(), region(role));
    });
    if (!is_ragged(p_)) return;
    for (const Array& table : tables()) {
      if (table.meets(data, bytes)) require_apart(written(), table.region());
    }
  }

  // Two arrays of addresses that share an entry put two operands in one place.
  [[nodiscard, gnu::noinline]] Region region(Role role) const {
    const Operand x = operand(p_, role, call_.sizes);
    const View& view = call_.view(role);
    if (has_own_addresses(p_)) return {x.name, view.data, view.bytes};
    return region_of(x, view, call_.batch, p_.inner_batch);
  }

  [[nodiscard]] std::array<Array, 4> tables() const {
    constexpr std::int64_t kIndex = sizeof(std::int32_t), kGroup = sizeof(Group);
    return {{{p_.ragged == Ragged::m_runs ? "ends" : "counts", call_.rows, call_.batch * kIndex},
             {"gather.index", call_.gather, call_.m * kIndex},
             {"scatter.index", call_.scatter, call_.m * kIndex},
             {"groups", call_.groups, call_.batch * kGroup}}};
  }

  const Matmul& p_;
  const Call& call_;
};

struct ConvBytes {
  ConvBytes(const ConvProblem& p, std::optional<std::int64_t> batch) {
    const std::int64_t size = size_of(p.type), samples = batch.value_or(p.batch.max);
    x = samples * p.in_channels * size;
    y = samples * p.out_channels * size;
    weight = p.in_channels * p.out_channels * size;
    bias = p.out_channels * size;
    for (std::size_t axis = 0; axis < p.size.size(); ++axis) {
      x *= p.size[axis];
      y *= p.transposed ? p.size[axis] * p.kernel[axis] : p.size[axis] / p.kernel[axis];
      weight *= p.kernel[axis];
    }
  }

  std::int64_t x, y, weight, bias;
};

}  // namespace

void refuse_overlap(const Matmul& problem, const Call& call, std::size_t workspace_bytes) {
  const GemmMemory memory(problem, call);
  if (call.d.data != nullptr) memory.keep_apart(Role::d, call.d);
  if (writes_scales(problem)) memory.keep_apart(Role::scale_d, call.scale_d);
  if (workspace_bytes > 0) memory.keep_apart(workspace_of(call.workspace, workspace_bytes));
}

void refuse_overlap(const QuantizerProblem& problem, const QuantizerCall& call,
                    std::size_t workspace_bytes) {
  enum : std::size_t { kX, kQ, kScale };
  const std::array views{&call.x, &call.q, &call.scale};
  const auto region = [&](std::size_t i) {
    return region_of(operands_of(problem, call.m)[i], *views[i]);
  };
  const auto check = [&](std::size_t written, std::size_t other) {
    const View &x = *views[written], &y = *views[other];
    if (spans_meet(x.data, x.bytes, y.data, y.bytes)) require_apart(region(written), region(other));
  };
  check(kQ, kX);
  check(kQ, kScale);
  if (!problem.given_scale) check(kScale, kX);
  if (workspace_bytes == 0) return;
  const Array workspace = workspace_of(call.workspace, workspace_bytes);
  for (const std::size_t i : {kX, kQ, kScale}) {
    if (!workspace.meets(views[i]->data, views[i]->bytes)) continue;
    require_apart(workspace.region(), region(i));
  }
}

void refuse_overlap(const ConvProblem& problem, const ConvArgs& args, std::size_t workspace_bytes) {
  const ConvBytes bytes(problem, args.batch);
  keep_apart(std::to_array<Array>({{"y", args.y, bytes.y},
                                   workspace_of(args.workspace, workspace_bytes),
                                   {"x", args.x, bytes.x},
                                   {"weight", args.weight, bytes.weight},
                                   {"bias", args.bias, bytes.bias}}),
             2);
}

void refuse_overlap(const ConvProblem& problem, const ConvGradientArgs& args,
                    std::size_t workspace_bytes) {
  const ConvBytes bytes(problem, args.batch);
  // Only dweight reads x, and only dx reads the weight.
  const void* x = args.dweight != nullptr ? args.x : nullptr;
  const void* weight = args.dx != nullptr && bytes.x > 0 ? args.weight : nullptr;
  keep_apart(std::to_array<Array>({{"dx", args.dx, bytes.x},
                                   {"dweight", args.dweight, bytes.weight},
                                   {"dbias", args.dbias, bytes.bias},
                                   workspace_of(args.workspace, workspace_bytes),
                                   {"x", x, bytes.x},
                                   {"weight", weight, bytes.weight},
                                   {"dy", args.dy, bytes.y}}),
             4);
}

}  // namespace gemmsmith
