// Compiled problems as Python sees them: each checks its tensors, which C++ cannot, and launches.
#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "gemmsmith/operation.h"
#include "tensor.h"

namespace gemmsmith::python {

/// A tensor's name among the arguments of a launch.
inline std::string_view keyword_of(const TensorInfo& x) {
  return x.name.substr(0, x.name.find('.'));
}

class Launcher {
 public:
  using Function = void (Operation::*)(const LaunchArgs&, Stream) const;

  /// What a call may give besides its tensors.
  struct Extras {
    nb::handle workspace;
    std::optional<std::uintptr_t> stream;
    std::optional<std::int64_t> m{};
    std::int64_t expected_m = 0;
  };

  Launcher(Operation operation, std::string target);

  /// `objects` are the tensors, by slot. One that is left out is `None` or a null handle.
  void run(std::span<const nb::handle> objects, const Extras& extras,
           Function function = &Operation::launch) const;
  /// Puts the tensors of a dict in the slots of the operands that they name.
  void place_operands(nb::handle by_name, std::span<nb::handle> objects) const;

  [[nodiscard]] std::size_t workspace_bytes(const LaunchSizes& sizes = {}) const {
    return operation_.workspace_bytes(sizes);
  }

 private:
  struct Slot {
    TensorInfo info;
    std::string_view keyword;
  };

  /// A size that a tensor tells: the product of its sizes before the last `trailing`, over
  /// `divisor`. With no divisor, it is just the one before them.
  struct Clue {
    TensorInfo::Picked size;
    int slot, trailing;
    std::int64_t divisor;
  };

  void add_clues(const TensorInfo& x);
  [[nodiscard]] LaunchSizes sizes_of(std::span<const Tensor> tensors,
                                     std::optional<std::int64_t> m) const;

  Operation operation_;
  std::string target_;
  std::vector<Slot> slots_;
  /// The surest come first.
  std::vector<Clue> clues_;
};

/// Each kind of problem has a Python class of its own.
template <class Description>
struct Compiled : Launcher {};

void bind_launches(nb::module_& module);

}  // namespace gemmsmith::python
