// Predicts a kernel's time.
#pragma once

#include <cstdint>
#include <string_view>

#include "plan/hopper/spec.h"

namespace gemmsmith::hopper {

/// An H100 SXM's, which is assumed when planning for a GPU that is not there.
constexpr int kDefaultSms = 132;

struct Estimate {
  double microseconds = 0;
  /// Tiles in all, and the blocks that run at once.
  double tiles = 0, blocks = 0;
  /// What bounds it, such as "memory".
  std::string_view bound;
};

Estimate estimate(const Problem& problem, const Options& options, const KernelSpec& spec,
                  std::int64_t m, int sms);

}  // namespace gemmsmith::hopper
