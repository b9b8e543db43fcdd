#include "cli/layer.h"

#include <cstring>
#include <memory>

#include "cli/checkpoint.h"
#include "util/fail.h"
#include "util/json.h"

namespace gemmsmith::cli {
namespace {

namespace fs = std::filesystem;

// A tool's own file comes first, since the model's need not repeat it.
std::string read_config(const fs::path& checkpoint) {
  for (const fs::path& file : config_files(checkpoint)) {
    if (fs::exists(file)) return JsonValue::read(file, Dialect::python).dump();
  }
  return "";
}

// gpt-oss has no dot in "gate_up_proj_blocks".
bool is_of_layer(std::string_view name, const std::string& layer) {
  return name.starts_with(layer + '.') || name == layer + "_blocks" || name == layer + "_scales" ||
         name == layer + "_bias";
}

// The last of the sizes in compressed-tensors' weight_shape.
std::int64_t stated_k(const Tensor& x) {
  std::int64_t k = 0;
  const std::size_t size = x.dtype == "I64" ? 8 : x.dtype == "I32" ? 4 : 0;
  if (size > 0 && !x.bytes.empty()) std::memcpy(&k, x.bytes.last(size).data(), size);
  return k;
}

}  // namespace

std::vector<fs::path> config_files(const fs::path& checkpoint) {
  const fs::path folder = checkpoint.parent_path();
  return {folder / "quantize_config.json", folder / "quant_config.json", folder / "config.json"};
}

PackedLayer open_layer(const std::string& flag, std::string_view argument) {
  const auto [path, name] = address_of(flag, argument);
  const Checkpoint checkpoint(path);
  PackedLayer layer;
  Tensors tensors;
  StoredWeights stored{read_config(checkpoint.path()), {{}}};
  for (const std::string& own : checkpoint.names()) {
    if (name && !is_of_layer(own, *name)) continue;
    const Tensor& x = tensors[own] = checkpoint.tensor(own);
    if (own.ends_with("weight_shape")) stored.k = stated_k(x);
    if (own.ends_with("bias")) {
      layer.bias = {flag, x};
    } else {
      stored.layers[0].tensors.push_back({own, x.dtype, x.shape, x.bytes.data()});
    }
  }
  if (tensors.empty()) {
    reject("{}: {} has no layer \"{}\". The nearest tensors are:{}", flag,
           checkpoint.path().native(), name.value_or(""),
           nearest_names(checkpoint.names(), name.value_or("")));
  }
  layer.info = inspect(stored);
  const auto packed = std::make_shared<std::vector<std::byte>>(layer.info.bytes);
  pack(stored, packed->data());
  const std::int64_t experts = layer.info.experts;
  const Shape shape =
      experts > 0 ? Shape{experts, layer.info.bytes / experts} : Shape{layer.info.bytes};
  layer.weights = {flag, {dtype_of(int8), shape, *packed, packed}};
  return layer;
}

}  // namespace gemmsmith::cli
