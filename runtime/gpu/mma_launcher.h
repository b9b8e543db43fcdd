// Picks a call's kernel of the `mma` family, fills in its argument and launches it.
#pragma once

#include "backend.h"
#include "gpu/product_launch.h"
#include "plan/mma/family.h"

namespace gemmsmith::gpu {

class MmaLauncher final : public Launcher {
 public:
  /// `modules` has one entry for each kernel of the plan.
  MmaLauncher(Matmul problem, const Options& options, mma::Plan plan, Modules modules);

  void launch(const Call& call, Stream stream) const override;
  void read(void* host, const void* device, std::size_t bytes, Stream stream) const override;

  static void launch_product(const ProductLaunch& launch);

 private:
  [[nodiscard]] bool suits(const mma::Side& side, const View& view, std::int64_t rows,
                           std::int64_t batch) const;
  [[nodiscard]] int most_blocks(int kernel) const;

  Matmul problem_;
  Options options_;
  mma::Plan plan_;
  Modules modules_;
};

}  // namespace gemmsmith::gpu
