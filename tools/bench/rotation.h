// The sets of a GEMM's operands.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <vector>

#include "bench/sets.h"
#include "harness/workload.h"

namespace gemmsmith::bench {

using harness::Role;

class Rotation final : public Sets {
 public:
  Rotation(harness::Device& device, const Problem& problem, const harness::Setup& setup);

  [[nodiscard]] std::size_t size() const override { return sets_.size(); }
  void reset() override { workload_.reset(); }
  [[nodiscard]] harness::Report check() const override;
  [[nodiscard]] bool accepts(const harness::Report& report, bool from_peer) const override;

  [[nodiscard]] harness::Workload& workload() { return workload_; }
  [[nodiscard]] const Problem& problem() const { return workload_.problem(); }
  /// With no workspace.
  [[nodiscard]] const Args& args(std::size_t set) const { return sets_[set].args; }

  /// Each product that has rows, with its strides filled in, whatever the form. It ignores a
  /// gather and a scatter.
  [[nodiscard]] std::vector<Group> products(std::size_t set) const;

  /// Puts `values` on the device for as long as the rotation lives.
  template <class T>
  T* table(const std::vector<T>& values) {
    const auto bytes = std::as_bytes(std::span(values));
    void* memory = buffers_.emplace_back(workload_.device().allocate(bytes.size())).get();
    workload_.device().upload(memory, bytes);
    return static_cast<T*>(memory);
  }

 private:
  struct Set {
    std::map<Role, std::byte*> buffers{};
    Args args{};
  };

  Set copy_of(const Set& original);
  [[nodiscard]] std::byte* address(const Set& set, Role role, std::int64_t product) const;
  [[nodiscard]] Group group(const Set& set, std::int64_t product) const;
  void* argument(const Set& set, Role role);

  harness::Workload workload_;
  std::vector<Set> sets_;
  std::vector<harness::Buffer> buffers_;
};

using Inputs = std::shared_ptr<Rotation>;

/// Random operands of the same sizes as `like`, for a peer that needs another type or layout.
/// Returns `like` if it needs nothing else.
Inputs restated(const Inputs& like, const Problem& problem);

/// The least that one launch reads and writes of A, B and D.
double bytes_moved(const Rotation& inputs);

}  // namespace gemmsmith::bench
