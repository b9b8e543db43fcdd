// The types and scales with which each layer is served: the checkpoint's, or those of the flags.
#pragma once

#include <optional>
#include <vector>

#include "model/layers.h"
#include "model/model.h"
#include "model/quantization.h"

namespace gemmsmith::model {

class Schemes {
 public:
  /// `wide` is the type of the layers that are not quantised.
  Schemes(const Config& text, const Files& files, const Serving& serving, Type wide,
          const Headers& headers);

  /// Several where its parts differ, or where nothing settles it. The likeliest is first.
  [[nodiscard]] std::vector<Scheme> of(const Layer& layer) const;

  /// What `gemmsmith.transformers.load` makes of a layer that is stored in 8 bits.
  [[nodiscard]] std::optional<Scheme> packed_from(const Scheme& scheme, const Layer& layer) const;

 private:
  [[nodiscard]] std::optional<Scheme> stored_scheme(const Layer& layer, const Matrix& x) const;
  [[nodiscard]] Scheme served_scheme(const Layer& layer, const Matrix& x) const;

  [[nodiscard]] Scheme settled(Scheme scheme) const;

  const Serving& serving_;
  Type wide_;
  bool all_wide_;
  /// Of the scales of packed weights, if the checkpoint is at hand.
  std::optional<ScaleType> stored_scales_;
  std::optional<Quantization> quantization_;
};

}  // namespace gemmsmith::model
