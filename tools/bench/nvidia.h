// Calling NVIDIA's libraries with no headers of theirs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "gemmsmith/problem.h"
#include "util/fail.h"
#include "util/shared_library.h"

namespace gemmsmith::bench {

using Handle = void*;

/// Returns the text of a status.
using StatusText = const char*(int);

/// A function that returns a status, which is thrown unless it is 0.
template <class... Parameters>
class Function {
 public:
  Function(const SharedLibrary& library, const char* name, StatusText* text = nullptr)
      : name_(name), text_(text) {
    library.bind(function_, name);
  }

  void operator()(Parameters... arguments) const {
    if (const int status = function_(arguments...); status != 0) {
      fail(Status::runtime_failed, "{}: {} (status {})", name_,
           text_ != nullptr ? text_(status) : "failed", status);
    }
  }

  /// Takes over a handle, which this function destroys.
  [[nodiscard]] std::shared_ptr<void> own(Handle handle) const { return {handle, function_}; }

 private:
  const char* name_;
  StatusText* text_;
  int (*function_)(Parameters...) = nullptr;
};

template <class Signature>
Signature* symbol(const SharedLibrary& library, const char* name) {
  Signature* function = nullptr;
  library.bind(function, name);
  return function;
}

/// Opens "cublas" or "cublasLt", of CUDA 13 or 12.
SharedLibrary open_toolkit_library(const std::string& name);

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
