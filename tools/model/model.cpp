#include "model/model.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <numeric>
#include <system_error>
#include <utility>

#include "gemmsmith/fields.h"
#include "harness/product.h"
#include "model/layers.h"
#include "model/schemes.h"
#include "util/fail.h"
#include "util/math.h"
#include "util/text.h"

namespace gemmsmith::model {
namespace {

constexpr std::size_t kMaxRequests = 4096, kLongestName = 60;
/// The most patches or frames of a tower that become one token.
constexpr std::int64_t kRowsInTower = 16;
constexpr Names kPicks{
    "num_experts_per_tok", "num_experts_per_token", "experts_per_token", "moe_topk", "moe_k",
    "top_k_experts"};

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

// As `inspect` gives it, where a rank's share of K may cut the checkpoint's groups.
Packing packing_of(Packing packing, const Layer& layer, const Shard& shard) {
  const std::int64_t k = layer.parts.front().k,
                     least = packing.code == Code::e2m1 ? packing.group : 32;
  const bool whole_rows = packing.code != Code::e2m1 && (packing.group == 0 || packing.group >= k);
  packing.group = whole_rows ? 128 : std::gcd(packing.group, 128);
  if (whole_rows || shard.k == k) return packing;
  if (shard.k % least != 0) {
    reject("--tp leaves {} with a K of {}, and its groups need a multiple of {}. Use fewer ranks.",
           layer.name, shard.k, least);
  }
  packing.group = static_cast<int>(std::gcd<std::int64_t>(packing.group, shard.k));
  return packing;
}

class Derivation {
 public:
  Derivation(const Files& files, const Weights& weights, const Serving& serving)
      : top_(JsonValue::read(files.config, Dialect::python)),
        text_(text_config(top_)),
        serving_(serving),
        inventory_(inventory_of(top_, weights)),
        model_{inventory_.source},
        wide_(serving.dtype && size_of(*serving.dtype) > 1 ? *serving.dtype
                                                           : stated_type(weights.headers)),
        schemes_(text_, files, serving, wide_, weights.headers) {}

  Model derive() && {
    const std::vector<Layer> layers = layers_of(inventory_.matrices);
    if ((serving_.ep > 1 || serving_.gather || serving_.scatter) &&
        std::ranges::none_of(layers, [](const Layer& x) { return x.experts > 0; })) {
      reject("{} has no experts. Leave out --ep, --gather and --scatter.", top_.place());
    }
    std::vector<std::string> unknown;
    for (const Layer& layer : layers) {
      add(layer);
      if (layer.role == Role::unknown && layer.in_decoder) add_once(unknown, layer.name);
    }
    if (serving_.tp > 1 && !unknown.empty()) {
      warn(fmt::format(
          "nothing says how ranks share {}. Each is compiled whole, and divided by N and by K. If "
          "your server joins some of them, record a manifest.",
          fmt::join(unknown, ", ")));
    }
    for (const Patches& x : inventory_.patches) add(x);
    for (const Skipped& x : inventory_.others) {
      skip({short_name(x.name, false), x.reason, x.weights});
    }

    double all = std::reduce(model_.shares.begin(), model_.shares.end());
    for (const Skipped& x : model_.skipped) all += x.weights;
    for (double& share : model_.shares) share /= all;
    return std::move(model_);
  }

 private:
  Type stated_type(const Headers& headers) {
    const std::optional<JsonValue> key = text_.find({"dtype", "torch_dtype"});
    if (!key) {
      const auto wide_bytes = [](const Headers::value_type& x) {
        return x.second.type && is_wide_float(*x.second.type) ? x.second.bytes : 0;
      };
      const auto largest = std::ranges::max_element(headers, {}, wide_bytes);
      if (largest != headers.end() && wide_bytes(*largest) > 0)
        return largest->second.type.value_or(bf16);
      warn(top_.place() +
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

  void add(const Layer& layer) {
    double weights = weights_of(layer);
    for (const Scheme& scheme : schemes_.of(layer)) {
      if (!scheme.lacking.empty()) {
        skip({layer.name,
              fmt::format("gemmsmith has no kernels for its quantisation: {}.", scheme.lacking),
              std::exchange(weights, 0)});
        continue;
      }
      const bool has_blocks = harness::has_block_scales(scheme.scaling) && !scheme.converts_weights;
      const std::vector<Shard> shards = shards_of(layer, {serving_.tp, serving_.ep});
      if (has_blocks && shards.front().cuts_columns) {
        reject(
            "--tp is {}, which leaves {} with a K of {} and cuts the checkpoint's blocks of {} "
            "scales. Use fewer ranks{}.",
            serving_.tp, layer.name, shards.front().k, harness::kScaleBlock,
            layer.experts > 0 ? ", or divide the experts with --ep" : "");
      }
      const std::optional<Scheme> packed = schemes_.packed_from(scheme, layer);
      for (const Shard& shard : shards) {
        if (packed && shard.as_stored) add(layer, shard, *packed, 0);
        if (has_blocks && shard.cuts_columns) continue;
        add(layer, shard, scheme, std::exchange(weights, 0));
        if (shard.keeps_f32) add_products(shard, plain_problem(layer, shard, {f32}, f32), f32, 0);
      }
    }
  }

  [[nodiscard]] std::int64_t most_rows(const Layer& layer, bool of_experts) const {
    if (!of_experts) return product({serving_.max_tokens, layer.in_decoder ? 1 : kRowsInTower});
    // With more groups than --tp, several copies of the model send their tokens here.
    const std::int64_t senders = ceil_div(serving_.ep, serving_.tp);
    const std::int64_t picks = inventory_.picks > 0 ? inventory_.picks : text_.size(kPicks);
    const std::int64_t rows = product({serving_.max_tokens, picks, senders});
    // Past that multiple, the PyTorch functions ask for a power of two.
    if (picks <= kRowsInTower) return rows;
    return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(rows)));
  }

  [[nodiscard]] Problem plain_problem(const Layer& layer, const Shard& shard, const Scheme& scheme,
                                      Type result) const {
    Problem p{.m = up_to(most_rows(layer, shard.experts > 0)),
              .n = shard.n,
              .k = shard.k,
              .a = scheme.type,
              .d = result,
              .scaling = scheme.scaling,
              .fast_accum = serving_.fast_accum && is_fp8(scheme.type)};
    p.b_layout.transposed = shard.transposed && size_of(scheme.type) > 1 && !scheme.packing;
    if (scheme.packing) p.packing = packing_of(*scheme.packing, layer, shard);
    if (harness::has_block_scales(p.scaling)) {
      p.scale_a_layout.transposed = serving_.transposed_scale_a;
      p.scale_b_layout.transposed = serving_.transposed_scale_b;
    }
    if (shard.experts > 0) {
      p.form = Form::experts;
      p.batch = shard.experts;
      p.gather = serving_.gather && layer.role != Role::rows;
      p.scatter = serving_.scatter && layer.role == Role::rows;
    }
    return p;
  }

  [[nodiscard]] bool fuses_swiglu(const Shard& shard) {
    if (!serving_.swiglu || !shard.gated) return false;
    const std::string act = text_.word({"hidden_activation", "hidden_act", "activation_function"});
    if (!shard.bias && (act.empty() || act == "silu" || act.starts_with("swi"))) return true;
    warn(fmt::format("{} has a bias or another activation than SiLU, so --swiglu leaves it alone.",
                     shard.name));
    return false;
  }

  void add(const Layer& layer, Shard shard, const Scheme& scheme, double weights) {
    Problem p =
        plain_problem(layer, shard, scheme, serving_.out_dtype.value_or(stored_type(wide_)));
    if (!is_exact(layer)) shard.bias = serving_.biases.value_or(shard.bias);
    if (fuses_swiglu(shard)) p.epilogue = "silu(gate) * up";
    if (p.scaling == Scaling::block && shard.cuts_rows &&
        !(scheme.converts_weights && p.epilogue.empty())) {
      p.scaling = Scaling::block_1x128;
      warn(fmt::format(
          "the parts of {}, with {} rows in all, cut blocks of scales. It is compiled for "
          "block_1x128: repeat the weight's scales for each row.",
          shard.name, p.n));
    }
    add_products(shard, p, serving_.bias_dtype.value_or(stored_type(wide_)), weights);
    if (p.scaling == Scaling::none) return;

    const QuantizerProblem input{.m = p.m,
                                 .k = p.k,
                                 .x = stored_type(wide_),
                                 .q = p.a,
                                 .granularity = granularity_a(p.scaling),
                                 .given_scale = scheme.static_scale,
                                 .scale_layout = p.scale_a_layout,
                                 .power_of_two = scheme.power_of_two};
    add({shard.name, input, options_without_schedule(false)});
    if (!scheme.converts_weights) return;
    const QuantizerProblem weight{.m = p.n,
                                  .k = p.k,
                                  .x = input.x,
                                  .q = p.a,
                                  .granularity = granularity_b(p.scaling),
                                  .scale_layout = p.scale_b_layout};
    add({shard.name + ".weight", weight, options_without_schedule(false)});
  }

  void add_products(const Shard& shard, Problem p, Type bias, double weights) {
    try {
      if (!shard.bias || shard.summed) {
        add({shard.name, validate(p), serving_.options}, std::exchange(weights, 0));
      }
      p.bias = bias;
      if (shard.bias) add({shard.name, validate(p), serving_.options}, weights);
    } catch (const Error& error) {
      fail(error.status(), "{}: {}", shard.name, error.what());
    }
  }

  void add(const Patches& x) {
    ConvProblem conv = x.problem;
    std::int64_t patches = 1, weights = product({conv.in_channels, conv.out_channels});
    for (std::size_t i = 0; i < conv.size.size(); ++i) {
      patches = product({patches, ceil_div(conv.size[i], conv.kernel.at(i))});
      weights = product({weights, conv.kernel[i]});
    }
    conv.batch = up_to(ceil_div(product({serving_.max_tokens, kRowsInTower}), patches));
    conv.type = wide_;
    conv.bias = serving_.biases.value_or(conv.bias);
    add({short_name(x.path, false), conv,
         options_without_schedule(serving_.options.static_weights)},
        static_cast<double>(weights));
  }

  [[nodiscard]] Options options_without_schedule(bool static_weights) const {
    const Options& all = serving_.options;
    return {.static_weights = static_weights,
            .dependent_launch = all.dependent_launch,
            .max_sms = all.max_sms,
            .max_threads = all.max_threads};
  }

  void add(Request request, double weights = 0) {
    const auto same = std::ranges::find(model_.requests, request.problem, &Request::problem);
    if (same == model_.requests.end()) {
      if (model_.requests.size() == kMaxRequests) {
        reject("the model has more distinct layers than the limit of {}.", kMaxRequests);
      }
      model_.requests.push_back(std::move(request));
      model_.shares.push_back(weights);
      return;
    }
    model_.shares[same - model_.requests.begin()] += weights;
    const bool is_new =
        (", " + same->name + ',').find(", " + request.name + ',') == std::string::npos;
    if (is_new && same->name.size() < kLongestName) same->name += ", " + request.name;
  }

  void skip(Skipped layer) {
    const auto same = std::ranges::find_if(model_.skipped, [&](const Skipped& x) {
      return x.reason == layer.reason &&
             (x.name == layer.name || model_.skipped.size() >= kMaxRequests);
    });
    if (same == model_.skipped.end()) {
      model_.skipped.push_back(std::move(layer));
    } else {
      same->weights += layer.weights;
    }
  }

  void warn(std::string warning) { add_once(model_.warnings, std::move(warning)); }

  JsonValue top_;
  Config text_;
  const Serving& serving_;
  Inventory inventory_;
  Model model_;
  /// Of activations, and of the layers that are not quantised.
  Type wide_;
  Schemes schemes_;
};

}  // namespace

Files::Files(const std::filesystem::path& path) {
  std::error_code ignored;
  config = std::filesystem::is_directory(path, ignored) ? path / "config.json" : path;
  if (config.filename() != "config.json") return;
  folder = config.has_parent_path() ? config.parent_path() : ".";
  modelopt = folder / "hf_quant_config.json";
}

Model derive(const Files& files, const Weights& weights, const Serving& serving) {
  check(serving);
  return Derivation(files, weights, serving).derive();
}

}  // namespace gemmsmith::model
