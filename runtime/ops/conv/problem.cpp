#include "ops/conv/problem.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <limits>
#include <span>

#include "core/validate.h"
#include "util/fail.h"

namespace gemmsmith {
namespace {

using Extents = std::span<const std::int64_t>;

// Offsets within a sample fit in 32 bits.
constexpr std::int64_t kMaxSample = std::numeric_limits<std::int32_t>::max();

void validate_positive(std::string_view field, std::int64_t value, std::int64_t most) {
  if (value < 1 || value > most) reject("{} is {}. It must be from 1 to {}.", field, value, most);
}

void validate_extents(const ConvProblem& p) {
  if (p.size.empty() || p.size.size() > 3) {
    reject("size is {}. Give one, two or three sizes, without the batch and channels.", p.size);
  }
  if (p.kernel.size() != p.size.size()) {
    reject("kernel is {}, but size is {}. Give the kernel one size for each of x's.", p.kernel,
           p.size);
  }
  for (std::size_t axis = 0; axis < p.size.size(); ++axis) {
    validate_positive(fmt::format("size[{}]", axis), p.size[axis], kMaxSample);
    validate_positive(fmt::format("kernel[{}]", axis), p.kernel[axis], kMaxSize);
    if (!p.transposed && p.size[axis] < p.kernel[axis]) {
      reject("size is {}, which holds no whole kernel of {}. Make each size at least the kernel's.",
             p.size, p.kernel);
    }
  }
}

// As in PyTorch, one value stands for every axis.
void validate_setting(std::string_view field, Extents given, Extents wanted) {
  if (given.size() > 1 && given.size() != wanted.size()) {
    reject("{} is {}, but the convolution is {}-D. Give one value, or one for each axis.", field,
           given, wanted.size());
  }
  for (std::size_t axis = 0; axis < wanted.size() && !given.empty(); ++axis) {
    if (given[std::min(axis, given.size() - 1)] == wanted[axis]) continue;
    fail(Status::unsupported,
         "{0} is {1}, but only a convolution whose stride equals its kernel, with no padding or "
         "dilation, is a GEMM over patches. Use {0} {2}, or a general convolution library.",
         field, given, wanted);
  }
}

void validate_settings(const ConvProblem& p) {
  validate_setting("stride", p.stride, p.kernel);
  validate_setting("padding", p.padding, std::vector<std::int64_t>(p.size.size(), 0));
  validate_setting("dilation", p.dilation, std::vector<std::int64_t>(p.size.size(), 1));
  validate_positive("groups", p.groups, kMaxSize);
  if (p.groups != 1) {
    fail(Status::unsupported,
         "groups is {}, but only a convolution that mixes all channels is one GEMM over patches. "
         "Use groups 1, or a general convolution library.",
         p.groups);
  }
  if (p.type != bf16 && p.type != f16 && p.type != f32 && p.type != tf32) {
    reject("type is {}. A convolution takes bf16, f16, f32 or tf32.", name(p.type));
  }
}

// In floating point, since these are the checks that rule out overflow.
double product(std::int64_t first, Extents rest) {
  auto result = static_cast<double>(first);
  for (const std::int64_t factor : rest) result *= static_cast<double>(factor);
  return result;
}

void validate_count(std::string_view owner, double count, std::string_view unit, std::int64_t most,
                    std::string_view remedy) {
  if (count > static_cast<double>(most)) {
    reject("{} has {:.0f} {}, past the limit of {}. {}.", owner, count, unit, most, remedy);
  }
}

void validate_counts(const Patches& p, bool transposed) {
  const std::array grid{p.grid(0), p.grid(1), p.grid(2)};
  constexpr std::string_view kCut = "Cut it along its first size, into samples of a batch";
  const double features = product(p.fine_channels, p.kernel);
  validate_count("a patch", features, "elements", kMaxSize, "Use a smaller kernel");
  validate_count("the weight", features * static_cast<double>(p.coarse_channels), "elements",
                 kMaxSpan, "Use fewer channels");
  validate_count("a sample", product(1, grid), "patches", kMaxSize, kCut);
  const auto validate_tensor = [&](std::string_view tensor, double sample) {
    validate_count(fmt::format("a sample of {}", tensor), sample, "elements", kMaxSample, kCut);
    validate_count(tensor, sample * static_cast<double>(p.batch.max), "elements", kMaxSpan,
                   "Use a smaller batch");
  };
  validate_tensor(transposed ? "y" : "x", product(p.fine_channels, p.size));
  validate_tensor(transposed ? "x" : "y", product(p.coarse_channels, grid));
}

}  // namespace

Patches normalise(const ConvProblem& problem) {
  validate_range("batch", problem.batch);
  validate_positive("in_channels", problem.in_channels, kMaxSize);
  validate_positive("out_channels", problem.out_channels, kMaxSize);
  validate_extents(problem);
  validate_settings(problem);

  const bool transposed = problem.transposed;
  const ConvPasses passes = conv_passes(transposed);
  Patches patches{.batch = problem.batch,
                  .fine_channels = transposed ? problem.out_channels : problem.in_channels,
                  .coarse_channels = transposed ? problem.in_channels : problem.out_channels,
                  .size = {1, 1, 1},
                  .kernel = {1, 1, 1},
                  .channels_last = problem.channels_last,
                  .weight_channels_last = problem.weight_channels_last,
                  .type = problem.type,
                  .passes = {passes.y},
                  .bias = problem.bias};
  for (std::size_t i = 0, axis = 3 - problem.size.size(); axis < 3; ++i, ++axis) {
    patches.kernel[axis] = problem.kernel[i];
    patches.size[axis] = problem.size[i] * (transposed ? problem.kernel[i] : 1);
  }
  validate_counts(patches, transposed);
  if (problem.gradients) {
    patches.passes.push_back(passes.dx);
    patches.passes.push_back(passes.dweight);
    if (problem.bias) patches.passes.push_back(passes.dbias);
  }
  return patches;
}

std::vector<std::int64_t> output_size(const ConvProblem& problem) {
  const Patches patches = normalise(problem);
  std::vector<std::int64_t> size;
  for (int axis = 3 - static_cast<int>(problem.size.size()); axis < 3; ++axis) {
    size.push_back(problem.transposed ? patches.size[axis] : patches.grid(axis));
  }
  return size;
}

void validate_conv_options(const Options& options) {
  validate(options);
  if (options.schedule != Schedule{}) {
    fail(Status::unsupported,
         "schedule has a field set, but each pass of a convolution plans its own. Leave it unset.");
  }
  if (options.batch_invariant) {
    fail(Status::unsupported,
         "batch_invariant is set, but a convolution makes no such promise. Leave it off.");
  }
}

}  // namespace gemmsmith
