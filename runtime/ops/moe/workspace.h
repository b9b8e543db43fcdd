// What a layer of experts keeps between its steps, and how many tokens it takes at a time.
#pragma once

#include <cstdint>

#include "gemmsmith/moe.h"

namespace gemmsmith::moe {

/// Offsets in bytes. The tables are those of `Params`, and a q is an 8-bit copy.
struct Workspace {
  Workspace(const MoeProblem& problem, std::int64_t tokens);

  std::int64_t ends = 0, row_of_pair = 0, token_of_row = 0, weight_of_row = 0, progress = 0;
  std::int64_t x_q = 0, x_scales = 0, h = 0, h_q = 0, h_scales = 0, rows = 0;
  /// Where what the products need for themselves begins.
  std::int64_t end = 0;
};

/// At least 1.
std::int64_t tokens_in_piece(const MoeProblem& problem);

}  // namespace gemmsmith::moe
