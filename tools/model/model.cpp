#include "model/model.h"

#include <algorithm>
#include <iterator>
#include <system_error>
#include <utility>

#include "gemmsmith/fields.h"
#include "harness/product.h"
#include "model/layers.h"
#include "model/quantization.h"
#include "util/fail.h"
#include "util/text.h"

namespace gemmsmith::model {
namespace {

void check(const Serving& s) {
  for (const auto& [flag, value] :
       {std::pair{"--tp", s.tp}, {"--ep", s.ep}, {"--max-tokens", s.max_tokens}}) {
    if (value < 1 || value > kMaxSize)
      reject("{} is {}. It must be from 1 to {}.", flag, value, kMaxSize);
  }
  if (s.tp % s.ep != 0 && s.ep % s.tp != 0) {
    reject("--tp is {} and --ep is {}. Make one a multiple of the other.", s.tp, s.ep);
  }
  if (s.scaling == Scaling::weight_row) {
    reject("--scaling is weight_row, which is not derived from a model. Record a manifest.");
  }
  if (s.dtype && size_of(*s.dtype) != 1 && s.scaling.value_or(Scaling::none) != Scaling::none) {
    reject("--scaling is {}, but {} takes no scales. Leave out --scaling, or use an 8-bit --dtype.",
           name(s.scaling.value_or(Scaling::none)), name(*s.dtype));
  }
}

Config text_config(const JsonValue& top) {
  const std::optional<JsonValue> nested =
      Config({top}).find({"text_config", "llm_config", "language_config"});
  return nested ? Config({*nested, top}) : Config({top});
}

class Derivation {
 public:
  Derivation(const JsonValue& top, const Serving& serving)
      : top_(top), text_(text_config(top)), serving_(serving) {}

  Model derive() && {
    const Tower text = text_tower(text_, {serving_.tp, serving_.ep});
    const auto has_experts = [](const Linear& x) { return x.experts > 0; };
    if ((serving_.ep > 1 || serving_.gather || serving_.scatter) &&
        std::ranges::none_of(text.layers, has_experts)) {
      reject("{} has no experts. Leave out --ep, --gather and --scatter.", top_.place());
    }
    settle_types();
    add(text);
    if (const auto vision = top_.find("vision_config")) {
      add(vision_tower(Config({*vision}), text_, serving_.tp, serving_.max_tokens));
    }
    if (const auto audio = top_.find("audio_config")) {
      model_.warnings.push_back(audio->place() +
                                " is not derived. Record a manifest for its layers.");
    }
    return std::move(model_);
  }

 private:
  Type stated_type() {
    const std::optional<JsonValue> key = text_.find({"dtype", "torch_dtype"});
    if (!key) {
      model_.warnings.push_back(
          top_.place() +
          " has no \"dtype\" or \"torch_dtype\", so --dtype's default, bf16, holds.");
      return bf16;
    }
    std::string text = lower_case(key->text());
    if (text.starts_with("torch.")) text.erase(0, text.find('.') + 1);
    const std::optional<Type> type = named<Type>(text);
    if (!type || !is_wide_float(*type))
      key->reject("Use bfloat16, float16 or float32, or pass --dtype.");
    return *type;
  }

  // A wide --dtype is every layer's. An 8-bit one, or --scaling, changes those that can be
  // quantised.
  void settle_types() {
    const std::optional<Type> asked = serving_.dtype;
    const bool all_wide = asked && size_of(*asked) != 1;
    wide_ = all_wide ? *asked : stated_type();
    if (all_wide) return;
    if (const auto config = text_.find({"quantization_config", "compression_config"})) {
      scheme_ = scheme_of(*config);
      exclusions_ = Exclusions(*config);
    }
    const bool usable = scheme_ && scheme_->lacking.empty();
    if (!asked && serving_.scaling.value_or(Scaling::none) == Scaling::none &&
        !(usable && serving_.scaling))
      return;
    const Scheme stored = usable ? *scheme_ : Scheme{e4m3, Scaling::row};
    const Scaling scaling = serving_.scaling.value_or(stored.scaling);
    scheme_ = {asked.value_or(stored.type), scaling,
               stored.static_scale && scaling == stored.scaling};
    converts_weights_ = !usable;
  }

  void add(const Tower& tower) {
    std::ranges::copy(tower.warnings, std::back_inserter(model_.warnings));
    if (tower.patches) {
      ConvProblem conv = *tower.patches;
      conv.type = wide_;
      conv.bias = serving_.biases.value_or(conv.bias);
      add({"vision.patches", conv, options_without_schedule(serving_.options.static_weights)});
    }
    for (const Linear& layer : tower.layers) {
      const Exclusions::Verdict verdict = scheme_ && layer.kind != Linear::exact
                                              ? exclusions_.of(tower, layer)
                                              : Exclusions::Verdict{.excluded = true};
      if (verdict.excluded) add(tower, layer, {wide_});
      if (!verdict.quantised || !scheme_) continue;
      if (scheme_->lacking.empty()) {
        add(tower, layer, *scheme_);
      } else {
        model_.skipped.push_back(
            {layer.name,
             fmt::format("gemmsmith has no kernels for its quantisation: {}.", scheme_->lacking)});
      }
    }
  }

  [[nodiscard]] Problem problem_of(const Linear& layer, const Scheme& scheme) const {
    Problem p{.m = up_to(product({serving_.max_tokens, layer.rows_per_token})),
              .n = layer.n,
              .k = layer.k,
              .a = scheme.type,
              .d = serving_.out_dtype.value_or(stored_type(wide_)),
              .scaling = scheme.scaling,
              .fast_accum = serving_.fast_accum && is_fp8(scheme.type)};
    if (harness::has_block_scales(p.scaling)) {
      p.scale_a_layout.transposed = serving_.transposed_scale_a;
      p.scale_b_layout.transposed = serving_.transposed_scale_b;
    }
    if (layer.experts > 0) {
      p.form = Form::experts;
      p.batch = layer.experts;
      p.gather = serving_.gather && layer.kind != Linear::summed;
      p.scatter = serving_.scatter && layer.kind == Linear::summed;
    }
    return p;
  }

  void add(const Tower& tower, const Linear& layer, const Scheme& scheme) {
    Problem p = problem_of(layer, scheme);
    const bool bias =
        layer.kind == Linear::exact ? layer.bias : serving_.biases.value_or(layer.bias);
    if (serving_.swiglu && layer.kind == Linear::gated) {
      if (!bias && (tower.activation.empty() || tower.activation == "silu" ||
                    tower.activation.starts_with("swi"))) {
        p.epilogue = "silu(gate) * up";
        if (p.scaling == Scaling::block && p.n / 2 % harness::kScaleBlock != 0) {
          p.scaling = Scaling::block_1x128;
          model_.warnings.push_back(fmt::format(
              "{} has halves of {} rows, which cut a block of scales. It is compiled for "
              "block_1x128: repeat the weight's scales for each row.",
              layer.name, p.n / 2));
        }
      } else {
        model_.warnings.push_back(fmt::format(
            "{} has a bias or another activation than SiLU, so --swiglu leaves it alone.",
            layer.name));
      }
    }
    if (!bias || (layer.kind == Linear::summed && serving_.tp > 1)) add_gemm(layer.name, p);
    p.bias = serving_.bias_dtype.value_or(stored_type(wide_));
    if (bias) add_gemm(layer.name, p);
    if (p.scaling == Scaling::none) return;

    const QuantizerProblem input{.m = p.m,
                                 .k = p.k,
                                 .x = stored_type(wide_),
                                 .q = p.a,
                                 .granularity = granularity_a(p.scaling),
                                 .given_scale = scheme.static_scale,
                                 .scale_layout = p.scale_a_layout};
    add({layer.name, input, options_without_schedule(false)});
    if (!converts_weights_) return;
    const QuantizerProblem weight{.m = p.n,
                                  .k = p.k,
                                  .x = input.x,
                                  .q = p.a,
                                  .granularity = granularity_b(p.scaling),
                                  .scale_layout = p.scale_b_layout};
    add({layer.name + ".weight", weight, options_without_schedule(false)});
  }

  [[nodiscard]] Options options_without_schedule(bool static_weights) const {
    const Options& all = serving_.options;
    return {.static_weights = static_weights,
            .dependent_launch = all.dependent_launch,
            .max_sms = all.max_sms,
            .max_threads = all.max_threads};
  }

  void add_gemm(const std::string& name, const Problem& problem) {
    try {
      add({name, validate(problem), serving_.options});
    } catch (const Error& error) {
      fail(error.status(), "{}: {}", name, error.what());
    }
  }

  void add(Request request) {
    const auto same = std::ranges::find(model_.requests, request.problem, &Request::problem);
    if (same == model_.requests.end()) {
      model_.requests.push_back(std::move(request));
    } else if (same->name != request.name) {
      same->name += ", " + request.name;
    }
  }

  JsonValue top_;
  Config text_;
  const Serving& serving_;
  /// Of activations, and of the layers that are not quantised.
  Type wide_ = bf16;
  std::optional<Scheme> scheme_;
  Exclusions exclusions_;
  /// The server quantises the weights as it loads them.
  bool converts_weights_ = false;
  Model model_;
};

}  // namespace

std::filesystem::path config_file(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored) ? path / "config.json" : path;
}

Model derive(const std::filesystem::path& path, const Serving& serving) {
  check(serving);
  return Derivation(JsonValue::read(config_file(path), Dialect::python), serving).derive();
}

}  // namespace gemmsmith::model
