// Calling NVIDIA's libraries with no headers of theirs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "gemmsmith/problem.h"
#include "util/c_function.h"

namespace gemmsmith::bench {

using Handle = void*;

/// Opens "cublas" or "cublasLt", of CUDA 13 or 12.
CLibrary open_toolkit_library(const std::string& name);

constexpr std::size_t kPeerWorkspaceBytes = 64 << 20;

/// `cudaDataType`. Throws for a type that CUDA lacks.
int data_type(Type type);
/// `cublasComputeType_t` for inputs of `type`.
int compute_type(Type type);

/// cuBLAS is column-major, so it computes D^T = B * A^T, and our B is its first operand.
/// These are the `cublasOperation_t` of each.
inline int first_operation(const Problem& p) { return p.b_layout.transposed ? 0 : 1; }
inline int second_operation(const Problem& p) { return p.a_layout.transposed ? 1 : 0; }

/// Alpha or beta, as cuBLAS takes it: an integer for int8 inputs, and else a float.
std::int32_t scalar_bits(Type input, float value);

}  // namespace gemmsmith::bench
