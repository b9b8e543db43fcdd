// Several ways to do the same work, timed side by side and printed as a table.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "bench/race.h"
#include "gemmsmith/context.h"

namespace gemmsmith::bench {

struct Entry {
  std::string name;
  Problem problem;
  Options options{};
  harness::Setup setup{};
};

struct Prepared {
  Gemm gemm;
  Inputs inputs;
};

class Comparison {
 public:
  /// A CPU runs the same comparisons at an eighth of each size.
  [[nodiscard]] std::int64_t sized(std::int64_t size) const;

  /// Compiles, and fills the operands, for all entries at once. Those with the first one's problem
  /// share its operands.
  std::vector<Contender> enter(const std::vector<Entry>& entries);
  /// Of the entries last entered.
  [[nodiscard]] const Prepared& first() const { return prepared_.front(); }

  /// The last column is each one's speed as a share of the first's.
  void show(const std::string& title, const std::vector<Contender>& field);
  void show_beside_peers(const std::string& title, std::vector<Contender> field);

  [[nodiscard]] const Context& context() const { return context_; }
  [[nodiscard]] harness::Device& device() const { return *device_; }
  /// Whether any of gemmsmith's results was wrong or missing.
  [[nodiscard]] bool failed() const { return failed_; }

 private:
  Context context_;
  std::unique_ptr<harness::Device> device_ = harness::open_device(context_.target());
  std::vector<Prepared> prepared_;
  bool failed_ = false;
};

// One product, in dense.cpp.
void compare_persistence(Comparison& c);
void compare_layouts(Comparison& c);
void compare_types(Comparison& c);
void compare_invariance(Comparison& c);

// Many, in forms.cpp.
void compare_streams(Comparison& c);
void compare_pointers(Comparison& c);
void compare_experts(Comparison& c);
void compare_groups(Comparison& c);

}  // namespace gemmsmith::bench
