#include "cli/checkpoint.h"

#include <algorithm>
#include <array>
#include <set>
#include <string_view>
#include <system_error>

#include "util/fail.h"
#include "util/json.h"
#include "util/text.h"

namespace gemmsmith::cli {
namespace {

namespace fs = std::filesystem;

// A model with hundreds of experts lists several hundred thousand tensors.
constexpr std::size_t kMaxIndexBytes = std::size_t{256} << 20;

constexpr std::array kEndings{".safetensors.index.json", ".safetensors"};

bool has_ending(const fs::path& path, std::string_view ending) {
  return lower_case(path.native()).ends_with(ending);
}

// An index before a lone file, and of several, the one that Transformers would load.
fs::path checkpoint_in(const fs::path& folder) {
  for (const std::string ending : kEndings) {
    std::set<fs::path> found;
    for (const fs::path& file : fs::directory_iterator(folder)) {
      if (has_ending(file, ending) && !file.filename().native().starts_with('.'))
        found.insert(file);
    }
    if (const auto usual = found.find(folder / ("model" + ending)); usual != found.end())
      return *usual;
    if (found.size() == 1) return *found.begin();
    if (found.size() > 1) {
      reject("the folder {} holds {} files that end in {}. Name one, such as {}.", folder.native(),
             found.size(), ending, found.begin()->native());
    }
  }
  reject("the folder {} holds neither a safetensors file nor an index of some. Name the file.",
         folder.native());
}

// Only the name is checked, and not where links lead: Hugging Face's cache links each shard to a
// folder above.
std::string shard_name(const JsonValue& json) {
  std::string name = json.text();
  const fs::path path = name;
  if (name.empty() || name.find('\0') != std::string::npos || path.is_absolute() ||
      std::count(path.begin(), path.end(), "..") > 0) {
    json.reject("Give the name of a file within the index's folder.");
  }
  return name;
}

std::map<std::string, std::string> read_index(const fs::path& path) {
  const auto map = JsonValue::read(path, Dialect::python, kMaxIndexBytes).find("weight_map");
  if (!map) {
    reject("{} lacks the key \"weight_map\". Name a safetensors file, or a checkpoint's index.",
           path.native());
  }
  std::map<std::string, std::string> shards;
  for (const std::string& name : map->keys()) {
    if (const auto shard = map->find(name)) shards.emplace(name, shard_name(*shard));
  }
  return shards;
}

}  // namespace

std::vector<fs::path> checkpoint_files_in(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code ignored;
  for (const fs::path& file : fs::directory_iterator(folder, ignored)) {
    const auto ends_in = [&](const char* ending) { return has_ending(file, ending); };
    if (std::ranges::any_of(kEndings, ends_in)) files.push_back(file);
  }
  return files;
}

Checkpoint::Checkpoint(const fs::path& path)
    : path_(fs::is_directory(path) ? checkpoint_in(path) : path) {
  if (has_ending(path_, ".json")) {
    shards_ = read_index(path_);
  } else {
    tensors_ = read_safetensors(path_);
  }
}

std::vector<fs::path> Checkpoint::files() const {
  std::set<std::string_view> distinct;
  for (const auto& [name, shard] : shards_) distinct.insert(shard);
  std::vector files{path_};
  for (const std::string_view shard : distinct) files.push_back(path_.parent_path() / shard);
  return files;
}

std::vector<std::string> Checkpoint::names() const {
  std::vector<std::string> names;
  names.reserve(tensors_.size() + shards_.size());
  for (const auto& [name, tensor] : tensors_) names.push_back(name);
  for (const auto& [name, shard] : shards_) names.push_back(name);
  return names;
}

Tensors Checkpoint::tensors() const {
  Tensors all = tensors_;
  const std::vector<fs::path> listed = files();
  for (const fs::path& shard : std::span(listed).subspan(1)) all.merge(read_safetensors(shard));
  return all;
}

Tensor Checkpoint::tensor(const std::string& name) const {
  if (shards_.empty()) return tensors_.at(name);
  const fs::path shard = path_.parent_path() / shards_.at(name);
  std::error_code ignored;
  const bool present = fs::exists(shard, ignored);
  const Tensors tensors = present ? read_safetensors(shard) : Tensors();
  if (const auto found = tensors.find(name); found != tensors.end()) return found->second;
  reject("{} puts \"{:.200}\" in {}, which {}. Download that shard{}.", path_.native(), name,
         shard.native(), present ? "lacks it" : "is not there",
         present ? " and the index again" : "");
}

}  // namespace gemmsmith::cli
