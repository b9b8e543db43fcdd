// What a kind of operation supplies. Each has a folder here, whose `define` gives a `Definition`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "gemmsmith/manifest.h"
#include "gemmsmith/operation.h"

namespace gemmsmith {

class Parts;

using Use = TensorInfo::Use;
using Passing = TensorInfo::Passing;
using Picked = TensorInfo::Picked;
using Definition = Signature::Definition;
using Runner = Operation::Runner;

/// A set of slots, with a bit for each.
using Slots = std::uint32_t;
constexpr Slots only(int slot) { return Slots{1} << slot; }

struct Slot {
  /// As far as it is the same for every launch.
  TensorInfo tensor;
  /// What to set, for a pointer here to have an effect. With none, a stray pointer is ignored.
  std::string_view switch_on{};
  /// The results that it may be, if it lies exactly as they do.
  Slots may_be = 0;
};

/// The memory behind a slot's pointer, as far as it can be worked out before a launch.
struct Footprint {
  int element_bytes = 0, alignment = 0;
  /// It spans `fixed_bytes + m * row_bytes`, whatever the other sizes.
  bool linear = false;
  std::int64_t fixed_bytes = 0, row_bytes = 0;
  /// The m of a launch that gives none.
  std::int64_t most_rows = 0;
};

/// Launches an operation's parts. It never moves, and its `Definition` outlives it.
class Operation::Runner {
 public:
  Runner() = default;
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  virtual ~Runner() = default;

  /// In both, the arguments have been checked, and there is something to write.
  virtual void launch(const LaunchArgs& args, Stream stream) const = 0;
  virtual void check(const LaunchArgs& /*args*/, Stream /*stream*/) const {}
  /// Asked once, when the parts have been loaded.
  [[nodiscard]] virtual std::size_t workspace_bytes() const { return 0; }
  /// What a launch of these sizes needs, if that may be less. They have not been checked.
  [[nodiscard]] virtual std::optional<std::size_t> workspace_for(
      const LaunchSizes& /*sizes*/) const {
    return std::nullopt;
  }
};

/// A valid request, apart from any target.
class Signature::Definition {
 public:
  struct Needs {
    /// What the launch reads or writes. None, if it has nothing to write.
    Slots tensors = 0;
    /// The length of its arrays of addresses.
    std::int64_t addresses = 0;
  };

  Definition(const Definition&) = delete;
  Definition& operator=(const Definition&) = delete;
  virtual ~Definition() = default;

  /// Throws `Error` if the launch's sizes are wrong.
  [[nodiscard]] virtual Needs needs(const LaunchArgs& args) const = 0;
  /// Asks `parts` for all that the result will launch.
  [[nodiscard]] virtual std::unique_ptr<Runner> assemble(Parts& parts) const = 0;
  /// Why a launch cannot do without a tensor, as the end of a message. If empty, the message gives
  /// its shape.
  [[nodiscard]] virtual std::string why_needed(int /*slot*/, const LaunchArgs& /*args*/) const {
    return {};
  }

  /// The problem uses `slot`.
  [[nodiscard]] TensorInfo tensor(int slot, const LaunchSizes& sizes) const {
    TensorInfo x = slots_[slot].tensor;
    lay_out(x, sizes);
    return x;
  }
  /// Each launch asks this where a footprint is not linear, so a shorter way may be worthwhile.
  [[nodiscard]] virtual std::int64_t span(int slot, const LaunchSizes& sizes) const {
    return tensor(slot, sizes).span();
  }

  [[nodiscard]] const Request& request() const { return request_; }
  [[nodiscard]] const std::vector<Slot>& slots() const { return slots_; }
  [[nodiscard]] const Footprint& footprint(int slot) const { return footprints_[slot]; }
  /// The slots that take a pointer, and those that accept one only to ignore it.
  [[nodiscard]] Slots passed() const { return passed_; }
  [[nodiscard]] Slots ignored() const { return ignored_; }
  [[nodiscard]] Slots written() const { return written_; }
  [[nodiscard]] int workspace_alignment() const { return workspace_alignment_; }

 protected:
  Definition(Request request, int workspace_alignment)
      : request_(std::move(request)), workspace_alignment_(workspace_alignment) {}

  /// Gives it the next number. `lay_out` must be ready for it.
  [[gnu::visibility("hidden")]] void add(Slot slot);

 private:
  /// Fills in what depends on a launch's sizes.
  virtual void lay_out(TensorInfo& x, const LaunchSizes& sizes) const = 0;

  Request request_;
  int workspace_alignment_;
  std::vector<Slot> slots_;
  std::vector<Footprint> footprints_;
  Slots passed_ = 0, ignored_ = 0, written_ = 0;
};

/// Gives `x` one more dimension, inside the others.
inline void append(TensorInfo& x, std::int64_t size, std::int64_t stride,
                   Picked picked = Picked::none) {
  x.dimensions[x.rank++] = {size, stride, picked};
}

/// One for each kind of problem, which `request` holds. Each throws `Error` if it is wrong.
std::unique_ptr<Definition> define(const Problem& problem, const Request& request);
std::unique_ptr<Definition> define(const ConvProblem& problem, const Request& request);
std::unique_ptr<Definition> define(const QuantizerProblem& problem, const Request& request);
std::unique_ptr<Definition> define(const NormProblem& problem, const Request& request);
std::unique_ptr<Definition> define(const ChainProblem& problem, const Request& request);
std::unique_ptr<Definition> define(const MoeProblem& problem, const Request& request);

}  // namespace gemmsmith
