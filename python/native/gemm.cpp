#include <nanobind/stl/optional.h>

#include <array>
#include <cstdint>
#include <optional>

#include "core/operand.h"
#include "launch.h"
#include "tensor.h"
#include "util/fail.h"

namespace gemmsmith::python {
namespace {

using nb::literals::operator""_a;
using Size = std::optional<std::int64_t>;

struct Tensors {
  Tensor a, b, c, d, scale_a, scale_b, bias, scale_d;
  std::array<Tensor, kMaxOperands> operands{};
  Tensor groups, ends, counts, gather, scatter;
};

void take_operands(const Matmul& p, nb::handle given, Borrower& borrower, Tensors& tensors) {
  if (given.is_none()) return;
  if (!nb::isinstance<nb::dict>(given)) reject("operands is no dict. Map each name to its tensor.");
  const auto by_name = nb::borrow<nb::dict>(given);
  std::size_t used = 0;
  for (std::size_t i = 0; i < p.operands.size(); ++i) {
    const std::string& name = p.operands[i].name;
    if (!by_name.contains(name.c_str())) continue;
    tensors.operands[i] = borrower.take(name, by_name[name.c_str()]);
    ++used;
  }
  if (used != by_name.size()) {
    reject("operands has the names {}, of which the problem lacks {}. Pass only its own.",
           nb::repr(by_name.keys()).c_str(), by_name.size() - used);
  }
}

/// Reads m and the batch off the tensors. Where these cannot tell, the library asks for them.
void set_sizes(const Matmul& p, const Tensors& t, Args& args) {
  if (has_own_addresses(p)) {
    if (t.groups || t.d) args.batch = t.groups ? t.groups.count(1) : t.d.count();
    return;
  }
  if (!t.d) reject("d is None. Pass the tensor that takes the result.");
  const bool stacked = p.form == Form::strided || p.form == Form::masked;
  if (!args.m)
    args.m = stacked ? t.d.size_from_end(2) : t.scatter ? t.scatter.count() : t.d.count(1);
  args.batch = p.form == Form::experts && t.ends ? t.ends.count()
               : stacked && p.inner_batch > 0    ? t.d.count(2) / p.inner_batch
                                                 : p.batch.max;
  args.gather.rows = p.gather ? t.a.count(1) : 0;
  args.scatter.rows = p.scatter ? t.d.count(1) : 0;
}

void set_pointers(const Matmul& p, const Tensors& t, Args& args) {
  const std::int64_t m = args.m.value_or(p.m.max), batch = args.batch.value_or(p.batch.max);
  const Sizes sizes{p.gather ? args.gather.rows : m, p.scatter ? args.scatter.rows : m, p.n, p.k};
  constexpr auto kAddress = nb::dtype<std::int64_t>(), kIndex = nb::dtype<std::int32_t>();

  // The library names a tensor that is missing, or that the problem does not use.
  const auto checked = [&](const Tensor& tensor, Role role) -> void* {
    if (!tensor) return nullptr;
    const Operand x = operand(p, role, sizes);
    if (!x.present) return tensor.data();
    if (has_own_addresses(p)) return tensor.expect(kAddress, batch);
    return tensor.expect(x, batch, p.inner_batch);
  };
  args.a = checked(t.a, Role::a);
  args.b = checked(t.b, Role::b);
  args.c = checked(t.c, Role::c);
  args.d = checked(t.d, Role::d);
  args.scale_a = checked(t.scale_a, Role::scale_a);
  args.scale_b = checked(t.scale_b, Role::scale_b);
  args.bias = checked(t.bias, Role::bias);
  args.scale_d = checked(t.scale_d, Role::scale_d);
  for (std::size_t i = 0; i < p.operands.size(); ++i) {
    args.operands[i] = checked(t.operands[i], named_role(i));
  }

  constexpr std::int64_t kGroupWords = sizeof(Group) / sizeof(std::int64_t);
  args.groups = static_cast<const Group*>(t.groups.expect(kAddress, batch * kGroupWords));
  args.ends = static_cast<const std::int32_t*>(t.ends.expect(kIndex, batch));
  args.counts = static_cast<const std::int32_t*>(t.counts.expect(kIndex, batch));
  args.gather.index = static_cast<const std::int32_t*>(t.gather.expect(kIndex, m));
  args.scatter.index = static_cast<const std::int32_t*>(t.scatter.expect(kIndex, m));
}

template <void (Gemm::*kFunction)(const Args&, Stream) const>
void call(const CompiledGemm& gemm, nb::handle a, nb::handle b, nb::handle d, nb::handle scale_a,
          nb::handle scale_b, nb::handle bias, nb::handle c, nb::handle operands,
          nb::handle scale_d, nb::handle ends, nb::handle counts, nb::handle gather,
          nb::handle scatter, nb::handle groups, Size m, std::int64_t expected_m,
          nb::handle workspace, std::optional<std::uintptr_t> stream) {
  Borrower borrower(gemm.target, stream);
  Tensors tensors{
      .a = borrower.take("a", a),
      .b = borrower.take("b", b),
      .c = borrower.take("c", c),
      .d = borrower.take("d", d, Access::write),
      .scale_a = borrower.take("scale_a", scale_a),
      .scale_b = borrower.take("scale_b", scale_b),
      .bias = borrower.take("bias", bias),
      .scale_d = borrower.take("scale_d", scale_d,
                               writes_scales(gemm.problem) ? Access::write : Access::read),
      .groups = borrower.take("groups", groups),
      .ends = borrower.take("ends", ends),
      .counts = borrower.take("counts", counts),
      .gather = borrower.take("gather", gather),
      .scatter = borrower.take("scatter", scatter)};
  take_operands(gemm.problem, operands, borrower, tensors);
  Args args{.m = m,
            .expected_m = expected_m,
            .workspace = borrower.take_workspace(workspace, gemm.workspace_bytes())};
  set_sizes(gemm.problem, tensors, args);
  set_pointers(gemm.problem, tensors, args);
  const nb::gil_scoped_release unlocked;
  (gemm.handle.*kFunction)(args, borrower.stream());
}

}  // namespace

void bind_gemm(nb::module_& module) {
  nb::class_<CompiledGemm> type(module, "Gemm");
  const auto def = [&](const char* name, auto function) {
    const nb::none none;
    type.def(name, function, "a"_a = none, "b"_a = none, "d"_a = none, "scale_a"_a = none,
             "scale_b"_a = none, "bias"_a = none, nb::kw_only(), "c"_a = none, "operands"_a = none,
             "scale_d"_a = none, "ends"_a = none, "counts"_a = none, "gather"_a = none,
             "scatter"_a = none, "groups"_a = none, "m"_a = none, "expected_m"_a = 0,
             "workspace"_a = none, "stream"_a = none);
  };
  def("launch", &call<&Gemm::launch>);
  def("check", &call<&Gemm::check>);
  type.def_prop_ro("workspace_bytes", &CompiledGemm::workspace_bytes);
}

}  // namespace gemmsmith::python
