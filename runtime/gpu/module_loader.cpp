#include "gpu/module_loader.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "util/fail.h"

namespace gemmsmith::gpu {
namespace {

const Module* load_once(const Target& target, const Key& key, const Program& program,
                        const Binary& binary) {
  static Mutex mutex;
  const std::scoped_lock lock(mutex);
  // Never destroyed, since the driver may be gone by then.
  static auto& all = *new std::map<std::tuple<Key, int, void*>, std::unique_ptr<const Module>>;
  const Device& device = *target.device;
  auto& module = all[{key, device.ordinal, device.context}];
  if (!module) module = device.load(target.architecture, program, binary);
  return module.get();
}

}  // namespace

struct ModuleLoader::Wanted {
  Program program;
  Key key;
  const Module* module = nullptr;
};

Modules ModuleLoader::load(const std::vector<Program>& programs) {
  if (!target_.device) fail(Status::unavailable, "{}", target_.why_no_device);
  std::vector<Wanted> wanted;
  for (Program program : programs) {
    program.source.architecture = target_.compiled_for;
    const Key key(program.source);
    const std::scoped_lock lock(mutex_);
    const auto found = known_.find(key);
    wanted.push_back({std::move(program), key, found != known_.end() ? found->second : nullptr});
  }

  if (const Refusals refusals = fill(wanted, target_.compiler); !refusals.empty()) {
    const auto vet = [&](const Binary& binary) -> std::string {
      const auto found = refusals.find(binary.bytes);
      if (found != refusals.end()) return fmt::format("refused by the driver ({})", found->second);
      return target_.compiler.flaw_of ? target_.compiler.flaw_of(binary) : "";
    };
    const Refusals again = fill(wanted, {target_.compiler.compile, vet});
    if (!again.empty()) fail(Status::runtime_failed, "{}", again.begin()->second);
  }
  Modules modules(wanted.size());
  std::ranges::transform(wanted, modules.begin(), &Wanted::module);
  return modules;
}

ModuleLoader::Refusals ModuleLoader::fill(std::vector<Wanted>& wanted, const Compiler& compiler) {
  std::vector<Source> sources;
  for (const Wanted& x : wanted) {
    if (x.module == nullptr) sources.push_back(x.program.source);
  }
  const std::vector<Binary> binaries = builder_.build(sources, compiler);

  Refusals refusals;
  auto next = binaries.begin();
  for (Wanted& x : wanted) {
    if (x.module != nullptr) continue;
    const Binary& binary = *next++;
    try {
      x.module = load_once(target_, x.key, x.program, binary);
      const std::scoped_lock lock(mutex_);
      known_.emplace(x.key, x.module);
    } catch (const Error& error) {
      if (error.status() != Status::runtime_failed) throw;
      refusals.emplace(binary.bytes, error.what());
    }
  }
  return refusals;
}

}  // namespace gemmsmith::gpu
