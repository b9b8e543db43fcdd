// Takes programs from the builder to the device.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "cache/entry.h"
#include "compile/builder.h"
#include "gemmsmith/cards.h"
#include "gpu/device.h"
#include "util/fork.h"

namespace gemmsmith::gpu {

/// What a back end is made for. With no device, all but `compile` still works.
struct Target {
  const Architecture& architecture;
  Compiler compiler;
  /// What plans count on.
  Card card;
  std::shared_ptr<const Device> device;
  std::string why_no_device;
  /// What `compile` builds for. A newer GPU runs an older target's source, compiled for itself.
  std::string_view compiled_for;
};

/// Safe to use from many threads at once. A process loads a kernel once for each device, however
/// many problems and contexts ask for it.
class ModuleLoader {
 public:
  /// Both outlive it.
  ModuleLoader(Builder& builder, const Target& target) : builder_(builder), target_(target) {}

  /// One for each program, in order. A cached binary that the driver refuses counts as a miss.
  Modules load(const std::vector<Program>& programs);

 private:
  struct Wanted;
  /// The bytes of binaries that did not load, and why.
  using Refusals = std::map<std::string, std::string>;

  /// Builds and loads those that have no module yet.
  Refusals fill(std::vector<Wanted>& wanted, const Compiler& compiler);

  Builder& builder_;
  const Target& target_;
  Mutex mutex_;
  /// Those that have passed through this builder, and so need not again.
  std::map<Key, const Module*> known_;
};

}  // namespace gemmsmith::gpu
