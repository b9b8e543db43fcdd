#include <nanobind/stl/optional.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "launch.h"
#include "tensor.h"

namespace gemmsmith::python {
namespace {

using nb::literals::operator""_a;

/// Checks the tensors of one pass. A gradient is checked as its tensor.
class Shapes {
 public:
  Shapes(const ConvProblem& problem, const Tensor& samples)
      : p_(problem), batch_(samples ? samples.size_from_end(rank()) : problem.batch.min) {}

  [[nodiscard]] std::int64_t batch() const { return batch_; }

  [[nodiscard]] void* x(const Tensor& t) const {
    return expect(t, batch_, p_.in_channels, p_.size, p_.channels_last);
  }
  [[nodiscard]] void* y(const Tensor& t) const {
    return expect(t, batch_, p_.out_channels, output_size(p_), p_.channels_last);
  }
  [[nodiscard]] void* weight(const Tensor& t) const {
    return p_.transposed ? expect(t, p_.in_channels, p_.out_channels, p_.kernel, false)
                         : expect(t, p_.out_channels, p_.in_channels, p_.kernel, false);
  }
  [[nodiscard]] void* bias(const Tensor& t) const {
    return t.expect(dtype_of(p_.type), p_.out_channels);
  }

 private:
  [[nodiscard]] int rank() const { return 2 + static_cast<int>(p_.size.size()); }

  [[nodiscard]] void* expect(const Tensor& tensor, std::int64_t outer, std::int64_t channels,
                             const std::vector<std::int64_t>& size, bool channels_last) const {
    std::vector<Dimension> dimensions(rank());
    std::int64_t stride = channels_last ? channels : 1;
    for (int i = rank() - 1; i >= 2; --i) {
      dimensions[i] = {size[i - 2], stride};
      stride *= size[i - 2];
    }
    dimensions[1] = {channels, channels_last ? 1 : stride};
    dimensions[0] = {outer, channels_last ? stride : stride * channels};
    return tensor.expect(dtype_of(p_.type), dimensions, rank());
  }

  const ConvProblem& p_;
  std::int64_t batch_;
};

void forward(const CompiledConv& conv, nb::handle x, nb::handle weight, nb::handle y,
             nb::handle bias, nb::handle workspace, std::optional<std::uintptr_t> stream) {
  Borrower borrower(conv.target, stream);
  const Tensor samples = borrower.take("x", x);
  const Shapes shapes(conv.problem, samples);
  const ConvArgs args{.batch = shapes.batch(),
                      .x = shapes.x(samples),
                      .weight = shapes.weight(borrower.take("weight", weight)),
                      .bias = shapes.bias(borrower.take("bias", bias)),
                      .y = shapes.y(borrower.take("y", y, Access::write)),
                      .workspace = borrower.take_workspace(workspace, conv.workspace_bytes())};
  const nb::gil_scoped_release unlocked;
  conv.handle.forward(args, borrower.stream());
}

void backward(const CompiledConv& conv, nb::handle x, nb::handle weight, nb::handle dy,
              nb::handle dx, nb::handle dweight, nb::handle dbias, nb::handle workspace,
              std::optional<std::uintptr_t> stream) {
  Borrower borrower(conv.target, stream);
  const Tensor samples = borrower.take("dy", dy);
  const Shapes shapes(conv.problem, samples);
  const ConvGradientArgs args{
      .batch = shapes.batch(),
      .x = shapes.x(borrower.take("x", x)),
      .weight = shapes.weight(borrower.take("weight", weight)),
      .dy = shapes.y(samples),
      .dx = shapes.x(borrower.take("dx", dx, Access::write)),
      .dweight = shapes.weight(borrower.take("dweight", dweight, Access::write)),
      .dbias = shapes.bias(borrower.take("dbias", dbias, Access::write)),
      .workspace = borrower.take_workspace(workspace, conv.workspace_bytes())};
  const nb::gil_scoped_release unlocked;
  conv.handle.backward(args, borrower.stream());
}

}  // namespace

void bind_conv(nb::module_& module) {
  const nb::none none;
  nb::class_<CompiledConv>(module, "Conv")
      .def("forward", &forward, "x"_a, "weight"_a, "y"_a, "bias"_a = none, nb::kw_only(),
           "workspace"_a = none, "stream"_a = none)
      .def("backward", &backward, "x"_a.none(), "weight"_a.none(), "dy"_a, "dx"_a = none,
           "dweight"_a = none, "dbias"_a = none, nb::kw_only(), "workspace"_a = none,
           "stream"_a = none)
      .def_prop_ro("workspace_bytes", &CompiledConv::workspace_bytes);
}

}  // namespace gemmsmith::python
