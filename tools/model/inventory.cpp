#include "model/inventory.h"

#include <functional>
#include <tuple>

#include "util/fail.h"

namespace gemmsmith::model {
namespace {

void add_stored_types(Inventory& inventory, const Headers& headers) {
  for (Matrix& x : inventory.matrices) {
    const std::string& module = x.aliases.empty() ? x.path : x.aliases.front();
    for (const std::string& name : {module + ".weight", module}) {
      if (const auto found = headers.find(name); found != headers.end()) {
        x.stored = found->second.type;
      }
    }
  }
}

}  // namespace

// Only a source that cannot tell gives way to the next. A fault in a file is the user's to mend.
Inventory inventory_of(const JsonValue& top, const Weights& weights) {
  if (const auto depth = text_config(top).find({"num_hidden_layers", "n_layer"})) {
    std::ignore = depth->integer(1, kMaxBlocks);
  }
  const auto from_checkpoint = [&] {
    if (weights.headers.empty()) fail(Status::unsupported, "{}", weights.flaw);
    return read_headers(weights.headers, text_config(top));
  };
  const std::initializer_list<std::pair<const char*, std::function<Inventory()>>> sources{
      {"Transformers", [&] { return ask_transformers(top); }},
      {"Its checkpoint", from_checkpoint},
      {"The rules for config.json", [&] { return apply_rules(top); }}};
  std::string reasons;
  for (const auto& [name, source] : sources) {
    try {
      Inventory inventory = source();
      add_stored_types(inventory, weights.headers);
      return inventory;
    } catch (const Error& error) {
      if (error.status() != Status::unsupported) throw;
      reasons += fmt::format("\n  {}: {}", name, error.what());
    }
  }
  reject(
      "nothing tells the layers of {}.{}\nRun gemmsmith's Python package beside a Transformers "
      "that has this model, or name the folder with its safetensors files, or record a manifest.",
      top.place(), reasons);
}

}  // namespace gemmsmith::model
