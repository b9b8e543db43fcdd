// Refuses a launch that would write where it also reads, or write one place twice.
//
// Each function takes arguments that `resolve` has accepted, and throws `Error`. Tensors that only
// interleave are accepted, and so is C or an epilogue's matrix that is D itself.
#pragma once

#include <cstddef>

#include "core/call.h"
#include "core/quantizer.h"
#include "gemmsmith/conv.h"

namespace gemmsmith {

/// Where products have their own addresses, only the arrays of them can be compared.
void refuse_overlap(const Matmul& problem, const Call& call, std::size_t workspace_bytes);
void refuse_overlap(const QuantizerProblem& problem, const QuantizerCall& call,
                    std::size_t workspace_bytes);
void refuse_overlap(const ConvProblem& problem, const ConvArgs& args, std::size_t workspace_bytes);
void refuse_overlap(const ConvProblem& problem, const ConvGradientArgs& args,
                    std::size_t workspace_bytes);

}  // namespace gemmsmith
