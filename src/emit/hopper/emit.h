#pragma once

#include <string>
#include <string_view>

#include "compile/source.h"
#include "plan/hopper/spec.h"

namespace gemmsmith::hopper {

/// The kernel's CUDA source: its constants, its one matrix instruction, its epilogue and its entry
/// point, around the hand-written parts that it needs. Sizes appear only if the spec fixes them,
/// so that problems share kernels.
/// With the text of its operands' `views`, it is a pass of a convolution.
Source emit(const Matmul& problem, const KernelSpec& spec, std::string_view views = {});

/// The norm or the quantiser that a kernel's makers run. With no `file`, they copy the row.
struct MakersText {
  /// What `file` needs, and then the statement that runs it on the `NormParams` p.
  std::string constants;
  std::string_view file, statement;
};

Source emit_with_makers(const Matmul& problem, const KernelSpec& spec, const MakersText& makers);

}  // namespace gemmsmith::hopper
