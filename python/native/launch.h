// Compiled problems as Python sees them: each checks its tensors, which C++ cannot, and launches.
#pragma once

#include <nanobind/nanobind.h>

#include <cstddef>
#include <string>

#include "core/matmul.h"
#include "gemmsmith/context.h"

namespace gemmsmith::python {

template <class Handle, class Description>
struct Compiled {
  Handle handle;
  Description problem;
  std::string target;

  [[nodiscard]] std::size_t workspace_bytes() const { return handle.workspace_bytes(); }
};

using CompiledGemm = Compiled<Gemm, Matmul>;
using CompiledConv = Compiled<Conv, ConvProblem>;
using CompiledQuantizer = Compiled<Quantizer, QuantizerProblem>;

void bind_gemm(nanobind::module_& module);
void bind_conv(nanobind::module_& module);
void bind_quantizer(nanobind::module_& module);

}  // namespace gemmsmith::python
