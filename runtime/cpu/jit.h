// LLVM, through the module that is opened on first use.
#pragma once

#include <memory>
#include <string>

#include "compile/source.h"
#include "gemmsmith/context.h"

namespace gemmsmith::cpu {

/// The host's triple, CPU and features. This and all below throw `Status::unavailable` if the
/// module does not load.
std::string host_architecture();

/// A `Compiler` of LLVM IR to an object file for `source.architecture`.
Binary compile_with_llvm(const Source& source);

/// The code of an object file, in memory that can run it.
class LoadedObject {
 public:
  explicit LoadedObject(const Binary& binary);

  template <class Function>
  void bind(Function*& function, const char* name) const {
    function = reinterpret_cast<Function*>(find(name));
  }

 private:
  [[nodiscard]] void* find(const char* name) const;

  std::unique_ptr<void, void (*)(void*)> handle_;
};

/// Does not throw.
Component llvm_component();

}  // namespace gemmsmith::cpu
