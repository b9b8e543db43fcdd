// The checks of a launch, with no kernel behind them.
#pragma once

#include "ops/checks.h"
#include "ops/gemm/product.h"
#include "problems.h"

namespace gemmsmith::test {

/// Nothing reads through these pointers. Those of two places lie further apart than any tensor.
template <class T = void>
T* place(std::uintptr_t number, std::uintptr_t bytes = 0) {
  return reinterpret_cast<T*>(((number + 1) << 32) + bytes);
}

/// Whether the launch has anything to write. Throws `Error` if it is refused.
template <class AnyProblem>
bool writes(const AnyProblem& problem, const LaunchArgs& args, std::size_t workspace_bytes = 0) {
  return check_arguments(Signature({"", problem}).definition(), args, workspace_bytes);
}

/// `args` with another pointer for the tensor of that name.
template <class AnyProblem>
LaunchArgs with_tensor(const AnyProblem& problem, LaunchArgs args, std::string_view name,
                       const void* data) {
  args.tensors.at(Signature({"", problem}).find(name).value()) = data;
  return args;
}

/// What a product's launcher is given, if the checks let it through.
inline Call call_of(const Problem& problem, const Args& args) {
  writes(problem, by_slot(args));
  return resolve(lower(problem), by_slot(args));
}

}  // namespace gemmsmith::test
