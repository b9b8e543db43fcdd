// The words that the multipliers take: how elements become them, and how they multiply.
#pragma once

#include "emit/cpu/elements.h"

namespace gemmsmith::cpu {

/// As they lie in scratch memory.
ir::Type word_vector(const KernelSpec& spec);
/// What their products are added to.
ir::Type sum_vector(const KernelSpec& spec);

/// The words of `vectors` vectors of A or B as one, from elements that follow each other in K.
ir::Value load_along_k(const KernelSpec& spec, Type type, const ir::Value& address,
                       const Count& count, int vectors = 1);

/// One word of each of a vector's worth of rows, from a transposed operand. `count` is of those
/// rows, and `depth` of the word's elements, of which the first exists.
ir::Value load_across_rows(const KernelSpec& spec, Type type, const ir::Value& address,
                           const ir::Value& stride, const Count& count, const Count& depth);

/// Words of B as the multipliers want them: see `KernelSpec::lifts_b`.
ir::Value lifted(const KernelSpec& spec, const ir::Value& b);

/// Adds to each lane of `sum` the products of that lane's word of `a` and of `lifted` B.
ir::Value accumulate(const KernelSpec& spec, const ir::Value& sum, const ir::Value& a,
                     const ir::Value& b);

}  // namespace gemmsmith::cpu
