// A quantiser's two steps on a CPU, as LLVM IR.
#pragma once

#include <cstdint>
#include <string>

#include "cpu/jit.h"

namespace gemmsmith::cpu {

/// Both take the part of x that one scale covers. Strides count bytes.
struct QuantizerSteps {
  void (*measure)(float* scale, const void* x, std::int64_t x_stride, std::int64_t rows,
                  std::int64_t columns) = nullptr;
  void (*quantize)(const float* scale, const void* x, std::int64_t x_stride, std::int64_t rows,
                   std::int64_t columns, void* q, std::int64_t q_stride) = nullptr;
};

/// Defines the steps by their names. They serve every granularity and size.
std::string emit_quantizer(const Isa& isa, Type x, Type q, bool power_of_two = false);

/// They last as long as `object`.
inline QuantizerSteps quantizer_steps(const LoadedObject& object) {
  QuantizerSteps steps;
  object.bind(steps.measure, "measure");
  object.bind(steps.quantize, "quantize");
  return steps;
}

}  // namespace gemmsmith::cpu
