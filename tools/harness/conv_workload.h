// The tensors of one convolution, on the host and on a device.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "gemmsmith/conv.h"
#include "harness/elements.h"
#include "harness/guarded.h"

namespace gemmsmith::harness {

enum class ConvRole { x, weight, bias, dy, y, dx, dweight, dbias };
std::string_view name(ConvRole role);

/// Those that the problem has.
std::vector<ConvRole> inputs_of(const ConvProblem& problem);
std::vector<ConvRole> results_of(const ConvProblem& problem);

/// The sizes of a tensor, in the order in which it is stored.
std::vector<std::int64_t> shape_of(const ConvProblem& problem, ConvRole role, std::int64_t batch);
std::int64_t bytes_of(const ConvProblem& problem, ConvRole role, std::int64_t batch);

/// The layer of the other kind that leads back from y's shape.
ConvProblem mirrored(ConvProblem problem);

struct ConvSetup {
  std::uint64_t seed = 1;
  /// The problem's largest if unset.
  std::optional<std::int64_t> batch{};
  /// x and dy repeat after this many samples, which are all that the host holds. 0 for never.
  std::int64_t period = 0;
  /// x and dy hold only -1, 0 and 1, so that dweight and dbias are exact in any order of summation.
  /// On other data, the bound of a long sum exceeds the sum. If unset: where those sums are long,
  /// and neither tensor is given.
  std::optional<bool> whole_numbers{};

  /// Inputs that are not to be random.
  std::map<ConvRole, Bytes> values{};
  /// Elements by which a tensor starts past a multiple of 256 bytes. If any does, the workspace
  /// too has only the alignment that it needs.
  std::map<ConvRole, int> misalign{};
  /// Off, each buffer ends with its last element, for a sanitizer.
  bool guard_bands = true;
};

/// Results, the workspace and all guard bands start as NaNs that no kernel makes.
class ConvWorkload {
 public:
  /// Throws `Error` if the problem is wrong, or `setup` does not fit it.
  ConvWorkload(Device& device, ConvProblem problem, std::size_t workspace_bytes,
               ConvSetup setup = {});

  [[nodiscard]] ConvArgs args() const;
  /// Asks for every gradient.
  [[nodiscard]] ConvGradientArgs gradient_args() const;

  /// Returns the results and the workspace to their state before any launch.
  void reset() const;
  /// The tensor as the device now holds it.
  [[nodiscard]] Bytes read(ConvRole role) const;

  [[nodiscard]] const ConvProblem& problem() const { return problem_; }
  /// Complete: its `period` is at most the batch, and `values` holds that much of every input.
  [[nodiscard]] const ConvSetup& setup() const { return setup_; }
  [[nodiscard]] std::int64_t batch() const { return setup_.batch.value(); }
  [[nodiscard]] Device& device() const { return *device_; }
  /// Of a tensor that the problem has.
  [[nodiscard]] const Guarded& memory(ConvRole role) const { return tensors_.at(role); }
  [[nodiscard]] const Guarded& workspace() const { return workspace_; }

 private:
  [[nodiscard]] std::byte* address(ConvRole role) const;
  void allocate(ConvRole role);
  void load(ConvRole role);

  Device* device_;
  ConvProblem problem_;
  ConvSetup setup_;
  std::map<ConvRole, Guarded> tensors_;
  Guarded workspace_;
};

}  // namespace gemmsmith::harness
