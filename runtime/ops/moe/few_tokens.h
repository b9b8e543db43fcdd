// The products of a layer of experts for a few tokens, on Hopper. Nothing is sorted: each pair of a
// token and an expert is a product of its own, which also quantises its input.
#pragma once

#include <memory>
#include <optional>

#include "cuda/hopper_launcher.h"
#include "gemmsmith/moe.h"
#include "ops/parts.h"

namespace gemmsmith::moe {

class FewTokens {
 public:
  /// Null where the layer has no such kernels. `problem` is valid.
  static std::unique_ptr<FewTokens> assemble(Parts& parts, const MoeProblem& problem,
                                             const Options& options);

  /// The arguments are those of the sorted products, but with inputs that are not yet quantised,
  /// and with the ids for their ends. Returns false, and launches nothing, if there are too many
  /// tokens or a tensor is unaligned.
  [[nodiscard]] bool try_launch(const Args& up, const Args& down, Stream stream) const;

 private:
  struct Product {
    Matmul problem;
    hopper::KernelSpec spec;
    /// The input's stride, and the pairs that share one of its rows.
    std::int64_t stride;
    int pairs_of_a_row;
    std::optional<cuda::HopperLauncher> launcher{};
  };

  FewTokens(const MoeProblem& problem, int sms, Product up, Product down);
  void launch(const Product& x, const Call& call, Stream stream) const;

  const MoeProblem& p_;
  std::int64_t most_pairs_;
  int sms_;
  Product up_, down_;
};

}  // namespace gemmsmith::moe
