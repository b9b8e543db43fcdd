// Keeping the files that a command writes apart from those that it reads.
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "cli/checkpoint.h"
#include "cli/command.h"
#include "cli/layer.h"
#include "util/atomic_file.h"
#include "util/environment.h"
#include "util/fail.h"

namespace gemmsmith::cli {
namespace {

namespace fs = std::filesystem;

// Each file has the flag or the variable that names it.
using Inputs = std::vector<std::pair<std::string, fs::path>>;

Inputs inputs_of(const Flags& f) {
  Inputs inputs{{"--tuning", f.context.tuning},
                {"GEMMSMITH_TUNING", path_variable("GEMMSMITH_TUNING")},
                {"GEMMSMITH_RECORD", path_variable("GEMMSMITH_RECORD")}};
  if (f.manifest) inputs.emplace_back("--manifest", *f.manifest);
  if (f.deploy.model) {
    const model::Files files(*f.deploy.model);
    inputs.insert(inputs.end(), {{"--model", files.config}, {"--model", files.modelopt}});
    for (fs::path& file : checkpoint_files_in(files.folder))
      inputs.emplace_back("--model", std::move(file));
  }
  for (const TensorFile& x : f.files) {
    const std::vector<fs::path> files = files_of_input(x.flag, x.argument);
    for (const fs::path& file : files) inputs.emplace_back(x.flag, file);
    if (x.flag != "--layer") continue;
    for (fs::path& file : config_files(files.front())) inputs.emplace_back(x.flag, std::move(file));
  }
  return inputs;
}

// The record need not exist yet. `destination` has no links in it.
bool is_same_file(const fs::path& destination, const fs::path& input) {
  std::error_code ignored;
  return fs::equivalent(destination, input, ignored) ||
         destination == fs::weakly_canonical(fs::absolute(input, ignored), ignored);
}

void require_safe(std::string_view flag, const fs::path& output, const Flags& flags) {
  const fs::path destination = destination_of(output);
  for (const auto& [namer, input] : inputs_of(flags)) {
    if (!is_same_file(destination, input)) continue;
    reject("{} would replace {}, the input that {} names. Name another file.", flag,
           output.native(), namer);
  }
  for (const CachePaths& cache : cache_paths(flags.context)) {
    if (is_same_file(destination, cache.tuning) ||
        is_same_file(destination.parent_path(), cache.entries)) {
      reject("{} is {}, which is part of the cache {}. Name another file.", flag, output.native(),
             cache.root.native());
    }
  }
  const AtomicFile trial(output);
}

}  // namespace

void require_safe_outputs(const Flags& flags) {
  if (flags.out) require_safe("--out", *flags.out, flags);
  if (const auto& file = flags.deploy.write_manifest)
    require_safe("--write-manifest", *file, flags);
}

}  // namespace gemmsmith::cli
