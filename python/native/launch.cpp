#include "launch.h"

#include <nanobind/stl/optional.h>

#include <algorithm>
#include <array>
#include <utility>

#include "gemmsmith/context.h"
#include "util/fail.h"

namespace gemmsmith::python {
namespace {

using nb::literals::operator""_a;
using Passing = TensorInfo::Passing;
using Picked = TensorInfo::Picked;
using Use = TensorInfo::Use;
using RawStream = std::optional<std::uintptr_t>;

// The next seven functions only put their arguments in the order of the slots.

template <Launcher::Function kFunction>
void multiply(const Compiled<Problem>& self, nb::handle a, nb::handle b, nb::handle d,
              nb::handle scale_a, nb::handle scale_b, nb::handle bias, nb::handle c,
              nb::handle operands, nb::handle scale_d, nb::handle ends, nb::handle counts,
              nb::handle gather, nb::handle scatter, nb::handle groups,
              std::optional<std::int64_t> m, std::int64_t expected_m, nb::handle workspace,
              RawStream stream) {
  const std::array tables{groups, ends, counts, gather, scatter};
  std::array<nb::handle, 8 + kMaxOperands + 5> objects{a, b, c, d, scale_a, scale_b, bias, scale_d};
  std::ranges::copy_backward(tables, objects.end());
  if (!operands.is_none()) self.place_operands(operands, objects);
  self.run(objects, {workspace, stream, m, expected_m}, kFunction);
}

void forward(const Compiled<ConvProblem>& self, nb::handle x, nb::handle weight, nb::handle y,
             nb::handle bias, nb::handle workspace, RawStream stream) {
  self.run(std::array{x, weight, bias, y}, {workspace, stream});
}

void backward(const Compiled<ConvProblem>& self, nb::handle x, nb::handle weight, nb::handle dy,
              nb::handle dx, nb::handle dweight, nb::handle dbias, nb::handle workspace,
              RawStream stream) {
  const nb::handle bias, y;
  self.run(std::array{x, weight, bias, y, dy, dx, dweight, dbias}, {workspace, stream});
}

void quantize(const Compiled<QuantizerProblem>& self, nb::handle x, nb::handle q, nb::handle scale,
              nb::handle workspace, RawStream stream) {
  self.run(std::array{x, q, scale}, {workspace, stream});
}

void normalize(const Compiled<NormProblem>& self, nb::handle x, nb::handle y, nb::handle weight,
               nb::handle bias, nb::handle residual, nb::handle sum, nb::handle scale,
               nb::handle second_residual, nb::handle workspace, RawStream stream) {
  self.run(std::array{x, residual, weight, bias, y, sum, scale, second_residual},
           {workspace, stream});
}

void chain(const Compiled<ChainProblem>& self, nb::handle x, nb::handle a, nb::handle b,
           nb::handle d, nb::handle scale_a, nb::handle scale_b, nb::handle bias,
           nb::handle norm_weight, nb::handle norm_bias, nb::handle residual, nb::handle sum,
           nb::handle second_residual, nb::handle c, nb::handle operands, nb::handle scale_d,
           nb::handle workspace, RawStream stream) {
  const std::array own{x, residual, norm_weight, norm_bias, sum, second_residual};
  std::array<nb::handle, 8 + kMaxOperands + std::tuple_size_v<decltype(own)>> objects{
      a, b, c, d, scale_a, scale_b, bias, scale_d};
  std::ranges::copy_backward(own, objects.end());
  if (!operands.is_none()) self.place_operands(operands, objects);
  self.run(objects, {workspace, stream});
}

void mix(const Compiled<MoeProblem>& self, nb::handle x, nb::handle up, nb::handle down,
         nb::handle ids, nb::handle weights, nb::handle y, nb::handle scale_up,
         nb::handle scale_down, nb::handle scale_x, nb::handle scale_h, nb::handle bias_up,
         nb::handle bias_down, nb::handle shared, nb::handle expert_map, nb::handle logits,
         nb::handle routing_bias, nb::handle workspace, RawStream stream) {
  self.run(std::array{x, up, down, ids, weights, y, scale_up, scale_down, scale_x, scale_h, bias_up,
                      bias_down, shared, expert_map, logits, routing_bias},
           {workspace, stream});
}

template <class Description>
auto class_for(nb::module_& module, const char* name) {
  nb::class_<Compiled<Description>> type(module, name);
  type.def_prop_ro("workspace_bytes",
                   [](const Compiled<Description>& self) { return self.workspace_bytes(); });
  return type;
}

}  // namespace

Launcher::Launcher(Operation operation, std::string target)
    : operation_(std::move(operation)), target_(std::move(target)) {
  for (int slot = 0; slot < operation_.slots(); ++slot) {
    const TensorInfo info = operation_.tensor(slot);
    slots_.push_back({info, keyword_of(info)});
  }
  // Results and tables of indices have all their dimensions. An input may be shared.
  std::vector<TensorInfo> used = operation_.tensors();
  const auto doubt = [](const TensorInfo& x) {
    return std::pair(x.use == Use::written ? 0 : x.type == int32 ? 1 : 2, x.slot);
  };
  std::ranges::sort(used, {}, doubt);
  for (const TensorInfo& x : used) add_clues(x);
}

void Launcher::add_clues(const TensorInfo& x) {
  if (x.passing == Passing::addresses) clues_.push_back({Picked::batch, x.slot, 0, 1});
  if (x.passing == Passing::groups) clues_.push_back({Picked::batch, x.slot, 1, 1});
  if (x.passing != Passing::direct) return;
  for (int i = 0; i < x.rank; ++i) {
    const Picked size = x.dimensions[i].picked;
    if (size == Picked::none) continue;
    // The outermost dimension may be split, and two of a batch may be merged.
    const bool merges = i == 0 && x.batch_rank == 2;
    const std::int64_t divisor = merges ? x.dimensions[1].size : i == 0 ? 1 : 0;
    clues_.push_back({size, x.slot, x.rank - i - (merges ? 2 : 1), divisor});
  }
}

// Where the tensors cannot tell a size, the library asks for it.
LaunchSizes Launcher::sizes_of(std::span<const Tensor> tensors,
                               std::optional<std::int64_t> m) const {
  std::optional<std::int64_t> batch, gather_rows, scatter_rows;
  for (const Clue& clue : clues_) {
    std::optional<std::int64_t>& size = clue.size == Picked::m             ? m
                                        : clue.size == Picked::batch       ? batch
                                        : clue.size == Picked::gather_rows ? gather_rows
                                                                           : scatter_rows;
    const Tensor& x = tensors[clue.slot];
    if (size || !x) continue;
    size = clue.divisor == 0 ? x.size_from_end(clue.trailing + 1)
                             : x.count(clue.trailing) / clue.divisor;
  }
  return {m, batch, gather_rows.value_or(0), scatter_rows.value_or(0)};
}

void Launcher::place_operands(nb::handle by_name, std::span<nb::handle> objects) const {
  if (!nb::isinstance<nb::dict>(by_name)) {
    reject("operands is no dict. Map each name to its tensor.");
  }
  const auto given = nb::borrow<nb::dict>(by_name);
  std::size_t used = 0;
  for (const auto& [x, keyword] : slots_) {
    if (!x.named || x.use == Use::none) continue;
    objects[x.slot] = PyDict_GetItem(given.ptr(), nb::str(keyword.data(), keyword.size()).ptr());
    used += objects[x.slot].is_valid() ? 1 : 0;
  }
  if (used != given.size()) {
    reject("operands has the names {}, of which the problem lacks {}. Pass only its own.",
           nb::repr(given.keys()).c_str(), given.size() - used);
  }
}

void Launcher::run(std::span<const nb::handle> objects, const Extras& extras,
                   Function function) const {
  Borrower borrower(target_, extras.stream);
  std::array<Tensor, kMaxTensors> tensors;
  std::array<int, kMaxTensors> given;
  int count = 0;
  for (int slot = 0; slot < std::ssize(objects); ++slot) {
    const auto& [x, keyword] = slots_[slot];
    const bool written = x.use == Use::written && x.passing == Passing::direct;
    if (objects[slot].is_valid() && !objects[slot].is_none()) {
      tensors[slot] = borrower.take(keyword, objects[slot], written ? Access::write : Access::read);
      given[count++] = slot;
    } else if (written && !x.optional) {
      reject("{} is None. Pass the tensor that takes the result.", keyword);
    }
  }
  LaunchArgs args{.sizes = sizes_of(tensors, extras.m), .expected_m = extras.expected_m};
  args.workspace = borrower.take_workspace(extras.workspace, workspace_bytes(args.sizes));
  for (const int slot : std::span(given).first(count)) {
    const TensorInfo x = operation_.tensor(slot, args.sizes);
    const Tensor& tensor = tensors[slot];
    constexpr std::int64_t kGroupWords = sizeof(Group) / sizeof(std::int64_t);
    // The library names a tensor that is missing, or that the problem does not use.
    args.tensors[slot] =
        x.use == Use::none || x.passing == Passing::in_groups ? tensor.data()
        : x.passing == Passing::direct
            ? tensor.expect(x)
            : tensor.expect_table(args.sizes.batch.value_or(0) *
                                  (x.passing == Passing::groups ? kGroupWords : 1));
  }
  const nb::gil_scoped_release unlocked;
  (operation_.*function)(args, borrower.stream());
}

void bind_launches(nb::module_& module) {
  const nb::none none;
  auto gemm = class_for<Problem>(module, "Gemm");
  const auto def = [&](const char* name, auto function) {
    gemm.def(name, function, "a"_a = none, "b"_a = none, "d"_a = none, "scale_a"_a = none,
             "scale_b"_a = none, "bias"_a = none, nb::kw_only(), "c"_a = none, "operands"_a = none,
             "scale_d"_a = none, "ends"_a = none, "counts"_a = none, "gather"_a = none,
             "scatter"_a = none, "groups"_a = none, "m"_a = none, "expected_m"_a = 0,
             "workspace"_a = none, "stream"_a = none);
  };
  def("launch", &multiply<&Operation::launch>);
  def("check", &multiply<&Operation::check>);
  class_for<ConvProblem>(module, "Conv")
      .def("forward", &forward, "x"_a, "weight"_a, "y"_a, "bias"_a = none, nb::kw_only(),
           "workspace"_a = none, "stream"_a = none)
      .def("backward", &backward, "x"_a.none(), "weight"_a.none(), "dy"_a, "dx"_a = none,
           "dweight"_a = none, "dbias"_a = none, nb::kw_only(), "workspace"_a = none,
           "stream"_a = none);
  class_for<QuantizerProblem>(module, "Quantizer")
      .def("launch", &quantize, "x"_a, "q"_a, "scale"_a, nb::kw_only(), "workspace"_a = none,
           "stream"_a = none);
  class_for<NormProblem>(module, "Norm")
      .def("launch", &normalize, "x"_a, "y"_a, "weight"_a = none, "bias"_a = none,
           "residual"_a = none, "sum"_a = none, "scale"_a = none, "second_residual"_a = none,
           nb::kw_only(), "workspace"_a = none, "stream"_a = none);
  class_for<ChainProblem>(module, "Chain")
      .def("launch", &chain, "x"_a, "a"_a, "b"_a, "d"_a, "scale_a"_a = none, "scale_b"_a = none,
           "bias"_a = none, "norm_weight"_a = none, "norm_bias"_a = none, "residual"_a = none,
           "sum"_a = none, "second_residual"_a = none, nb::kw_only(), "c"_a = none,
           "operands"_a = none, "scale_d"_a = none, "workspace"_a = none, "stream"_a = none);
  class_for<MoeProblem>(module, "Moe")
      .def("launch", &mix, "x"_a, "up"_a, "down"_a, "ids"_a, "weights"_a, "y"_a, nb::kw_only(),
           "scale_up"_a = none, "scale_down"_a = none, "scale_x"_a = none, "scale_h"_a = none,
           "bias_up"_a = none, "bias_down"_a = none, "shared"_a = none, "expert_map"_a = none,
           "logits"_a = none, "routing_bias"_a = none, "workspace"_a = none, "stream"_a = none)
      .def(
          "workspace_for",
          [](const Compiled<MoeProblem>& self, std::int64_t m) {
            return self.workspace_bytes({.m = m});
          },
          "m"_a);
}

}  // namespace gemmsmith::python
