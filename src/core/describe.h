// Problems in a line of text, for the library's messages and the command line's.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <string>
#include <variant>

#include "gemmsmith/conv.h"
#include "gemmsmith/manifest.h"
#include "gemmsmith/problem.h"
#include "gemmsmith/quantizer.h"
#include "util/text.h"

namespace gemmsmith {

/// Such as "16" or "1..8192".
inline std::string to_string(Range range) {
  return range.min == range.max ? fmt::to_string(range.max)
                                : fmt::format("{}..{}", range.min, range.max);
}

inline std::string describe(const Problem& p) {
  std::string text = fmt::format("m {}, n {}, k {}: {} x {} -> {}", to_string(p.m), p.n, p.k,
                                 name(p.a), name(p.b.value_or(p.a)), name(p.d.value_or(p.a)));
  if (p.scaling != Scaling::none) text += fmt::format(", {} scaling", name(p.scaling));
  if (p.fast_accum) text += ", fast_accum";
  if (p.a_layout.transposed) text += ", A transposed";
  if (p.b_layout.transposed) text += ", B transposed";
  if (p.alpha != 1) text += fmt::format(", alpha {}", p.alpha);
  if (p.beta != 0) text += fmt::format(", beta {}", p.beta);
  if (p.bias) text += fmt::format(", {} bias", name(*p.bias));
  if (!p.epilogue.empty()) text += fmt::format(", epilogue \"{}\"", printable(p.epilogue));
  if (p.gating != Gating::none) text += fmt::format(", gating {}", name(p.gating));
  if (p.d_scaling != Granularity::none) text += fmt::format(", D scaled by {}", name(p.d_scaling));
  if (p.form != Form::dense) text += fmt::format(", {} of {}", name(p.form), to_string(p.batch));
  if (p.inner_batch != 1) text += fmt::format(" x {}", p.inner_batch);
  if (p.gather) text += ", gather";
  if (p.scatter) text += ", scatter";
  return text;
}

inline std::string describe(const ConvProblem& p) {
  std::string text =
      fmt::format("batch {}, {} channels of {} -> {} of {}, kernel {}: {}", to_string(p.batch),
                  p.in_channels, fmt::join(p.size, "x"), p.out_channels,
                  fmt::join(output_size(p), "x"), fmt::join(p.kernel, "x"), name(p.type));
  if (p.transposed) text += ", transposed";
  if (p.channels_last) text += ", channels last";
  if (p.bias) text += ", bias";
  if (p.gradients) text += ", gradients";
  return text;
}

inline std::string describe(const QuantizerProblem& p) {
  return fmt::format("m {}, k {}: {} -> {}, {} scales", to_string(p.m), p.k, name(p.x), name(p.q),
                     name(p.granularity));
}

inline std::string describe(const Request& request) {
  return std::visit([](const auto& problem) { return describe(problem); }, request.problem);
}

}  // namespace gemmsmith
