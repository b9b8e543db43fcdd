#include "model/schemes.h"

#include <system_error>

#include "gemmsmith/fields.h"
#include "util/fail.h"

namespace gemmsmith::model {
namespace {

// As vLLM does, this prefers config.json to ModelOpt's own file.
std::optional<Quantization> quantization_of(const Config& text, const Files& files) {
  std::optional<JsonValue> json = text.find({"quantization_config", "compression_config"});
  const bool is_terse = json && Config({*json}).word({"quant_algo"}) == "mixed_precision" &&
                        !json->find("quantized_layers");
  std::error_code ignored;
  if ((!json || is_terse) && std::filesystem::exists(files.modelopt, ignored)) {
    json = JsonValue::read(files.modelopt, Dialect::python);
  }
  if (!json) return std::nullopt;
  Quantization found(*json, text.word({"expert_dtype"}));
  return found.has_weights() ? std::optional(std::move(found)) : std::nullopt;
}

ScaleType as_scale(Type type) { return named<ScaleType>(name(stored_type(type))).value(); }

// Those of FP4 are left out, since its format settles them. No `Type` stands for e8m0.
std::optional<ScaleType> type_of_scales(const Headers& headers) {
  for (const auto& [name, x] : headers) {
    const bool of_blocks = name.ends_with(".weight_scale_inv");
    if (!of_blocks && !name.ends_with(".scales") && !name.ends_with(".weight_scale")) continue;
    if (x.type && is_wide_float(*x.type)) return as_scale(*x.type);
    if (of_blocks && !x.type) return ScaleType::e8m0;
  }
  return std::nullopt;
}

}  // namespace

Schemes::Schemes(const Config& text, const Files& files, const Serving& serving, Type wide,
                 const Headers& headers)
    : serving_(serving),
      wide_(wide),
      all_wide_(serving.dtype == wide),
      stored_scales_(type_of_scales(headers)),
      quantization_(all_wide_ ? std::nullopt : quantization_of(text, files)) {}

std::vector<Scheme> Schemes::of(const Layer& layer) const {
  std::vector<Scheme> schemes;
  for (const Matrix& x : layer.parts) add_once(schemes, served_scheme(layer, x));
  // Checkpoints leave such layers wide without saying so.
  const bool is_unusual = layer.role == Role::unknown || !layer.in_decoder;
  if (is_unusual && !layer.parts.front().stored) add_once(schemes, Scheme{wide_});
  return schemes;
}

std::optional<Scheme> Schemes::packed_from(const Scheme& scheme, const Layer& layer) const {
  if (!stored_scales_ || scheme.packing || layer.parts.front().stored != scheme.type) return {};
  const std::optional<Code> code = named<Code>(name(scheme.type));
  if (!code) return {};
  return settled({.packing = Packing{*code, 0}});
}

// Packed weights take no f32 activations, so their layer narrows those.
Scheme Schemes::settled(Scheme scheme) const {
  scheme.type = wide_ == f16 ? f16 : bf16;
  Packing& packing = scheme.packing.value();
  if (packing.code == Code::e2m1) return scheme;
  packing.scale = stored_scales_.value_or(as_scale(packing.scale == ScaleType::f16 ? f16 : wide_));
  return scheme;
}

// A tensor's own type overrules the description.
std::optional<Scheme> Schemes::stored_scheme(const Layer& layer, const Matrix& x) const {
  if (x.stored && is_wide_float(*x.stored)) return std::nullopt;
  std::optional<Scheme> scheme;
  if (quantization_) scheme = quantization_->of(x, layer.experts > 0, is_exact(layer) && !x.stored);
  if (scheme && scheme->packing) return settled(*scheme);
  if (!x.stored || (scheme && (scheme->type == x.stored || !scheme->lacking.empty())))
    return scheme;
  return Scheme{.lacking = fmt::format("{} with scales that no file describes", name(*x.stored))};
}

// A wide --dtype is every layer's. An 8-bit one, or --scaling, changes those that can be
// quantised.
Scheme Schemes::served_scheme(const Layer& layer, const Matrix& x) const {
  const std::optional<Scheme> stored = all_wide_ ? std::nullopt : stored_scheme(layer, x);
  const bool usable = stored && stored->lacking.empty() && !stored->packing;
  const bool is_asked =
      serving_.dtype || (serving_.scaling && (usable || serving_.scaling != Scaling::none));
  if (all_wide_ || !is_asked || is_exact(layer) || (quantization_ && !stored)) {
    return stored.value_or(Scheme{wide_});
  }
  const Scheme base = usable ? *stored : Scheme{e4m3, Scaling::row};
  const Scaling scaling = serving_.scaling.value_or(base.scaling);
  return {.type = serving_.dtype.value_or(base.type),
          .scaling = scaling,
          .static_scale = base.static_scale && scaling == base.scaling,
          .power_of_two = base.power_of_two && scaling == base.scaling,
          .converts_weights = !usable};
}

}  // namespace gemmsmith::model
