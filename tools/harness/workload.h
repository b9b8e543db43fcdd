// The tensors of one launch of any operation, on the host and on a device.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <variant>
#include <vector>

#include "gemmsmith/manifest.h"
#include "harness/device.h"
#include "harness/placement.h"
#include "harness/report.h"
#include "harness/setup.h"

namespace gemmsmith::harness {

using AnyProblem = decltype(Request::problem);

/// A result that a launch may compute alone, with its scales if it has any.
struct Pass {
  Slot result = 0;
  /// All that such a launch reads and writes.
  std::vector<Slot> tensors{};
  /// Its useful arithmetic, and the least that it moves of its large tensors.
  double operations = 0, bytes = 0;
};

/// What a workspace holds at first, and the bytes by which it starts past a multiple of 256.
struct Junk {
  std::uint16_t pattern = 0;
  int misalign = 0;
};

/// Every gap, guard band and unused row of an input holds a value that spoils any result that reads
/// it. Results are poisoned, so that `check` sees what was written.
class Workload {
 public:
  /// What `check` may spend unless it is told, in multiply-adds. A core does about 1e9 a second.
  static constexpr double kBudget = 1e11;

  /// Throws `Error` if the problem is wrong, if `setup` does not fit it, or if the library's list
  /// of its tensors is not what the headers say.
  Workload(Device& device, const AnyProblem& problem, Setup setup = {});

  /// The arguments for every result. Like all below, they stay valid for the workload's life.
  LaunchArgs args(const Operation& operation);
  Args args(const Gemm& gemm);
  /// With no workspace.
  [[nodiscard]] const LaunchArgs& args() const { return args_; }
  /// For one pass, with no workspace, on a copy of its tensors. Copy 0 is the workload's own.
  LaunchArgs args(const Pass& pass, std::size_t copy = 0);
  /// The same memory for each call with this size.
  std::byte* workspace(std::size_t bytes);

  /// Returns the results to their state before any launch.
  void reset();
  /// Likewise for the workspaces.
  void reset_workspaces();
  /// The tensor as the device now holds it, in the order of `Setup::values`.
  [[nodiscard]] Bytes read(Slot slot) const;
  /// Replaces an input, given in the order of `Setup::values`.
  void write(Slot slot, Bytes values);
  /// Loads all inputs anew at their addresses, and resets the results. No size may change.
  void reload(Setup setup);

  /// Waits for the device, and compares one pass's result with the FP64 reference. If that would
  /// take more than `budget`, it compares an even sample, with the first and the last element in
  /// it.
  [[nodiscard]] Report check(const Pass& pass, double budget = kBudget) const;
  /// The report on the first pass that is wrong, or else on the last.
  [[nodiscard]] Report check(double budget = kBudget) const;

  /// Validated.
  [[nodiscard]] const AnyProblem& any_problem() const { return signature_.request().problem; }
  template <class Kind = Problem>
  [[nodiscard]] const Kind& problem() const {
    return std::get<Kind>(any_problem());
  }
  /// Complete.
  [[nodiscard]] const Setup& setup() const { return setup_; }
  [[nodiscard]] Device& device() const { return *device_; }
  [[nodiscard]] std::vector<Pass> passes() const;
  /// Those that the problem uses, but for an array of `Group`.
  [[nodiscard]] std::vector<Slot> slots() const;
  [[nodiscard]] bool has(Slot slot) const { return tensors_.contains(slot); }

  /// These take a slot that it `has`.
  [[nodiscard]] const TensorInfo& info(Slot slot) const { return tensors_.at(slot).info; }
  [[nodiscard]] const Placement& placement(Slot slot) const { return tensors_.at(slot).placement; }
  /// The device's address of a product's first element, in a copy that `args` has made.
  [[nodiscard]] std::byte* address(Slot slot, std::int64_t product = 0, std::size_t copy = 0) const;
  /// The whole buffer, in the device's memory.
  [[nodiscard]] std::span<std::byte> memory(Slot slot) const;
  /// The whole buffer of an input as it was uploaded, with one period if it repeats.
  [[nodiscard]] const Bytes& image(Slot slot) const { return tensors_.at(slot).image; }
  /// The whole buffer, as the device now holds it.
  [[nodiscard]] Bytes download(Slot slot) const;

  /// Puts `values` on the device for as long as the workload lives.
  template <class T>
  T* table(const std::vector<T>& values) {
    if (values.empty()) return nullptr;
    const auto bytes = std::as_bytes(std::span(values));
    void* memory = tables_.emplace_back(device_->allocate(bytes.size())).get();
    device_->upload(memory, bytes);
    return static_cast<T*>(memory);
  }

 private:
  struct Tensor {
    TensorInfo info{};
    Placement placement{};
    Bytes image{};
    /// One for each copy.
    std::vector<Buffer> buffers{};
  };

  /// Calls `function` with the problem, as its own type.
  template <class Function>
  auto visit(Function function) const {
    return std::visit(function, any_problem());
  }

  void load(Slot slot);
  LaunchArgs make_args(const std::vector<Slot>& slots, std::size_t copy);

  Device* device_;
  Signature signature_;
  Setup setup_;
  std::map<Slot, Tensor> tensors_;
  Junk junk_;
  /// By size.
  std::map<std::size_t, Tensor> workspaces_;
  std::vector<Buffer> tables_;
  LaunchArgs args_;
};

}  // namespace gemmsmith::harness
