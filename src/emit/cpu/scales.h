// Computing and applying the scales of 8-bit results, for D and for quantisers alike.
#pragma once

#include "core/matmul.h"
#include "emit/cpu/ir.h"
#include "plan/cpu/machine.h"

namespace gemmsmith::cpu {

/// Rows of elements in memory.
struct Cell {
  Type type = f32;
  ir::Value address, stride, rows, columns;
};

/// Stores at `address` the scale that fits `x` to `type`.
void store_scale(const Isa& isa, const Cell& x, Type type, const ir::Value& address,
                 bool power_of_two = false);

/// One over the scale at `address`, in every lane.
ir::Value load_reciprocal(const Isa& isa, const ir::Value& address);

/// Divides `x` by the scale at `scale`, and stores it as `q`, which has the same size.
void store_quantized(const Isa& isa, const Cell& x, const ir::Value& scale, const Cell& q);

}  // namespace gemmsmith::cpu
