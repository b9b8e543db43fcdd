// LLVM, through the module that is opened on first use.
#pragma once

#include <memory>
#include <string>
#include <utility>

#include "compile/source.h"
#include "emit/cpu/emit.h"
#include "gemmsmith/context.h"
#include "plan/cpu/machine.h"

namespace gemmsmith::cpu {

/// The host's triple, CPU and features. This and all below throw `Status::unavailable` if the
/// module does not load.
std::string host_architecture();
/// The plainest CPU that has `isa`, spelt in the same way.
std::string plain_architecture(const Isa& isa);

inline std::string architecture_for(const Machine& machine) {
  return machine.narrowed ? plain_architecture(machine.isa) : host_architecture();
}

/// Its options are the module's own, which a cache's key must cover.
inline Source source_for(const Machine& machine, std::string name, std::string ir) {
  return {std::move(name), std::move(ir), architecture_for(machine), {"code-model=large"}};
}

/// A `Compiler` of LLVM IR to an object file for `source.architecture`.
Binary compile_with_llvm(const Source& source);

/// The code of an object file, in memory that can run it.
class LoadedObject {
 public:
  explicit LoadedObject(const Binary& binary);

  /// The functions that `emit(spec)` defines. They last as long as this object.
  [[nodiscard]] EntryPoints entry_points(const KernelSpec& spec) const;
  /// Any other function, by its name.
  template <class Function>
  void bind(Function*& function, const char* name) const {
    function = reinterpret_cast<Function*>(find(name));
  }

 private:
  [[nodiscard]] void* find(const char* name) const;

  std::unique_ptr<void, void (*)(void*)> handle_;
};

/// Loads `binary` unless its code is in use already. The code goes with its last owner.
std::shared_ptr<const LoadedObject> load_shared(const Binary& binary);

/// Does not throw.
Component llvm_component();

}  // namespace gemmsmith::cpu
