// Picks a call's kernel, fills in its argument and launches it.
#pragma once

#include "backend.h"
#include "cuda/tensor_map.h"
#include "gpu/product_launch.h"
#include "plan/hopper/plan.h"

namespace gemmsmith::cuda {

class HopperLauncher final : public Launcher {
 public:
  /// `modules` has one entry for each kernel of the plan. Unless one builds maps, they may come
  /// later.
  HopperLauncher(const Matmul& problem, const Options& options, hopper::Plan plan,
                 gpu::Modules modules);

  void launch(const Call& call, Stream stream) const override;
  [[nodiscard]] std::size_t workspace_bytes() const override { return workspace_bytes_; }
  [[nodiscard]] bool reports_progress(const Call& call) const override;
  void read(void* host, const void* device, std::size_t bytes, Stream stream) const override;

  gpu::Modules& modules() { return modules_; }
  /// For a plan of one kernel, which has makers. Returns false, and launches nothing, if TMA cannot
  /// address an operand.
  [[nodiscard]] bool try_launch(const Call& call, const NormParams& makers, Stream stream) const;
  /// For one that is also picked. TMA can address B.
  void launch_picked(const Call& call, const NormParams& makers, const hopper::Picks& picks,
                     Stream stream) const;

  /// Adds the map of a convolution's weights.
  static void launch_product(const gpu::ProductLaunch& launch);

 private:
  [[nodiscard]] int kernel_for(const Call& call, const Stored& a, const Stored& b) const;
  /// The most clusters that a launch of the kernel has.
  [[nodiscard]] std::int64_t most_clusters(int kernel) const;
  void set_tiles(hopper::Params& params, const Call& call, int kernel) const;
  void set_maps(hopper::Params& params, const Call& call, const hopper::KernelSpec& spec,
                const Stored& a, const Stored& b) const;
  void start(hopper::Params& params, const Call& call, int kernel, const Stored& a, const Stored& b,
             Stream stream) const;

  Matmul problem_;
  Options options_;
  hopper::Plan plan_;
  gpu::Modules modules_;
  std::size_t workspace_bytes_ = 0;
};

}  // namespace gemmsmith::cuda
