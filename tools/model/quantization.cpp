#include "model/quantization.h"

#include <algorithm>

#include "gemmsmith/fields.h"
#include "harness/placement.h"
#include "util/fail.h"
#include "util/text.h"

namespace gemmsmith::model {
namespace {

constexpr std::size_t kMaxExclusions = 1 << 18, kMaxPatterns = 1024;
constexpr std::int64_t kMaxDepth = 1024;

Scheme lacking(std::string_view what) { return {.lacking = printable(what.substr(0, 80))}; }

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
  if (const auto block = config.find({"weight_block_size"})) return in_blocks(*type, *block);
  const bool is_static = config.word({"activation_scheme"}) == "static";
  return {*type, is_static ? Scaling::tensor : Scaling::row_tensor, is_static};
}

Scheme compressed_tensors(const Config& config) {
  const JsonValue groups = config.need({"config_groups"});
  const std::vector<std::string> names = groups.keys();
  const std::optional<JsonValue> only = names.size() == 1 ? groups.find(names[0]) : std::nullopt;
  if (!only) return lacking(fmt::format("compressed-tensors with {} config_groups", names.size()));
  const Config group({*only}), weights({group.need({"weights"})});
  const std::int64_t bits = weights.size({"num_bits"});
  if (!group.find({"input_activations"})) return lacking(fmt::format("{}-bit weights alone", bits));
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

Scheme scheme_of(const JsonValue& json) {
  const Config config({json});
  const std::string algorithm = config.word({"quant_algo"});
  if (algorithm == "fp8") return {e4m3, Scaling::tensor, true};
  if (!algorithm.empty()) return lacking(algorithm);
  const std::string method = lower_case(config.need({"quant_method"}).text());
  if (method == "fp8") return fp8(config);
  if (method == "fbgemm_fp8") return {e4m3, Scaling::row};
  if (method == "compressed-tensors") return compressed_tensors(config);
  return lacking(method);
}

Exclusions::Exclusions(const JsonValue& config) {
  for (const char* key : {"modules_to_not_convert", "ignored_layers", "ignore", "exclude_modules",
                          "llm_int8_skip_modules"}) {
    const std::optional<JsonValue> list = config.find(key);
    if (!list) continue;
    for (const JsonValue& entry : list->items(kMaxExclusions)) {
      const std::string text = entry.text();
      if (!text.starts_with("re:") && text.find('*') == std::string::npos) {
        names_.insert(text);
      } else if (patterns_.size() < kMaxPatterns) {
        patterns_.push_back(pattern_of(entry));
      } else {
        reject("{} has more patterns than the limit of {}.", list->place(), kMaxPatterns);
      }
    }
  }
}

// A name matches whole parts of a path, so that "mlp.gate" is the router and not "mlp.gate_proj".
bool Exclusions::matches(const std::string& path) const {
  const std::string dotted = path + '.';
  for (std::size_t start = 0; start < path.size(); start = dotted.find('.', start) + 1) {
    for (auto end = dotted.find('.', start); end != std::string::npos;
         end = dotted.find('.', end + 1)) {
      if (names_.contains(std::string_view(path).substr(start, end - start))) return true;
    }
  }
  return std::ranges::any_of(patterns_, [&](const auto& pattern) { return pattern(path); });
}

Exclusions::Verdict Exclusions::of(const Tower& tower, const Linear& layer) const {
  if (names_.empty() && patterns_.empty()) return {.quantised = true};
  // Without a depth, the blocks past any that are named stand for the rest.
  const std::int64_t depth = tower.depth ? tower.depth->integer(1, kMaxDepth) : kMaxDepth;
  Verdict verdict;
  for (std::int64_t i = 0; i < depth && !(verdict.excluded && verdict.quantised); ++i) {
    const bool excluded = std::ranges::any_of(layer.modules, [&](const std::string& module) {
      if (module.starts_with('/')) return matches(module.substr(1));
      return std::ranges::any_of(tower.blocks, [&](const std::string& block) {
        return matches(fmt::format("{}.{}.{}", block, i, module));
      });
    });
    (excluded ? verdict.excluded : verdict.quantised) = true;
  }
  return verdict;
}

}  // namespace gemmsmith::model
