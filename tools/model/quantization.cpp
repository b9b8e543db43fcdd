#include "model/quantization.h"

#include <algorithm>

#include "gemmsmith/fields.h"
#include "harness/placement.h"
#include "model/path.h"
#include "util/fail.h"
#include "util/text.h"

namespace gemmsmith::model {
namespace {

constexpr std::size_t kMaxNames = 1 << 18, kMaxPatterns = 1024, kMaxGroups = 64;

Scheme lacking(std::string_view what) { return {.lacking = printable(what.substr(0, 80))}; }

constexpr Packing kMxfp4{Code::e2m1, 32, ScaleType::e8m0}, kNvfp4{Code::e2m1, 16, ScaleType::e4m3};

// `group` is -1 or absent for whole rows.
Scheme packed(Code code, const std::optional<JsonValue>& group, ScaleType scale, bool has_zeros) {
  const int size = group ? std::max(static_cast<int>(group->integer(-1, kMaxSize)), 0) : 0;
  if (size % 32 != 0) return lacking(fmt::format("groups of {}", size));
  if (has_zeros && code != Code::int4) return lacking("8-bit weights with zero points");
  return {.packing = Packing{code, size, scale, has_zeros}};
}

// With exceptions under "dynamic", only the tensors tell each layer's format.
Scheme gptq_or_awq(const Config& config, const std::string& method) {
  const std::int64_t bits = config.count({"bits", "w_bit"});
  const auto group = config.find({"group_size", "q_group_size"}),
             dynamic = config.find({"dynamic"});
  const std::string layout = config.word({"checkpoint_format", "format", "version"});
  if (!is_one_of(layout, {"", "gemm", "gptq", "gptq_v2"})) return lacking(method + " as " + layout);
  if (config.flag({"desc_act"}) && !config.flag({"static_groups"})) return lacking("desc_act");
  if (dynamic && !dynamic->keys().empty()) return lacking(method + " that differs by layer");
  if ((bits != 4 && bits != 8) || !group)
    return lacking(fmt::format("{} of {} bits", method, bits));
  return packed(bits == 4 ? Code::int4 : Code::int8, group, ScaleType::f16,
                method == "awq" || !config.flag({"sym"}));
}

Scheme in_blocks(Type type, const JsonValue& block) {
  const std::vector<JsonValue> sides = block.items(2);
  if (sides.size() != 2) block.reject("Give two sizes, such as [128, 128].");
  const double rows = sides[0].real(), columns = sides[1].real();
  if (columns == harness::kScaleBlock && rows == harness::kScaleBlock)
    return {type, Scaling::block};
  if (columns == harness::kScaleBlock && rows == 1) return {type, Scaling::block_1x128};
  return lacking(fmt::format("{} in blocks of {}x{}", name(type), rows, columns));
}

// With one scale for the weights, servers still give each token its own if they compute it.
Scheme fp8(const Config& config) {
  const std::string format = config.word({"fmt"});
  const std::optional<Type> type = format.empty() ? e4m3 : named<Type>(format);
  if (!type || !is_fp8(*type)) return lacking("fp8 in the format " + format);
  if (const auto block = config.find({"weight_block_size"})) {
    Scheme scheme = in_blocks(*type, *block);
    scheme.power_of_two = config.word({"scale_fmt"}) == "ue8m0";
    return scheme;
  }
  const bool is_static = config.word({"activation_scheme"}) == "static";
  return {*type, is_static ? Scaling::tensor : Scaling::row_tensor, is_static};
}

Scheme modelopt(const std::string& algorithm) {
  if (algorithm.ends_with("nvfp4")) return {.packing = kNvfp4};
  if (algorithm == "fp8") return {e4m3, Scaling::tensor, true};
  return algorithm == "fp8_per_channel_per_token" ? Scheme{e4m3, Scaling::row} : lacking(algorithm);
}

// Its scales have the model's type, for which f32 stands here.
Scheme weights_alone(const Config& weights, std::int64_t bits) {
  const bool is_integer = lower_case(weights.need({"type"}).text()) == "int";
  const auto group = weights.find({"group_size"});
  if (bits == 4 && !is_integer) {
    return {.packing = weights.count({"group_size"}) == kNvfp4.group ? kNvfp4 : kMxfp4};
  }
  if (weights.word({"actorder"}) == "group") return lacking("actorder");
  if ((bits != 4 && bits != 8) || weights.find({"block_structure"})) {
    return lacking(fmt::format("such {}-bit weights alone", bits));
  }
  return packed(bits == 4    ? Code::int4
                : is_integer ? Code::int8
                             : Code::e4m3,
                group, ScaleType::f32, weights.find({"symmetric"}) && !weights.flag({"symmetric"}));
}

Scheme compressed_tensors(const Config& group) {
  const Config weights({group.need({"weights"})});
  const std::int64_t bits = weights.size({"num_bits"});
  if (bits == 4 || !group.find({"input_activations"})) return weights_alone(weights, bits);
  const Config inputs({group.need({"input_activations"})});
  if (bits != 8 || inputs.size({"num_bits"}) != 8) {
    return lacking(fmt::format("w{}a{}", bits, inputs.size({"num_bits"})));
  }
  if (inputs.find({"symmetric"}) && !inputs.flag({"symmetric"})) return lacking("zero points");

  const Type type = lower_case(weights.need({"type"}).text()) == "int" ? int8 : e4m3;
  const std::string b = lower_case(weights.need({"strategy"}).text());
  const std::string a = lower_case(inputs.need({"strategy"}).text());
  if (b == "block") return in_blocks(type, weights.need({"block_structure"}));
  if ((b != "tensor" && b != "channel") || (a != "tensor" && a != "token")) {
    return lacking(fmt::format("weights by {} and activations by {}", b, a));
  }
  if (a == "token") return {type, b == "channel" ? Scaling::row : Scaling::row_tensor};
  return {type, b == "channel" ? Scaling::tensor_row : Scaling::tensor, !inputs.flag({"dynamic"})};
}

}  // namespace

void Modules::add(const JsonValue& entry) {
  const std::string text = entry.text();
  if (!text.starts_with("re:") && text.find('*') == std::string::npos) return add(text);
  if (patterns_.size() == kMaxPatterns) {
    entry.reject(fmt::format("Its list has more patterns than the limit of {}.", kMaxPatterns));
  }
  patterns_.push_back(pattern_of(entry));
}

bool Modules::include(const Matrix& matrix) const {
  const auto is_included = [&](const std::string& path) { return include(path); };
  return include(matrix.path) || std::ranges::any_of(matrix.aliases, is_included);
}

// A name matches whole parts of a path, so that "mlp.gate" is the router and not "mlp.gate_proj".
bool Modules::include(const std::string& path) const {
  const std::string dotted = path + '.';
  for (std::size_t start = 0; start < path.size(); start = dotted.find('.', start) + 1) {
    for (auto end = dotted.find('.', start); end != std::string::npos;
         end = dotted.find('.', end + 1)) {
      if (names_.contains(std::string_view(path).substr(start, end - start))) return true;
    }
  }
  return std::ranges::any_of(patterns_, [&](const auto& pattern) { return pattern(path); });
}

Quantization::Quantization(const JsonValue& json, std::string of_experts) {
  const Config config({json.find("quantization").value_or(json)});
  for (const char* key : {"modules_to_not_convert", "ignored_layers", "ignore", "exclude_modules",
                          "llm_int8_skip_modules"}) {
    for (const JsonValue& entry : config.list({key}, kMaxNames)) excluded_.add(entry);
  }
  if (config.find({"quant_algo"}) || json.find("quantization")) {
    read_modelopt(config);
    return;
  }
  const std::string method = lower_case(config.need({"quant_method"}).text());
  if (method == "compressed-tensors") {
    if (const auto groups = config.find({"config_groups"})) read_groups(*groups);
    return;
  }
  if (of_experts.empty()) of_experts = config.word({"expert_dtype"});
  if (!of_experts.empty() && of_experts != "fp8") {
    groups_.push_back({.scheme = lacking(of_experts), .experts = true});
  }
  const Scheme scheme = method == "fp8"                      ? fp8(config)
                        : method == "fbgemm_fp8"             ? Scheme{e4m3, Scaling::row}
                        : method == "mxfp4"                  ? Scheme{.packing = kMxfp4}
                        : is_one_of(method, {"gptq", "awq"}) ? gptq_or_awq(config, method)
                                                             : lacking(method);
  groups_.push_back({.scheme = scheme, .dense = method != "mxfp4", .experts = true});
}

// With no algorithm, only the KV cache is quantised.
void Quantization::read_modelopt(const Config& config) {
  const std::string algorithm = config.word({"quant_algo"});
  if (algorithm.empty()) return;
  if (algorithm != "mixed_precision") {
    groups_.push_back({.scheme = modelopt(algorithm), .dense = true, .experts = true});
    return;
  }
  const JsonValue layers = config.need({"quantized_layers"});
  for (const std::string& module : layers.keys()) {
    const Config layer({Config({layers}).need({module.c_str()})});
    const Scheme scheme = modelopt(lower_case(layer.need({"quant_algo"}).text()));
    auto group = std::ranges::find(groups_, scheme, &Group::scheme);
    if (group == groups_.end()) group = groups_.insert(group, {scheme});
    if (groups_.size() > kMaxGroups)
      layers.reject(fmt::format("Keep to {} algorithms.", kMaxGroups));
    group->named.add(module);
  }
}

// A target is a module's name, a pattern, or a class.
void Quantization::read_groups(const JsonValue& groups) {
  if (groups.keys().size() > kMaxGroups)
    groups.reject(fmt::format("Keep to {} groups.", kMaxGroups));
  for (const std::string& name : groups.keys()) {
    const Config config({Config({groups}).need({name.c_str()})});
    if (!config.find({"weights"})) continue;
    Group& group = groups_.emplace_back(Group{compressed_tensors(config)});
    for (const JsonValue& target : config.need({"targets"}).items(kMaxNames)) {
      const std::string text = target.text();
      group.dense |= text == "Linear";
      group.experts |= is_one_of(text, {"Linear", "FusedMoE"}) || text.ends_with("Experts");
      group.named.add(target);
    }
  }
}

std::optional<Scheme> Quantization::of(const Matrix& matrix, bool is_expert, bool by_name) const {
  if (excluded_.include(matrix)) return std::nullopt;
  auto group =
      std::ranges::find_if(groups_, [&](const Group& x) { return x.named.include(matrix); });
  if (group == groups_.end() && !by_name) {
    group = std::ranges::find(groups_, true, is_expert ? &Group::experts : &Group::dense);
  }
  return group == groups_.end() ? std::nullopt : std::optional(group->scheme);
}

}  // namespace gemmsmith::model
