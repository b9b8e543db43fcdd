#include "core/quantizer.h"

#include <nanobind/stl/optional.h>

#include <cstdint>
#include <optional>

#include "launch.h"
#include "tensor.h"

namespace gemmsmith::python {
namespace {

using nb::literals::operator""_a;

void launch(const CompiledQuantizer& quantizer, nb::handle x, nb::handle q, nb::handle scale,
            nb::handle workspace, std::optional<std::uintptr_t> stream) {
  const QuantizerProblem& p = quantizer.problem;
  Borrower borrower(quantizer.target, stream);
  const Tensor rows = borrower.take("x", x);
  const auto [x_shape, q_shape, scale_shape] = operands_of(p, rows.count(1));
  const Access scale_access = p.given_scale ? Access::read : Access::write;
  const QuantizerArgs args{
      .m = rows.count(1),
      .x = rows.expect(x_shape),
      .q = borrower.take("q", q, Access::write).expect(q_shape),
      .scale = borrower.take("scale", scale, scale_access).expect(scale_shape),
      .workspace = borrower.take_workspace(workspace, quantizer.workspace_bytes())};
  const nb::gil_scoped_release unlocked;
  quantizer.handle.launch(args, borrower.stream());
}

}  // namespace

void bind_quantizer(nb::module_& module) {
  nb::class_<CompiledQuantizer>(module, "Quantizer")
      .def("launch", &launch, "x"_a, "q"_a, "scale"_a, nb::kw_only(), "workspace"_a = nb::none(),
           "stream"_a = nb::none())
      .def_prop_ro("workspace_bytes", &CompiledQuantizer::workspace_bytes);
}

}  // namespace gemmsmith::python
