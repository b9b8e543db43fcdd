// The parts of a kernel. Each adds one of the `EntryPoints` to a module.
#pragma once

#include <string>

#include "core/operand.h"
#include "emit/cpu/ir.h"
#include "plan/cpu/spec.h"

namespace gemmsmith::cpu {

/// An empty module for `isa`, which starts with `comments`.
ir::Module make_module(const Isa& isa, std::string comments);

/// `role` is A or B.
void emit_pack(ir::Module& module, const KernelSpec& spec, Role role);
void emit_multiply(ir::Module& module, const KernelSpec& spec);
void emit_finish(ir::Module& module, const KernelSpec& spec);

/// A parameter, or the constant that it is known to be.
inline ir::Value size_parameter(ir::Function& f, std::string_view name, bool fixed,
                                std::int64_t size) {
  return fixed ? f.constant(ir::kI64, static_cast<double>(size)) : f.parameter(name);
}

}  // namespace gemmsmith::cpu
