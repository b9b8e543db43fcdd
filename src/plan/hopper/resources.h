// Gives a kernel its registers and shared memory. `make_spec` calls these in order.
#pragma once

#include "plan/hopper/spec.h"

namespace gemmsmith::hopper {

constexpr int kMaxStages = 64;

/// Sets the register budgets and what depends on them.
void assign_registers(const Matmul& problem, KernelSpec& spec);

/// The stages that fit with `blocks_wanted` blocks on a multiprocessor, and that K can use.
int most_stages(const Matmul& problem, KernelSpec spec);

/// Sets every offset, and `shared_bytes`.
void lay_out_shared(const Matmul& problem, KernelSpec& spec);

/// Sets the blocks that share a multiprocessor, and spends the shared memory that they leave over.
void share_multiprocessor(const Matmul& problem, KernelSpec& spec);

/// Makes do with one staging buffer, where that is what leaves room for another stage.
void trade_buffer_for_stage(const Matmul& problem, KernelSpec& spec);

}  // namespace gemmsmith::hopper
