// The structs of the C ABI: their defaults, their versions, and their C++ counterparts.
#pragma once

#include "gemmsmith/gemmsmith.h"
#include "gemmsmith/gemmsmith.hpp"

namespace gemmsmith {

/// Each throws `Error` for a struct whose `size` or contents no version of the ABI allows.
/// Null options are the defaults.
ContextOptions from_c(const gs_context_options* given);
Problem from_c(const gs_problem* given);
Options from_c(const gs_options* given);
Args from_c(const gs_args* given);
QuantizerProblem from_c(const gs_quantizer_problem* given);
QuantizerArgs from_c(const gs_quantizer_args* given);
NormProblem from_c(const gs_norm_problem* given);
NormArgs from_c(const gs_norm_args* given);
ChainProblem from_c(const gs_norm_problem* norm, const gs_quantizer_problem* quantizer,
                    const gs_problem* product);
ChainArgs from_c(const gs_chain_args* given);
MoeProblem from_c(const gs_moe_problem* given);
MoeArgs from_c(const gs_moe_args* given);
ConvProblem from_c(const gs_conv_problem* given);
ConvArgs from_c(const gs_conv_args* given);
ConvGradientArgs from_c(const gs_conv_gradient_args* given);
Packing from_c(const gs_packing& given);
StoredWeights from_c(const gs_stored_weights& given);

/// The caller's struct, of `size` bytes, may be of an older or a newer version than ours.
void to_c(const Counters& counters, gs_counters* out, std::size_t size);
void to_c(const PackedInfo& info, gs_packed_info* out, std::size_t size);

}  // namespace gemmsmith
