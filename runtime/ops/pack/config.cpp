#include "ops/pack/config.h"

#include <algorithm>

#include "gemmsmith/problem.h"
#include "util/fail.h"

namespace gemmsmith::packer {
namespace {

JsonValue section_of(const JsonValue& json) {
  for (const char* key : {"quantization_config", "compression_config", "quantization"}) {
    if (const auto section = json.find(key)) return *section;
  }
  const auto text = json.find("text_config");
  return text ? section_of(*text) : json;
}

int bits_of(const JsonValue& json) { return static_cast<int>(json.integer(1, 64)); }

// -1 is a whole row.
Cover group_of(const JsonValue& json) {
  return {1, std::max<std::int64_t>(json.integer(-1, kMaxSize), 0)};
}

Cover block_of(const JsonValue& json) {
  const std::vector<JsonValue> sides = json.items(2);
  if (sides.size() != 2) json.reject("Give the rows and the columns of a block.");
  return {sides[0].integer(1, kMaxSize), sides[1].integer(1, kMaxSize)};
}

// The defaults are those of compressed-tensors.
Scheme scheme_of(const JsonValue& weights) {
  const auto bits = weights.find("num_bits"), type = weights.find("type");
  const auto group = weights.find("group_size"), block = weights.find("block_structure");
  const auto strategy = weights.find("strategy"), symmetric = weights.find("symmetric");
  const bool by_rows = strategy && strategy->text() == "channel";
  return {.bits = bits ? bits_of(*bits) : 8,
          .cover = block   ? block_of(*block)
                   : group ? group_of(*group)
                           : Cover{by_rows ? 1 : 0},
          .is_integer = !type || type->text() == "int",
          .symmetric = !symmetric || symmetric->boolean()};
}

}  // namespace

Config::Config(const std::string& text)
    : json_(section_of(JsonValue::parse("config", text.empty() ? "{}" : text, Dialect::python))) {}

std::optional<JsonValue> Config::find(std::initializer_list<const char*> keys) const {
  for (const char* key : keys) {
    if (auto value = json_.find(key)) return value;
  }
  return std::nullopt;
}

std::string Config::word(std::initializer_list<const char*> keys) const {
  const auto value = find(keys);
  return value ? lower_case(value->text()) : "";
}

std::string Config::method() const { return word({"quant_method", "method"}); }

std::string Config::layout() const {
  const auto marlin = find({"is_marlin_format"});
  return marlin && marlin->boolean() ? "marlin" : word({"checkpoint_format", "format", "version"});
}

Scheme Config::only_scheme() const {
  const auto bits = find({"bits", "w_bit"}), group = find({"group_size", "q_group_size"});
  if (!bits || !group) {
    reject("{} lacks \"{}\", which qweight needs. Pass the checkpoint's quantization_config.",
           json_.place(), bits ? "group_size" : "bits");
  }
  const auto symmetric = find({"sym"}), exceptions = find({"dynamic"});
  return {.bits = bits_of(*bits),
          .cover = group_of(*group),
          .is_integer = true,
          .symmetric =
              symmetric && symmetric->boolean() && (!exceptions || exceptions->keys().empty())};
}

std::vector<Scheme> Config::schemes() const {
  if (const auto block = find({"weight_block_size"})) return {{8, block_of(*block)}};
  std::vector<Scheme> all;
  const auto groups = find({"config_groups"});
  for (const std::string& key : groups ? groups->keys() : std::vector<std::string>{}) {
    const auto group = groups->find(key);
    if (const auto weights = group ? group->find("weights") : std::nullopt) {
      all.push_back(scheme_of(*weights));
    }
  }
  return all;
}

bool Config::is_from_gptqmodel() const {
  const auto meta = find({"meta"});
  const auto makers = meta ? meta->find("quantizer") : std::nullopt;
  return makers && lower_case(makers->dump()).find("gptqmodel") != std::string::npos;
}

}  // namespace gemmsmith::packer
