// The operands of one launch, on the host and on a device.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "gemmsmith/gemm.h"
#include "harness/device.h"
#include "harness/placement.h"
#include "harness/report.h"
#include "harness/setup.h"

namespace gemmsmith::harness {

/// One row of one product: where it is read, and where it is written.
struct Row {
  std::int64_t product = 0;
  /// `a` is negative for a row that reads zeros.
  std::int64_t a = 0, d = 0;
};

/// Every gap, guard band and unused row of an input holds NaN (for int8, -128), so that reading
/// one spoils the result. D's buffer is poisoned, so that `check` sees what was written.
class Workload {
 public:
  /// Throws `Error` if the problem is wrong, or `setup` does not fit it.
  Workload(Device& device, const Problem& problem, Setup setup = {});

  /// The arguments, with a workspace for `gemm`. They stay valid for the workload's life.
  Args args(const Gemm& gemm);
  /// With no workspace.
  [[nodiscard]] const Args& args() const { return args_; }

  /// Returns the outputs to their state before any launch.
  void reset();
  /// The operand as the device now holds it, in the order of `Setup::values`.
  [[nodiscard]] Bytes read(Role role) const;
  /// Replaces an input, given in the order of `Setup::values`.
  void write(Role role, Bytes values);
  /// Replaces the tables at their addresses, and resets D.
  void set_tables(Tables tables);
  /// Makes one `Group` wrong, and from then on expects it to be skipped.
  void spoil_group(std::int64_t index, const std::function<void(Group&)>& spoil);

  /// Validated.
  [[nodiscard]] const Problem& problem() const { return problem_; }
  /// Complete.
  [[nodiscard]] const Setup& setup() const { return setup_; }
  [[nodiscard]] Device& device() const { return *device_; }
  [[nodiscard]] std::int64_t products() const {
    return setup_.batch.value() * problem_.inner_batch;
  }
  /// Every row that a launch writes, product after product.
  [[nodiscard]] std::vector<Row> rows() const;
  /// The useful multiply-adds of one launch.
  [[nodiscard]] double multiply_adds() const;

  /// These five take a role that the problem `uses`.
  [[nodiscard]] const Placement& placement(Role role) const { return operands_.at(role).placement; }
  /// The device's address of a product's first element.
  [[nodiscard]] std::byte* address(Role role, std::int64_t product = 0) const;
  /// The whole buffer, in the device's memory.
  [[nodiscard]] std::span<std::byte> memory(Role role) const;
  /// The whole buffer of an input, as it was uploaded.
  [[nodiscard]] const Bytes& image(Role role) const { return operands_.at(role).image; }
  /// The whole buffer, as the device now holds it.
  [[nodiscard]] Bytes download(Role role) const;

  /// Whether the guard bands of every workspace are untouched.
  [[nodiscard]] bool workspaces_intact() const;

 private:
  static constexpr std::byte kWorkspacePoison{0xa5};

  struct Operand {
    Placement placement{};
    Bytes image{};
    Buffer buffer{};
  };

  void load(Role role);
  [[nodiscard]] bool may_have_unused_rows(Role role) const;
  void poison_unused_rows(Role role, std::uint16_t pattern);
  void make_args();
  const void* pointer_argument(Role role);
  template <class T>
  const T* new_table(const std::vector<T>& values);

  Device* device_;
  Problem problem_;
  Setup setup_;
  /// The input that shares D's buffer.
  std::optional<Role> overwritten_;
  std::map<Role, Operand> operands_;
  std::vector<Buffer> tables_;
  /// By size.
  std::map<std::size_t, Buffer> workspaces_;
  std::vector<bool> skipped_;
  Args args_;
};

}  // namespace gemmsmith::harness
