// An ordinary product as a part of an operation.
#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "backend.h"
#include "core/call.h"
#include "ops/definition.h"

namespace gemmsmith {

/// An operand's slot is its `Role`. The tables follow the last.
enum TableSlot : int {
  kGroups = static_cast<int>(named_role(kMaxOperands)),
  kEnds,
  kCounts,
  kGather,
  kScatter,
};

LaunchArgs by_slot(const Args& args);

/// A launch's M, which for `Form::groups` is the problem's bound.
inline std::int64_t m_of(const Matmul& p, const LaunchSizes& sizes) {
  return p.addressing == Addressing::records ? p.m.max : sizes.m.value_or(p.m.max);
}

inline Sizes sizes_of(const Matmul& p, const LaunchSizes& sizes) {
  const std::int64_t m = m_of(p, sizes);
  return {p.gather && sizes.gather_rows > 0 ? sizes.gather_rows : m,
          p.scatter && sizes.scatter_rows > 0 ? sizes.scatter_rows : m, p.n, p.k};
}

/// `args` suit the problem, and there is something to write.
Call resolve(const Matmul& problem, const LaunchArgs& args);

/// Throws `Error` for the first end, count, index, address or group that a launch would not take
/// as it stands.
void check_tables(const Matmul& problem, const Call& call, const Launcher& launcher, Stream stream);

class LoadedProduct {
 public:
  /// It can be launched once `parts` are loaded. `name` is its job in the operation.
  LoadedProduct(Parts& parts, std::string name, const Problem& problem, const Options& options);
  LoadedProduct(const LoadedProduct&) = delete;
  LoadedProduct& operator=(const LoadedProduct&) = delete;

  [[nodiscard]] const Matmul& problem() const { return problem_; }
  [[nodiscard]] const Launcher& launcher() const { return *launcher_; }

  /// Checks nothing, since the operation's own arguments have been.
  void launch(const Args& args, Stream stream = nullptr) const {
    launcher_->launch(call(args), stream);
  }
  [[nodiscard]] Call call(const Args& args) const { return resolve(problem_, by_slot(args)); }

 private:
  friend class Parts;

  Matmul problem_;
  std::unique_ptr<Launcher> launcher_;
};

}  // namespace gemmsmith
