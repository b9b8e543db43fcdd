// The parts of a kernel. Each adds one of the `EntryPoints` to a module.
#pragma once

#include <string>

#include "core/operand.h"
#include "emit/cpu/ir.h"
#include "plan/cpu/spec.h"
#include "util/expression.h"

namespace gemmsmith::cpu {

/// An empty module for `isa`, which starts with `comments`.
ir::Module make_module(const Isa& isa, std::string comments);

/// `role` is A or B.
void emit_pack(ir::Module& module, const KernelSpec& spec, Role role);
void emit_multiply(ir::Module& module, const KernelSpec& spec);
void emit_finish(ir::Module& module, const KernelSpec& spec);

/// One operation of an epilogue on vectors of f32. With one argument, `y` is not used.
ir::Value apply(Op op, const ir::Value& x, const ir::Value& y);

inline ir::Value round_up(const ir::Value& x, int multiple) {
  return multiple == 1 ? x : (x + (multiple - 1)) / multiple * multiple;
}

/// Bytes that each row of B takes up in a panel of `depth` elements of K.
inline ir::Value packed_row_bytes(const KernelSpec& spec, const ir::Value& depth) {
  return round_up(depth, spec.isa.lanes * spec.per_word()) * (kWord / spec.per_word());
}

}  // namespace gemmsmith::cpu
