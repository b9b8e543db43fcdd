#include "cache/settings.h"

#include <algorithm>
#include <array>
#include <sstream>
#include <string>

#include "gemmsmith/fields.h"
#include "util/byte_size.h"
#include "util/environment.h"
#include "util/fail.h"
#include "util/text.h"

namespace gemmsmith {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t kDefaultMaxBytes = std::int64_t{4} << 30;

bool is_on(const char* variable) {
  const std::string value = environment(variable), word = lower_case(value);
  if (std::ranges::count(std::array{"1", "true", "yes", "on"}, word) > 0) return true;
  if (std::ranges::count(std::array{"", "0", "false", "no", "off"}, word) > 0) return false;
  reject("{} is \"{}\". Use 0 or 1.", variable, value);
}

OnMiss on_miss_of(const ContextOptions& options) {
  if (options.on_miss) return *options.on_miss;
  const std::string value = environment("GEMMSMITH_ON_MISS");
  if (value.empty()) return OnMiss::compile;
  if (const std::optional<OnMiss> policy = named<OnMiss>(value)) return *policy;
  reject("GEMMSMITH_ON_MISS is \"{}\". Use compile, warn or fail.", value);
}

std::int64_t max_bytes_of(const ContextOptions& options) {
  if (const auto bytes = options.cache_max_bytes) {
    if (*bytes < 0) reject("cache_max_bytes is {}. It must be 0 or more.", *bytes);
    return *bytes;
  }
  constexpr const char* kVariable = "GEMMSMITH_CACHE_MAX_SIZE";
  const std::string value = environment(kVariable);
  return value.empty() ? kDefaultMaxBytes : parse_byte_size(kVariable, value);
}

std::vector<fs::path> layers_of(const ContextOptions& options) {
  std::vector<fs::path> layers = options.cache_layers;
  if (layers.empty()) {
    std::istringstream list(environment("GEMMSMITH_CACHE_LAYERS"));
    for (std::string layer; std::getline(list, layer, ':');) layers.emplace_back(layer);
  }
  // "$UNSET:/opt/kernels" must not make us load code from the working directory.
  std::erase(layers, fs::path());
  return layers;
}

fs::path default_directory() {
  const fs::path cache_home = path_variable("XDG_CACHE_HOME");
  if (cache_home.is_absolute()) return cache_home / "gemmsmith";
  const fs::path home = environment("HOME");
  return home.is_absolute() ? home / ".cache" / "gemmsmith" : fs::path();
}

std::vector<Location> locations_of(const ContextOptions& options) {
  const bool trusted = options.trust_cache || is_on("GEMMSMITH_TRUST_CACHE");
  const auto at = [trusted](const fs::path& root, Location::Kind kind) {
    // The host program may change its working directory later.
    std::error_code ignored;
    return Location{root.empty() ? root : fs::absolute(expand_home(root), ignored), kind, trusted};
  };
  const fs::path root =
      options.cache_dir.empty() ? fs::path(environment("GEMMSMITH_CACHE_DIR")) : options.cache_dir;
  std::vector locations{root.empty() ? at(default_directory(), Location::home)
                                     : at(root, Location::named)};
  for (const fs::path& layer : layers_of(options)) locations.push_back(at(layer, Location::layer));
  return locations;
}

}  // namespace

std::string_view name(OnMiss policy) {
  return policy == OnMiss::compile ? "compile" : policy == OnMiss::warn ? "warn" : "fail";
}

CacheSettings::CacheSettings(const ContextOptions& options)
    : locations(locations_of(options)),
      on_miss(on_miss_of(options)),
      max_bytes(max_bytes_of(options)),
      print_log(is_on("GEMMSMITH_LOG")) {}

}  // namespace gemmsmith
