// Checks of a convolution that hold on every target, and its translation into patches.
#pragma once

#include "gemmsmith/conv.h"
#include "gemmsmith/schedule.h"
#include "ops/conv/patches.h"

namespace gemmsmith {

/// The pass that computes each of a layer's results.
struct ConvPasses {
  Pass y, dx, dweight, dbias;
};

constexpr ConvPasses conv_passes(bool transposed) {
  if (transposed) return {Pass::refine, Pass::coarsen, Pass::correlate, Pass::total_fine};
  return {Pass::coarsen, Pass::refine, Pass::correlate, Pass::total_coarse};
}

/// Throws `Error` if `problem` is wrong. Channels, features and a sample's patches are then from 1
/// to `kMaxSize`, and a sample of either tensor has fewer than 2^31 elements.
Patches normalise(const ConvProblem& problem);

/// Also refuses the options that no convolution honours.
void validate_conv_options(const Options& options);

}  // namespace gemmsmith
