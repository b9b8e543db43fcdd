// The C interface of the module that holds all use of LLVM. No call throws or ends the process.
#pragma once

#include <cstddef>

extern "C" {

/// Receives bytes that are valid only during the call.
struct GemmsmithSink {
  void* context;
  void (*write)(void* context, const char* bytes, std::size_t size);
};

/// The module's one export, `gemmsmith_llvm_1`, returns this. The number counts changes to it.
/// Functions that fail write the reason to `log`.
struct GemmsmithLlvm {
  /// Such as "LLVM 22.1.0".
  const char* version;
  /// The host's triple, CPU and features, with a space between each two.
  const char* host;

  /// Builds IR for `architecture`, spelt as `host` is, whatever target the IR itself names.
  bool (*compile)(const char* ir, std::size_t size, const char* architecture, GemmsmithSink object,
                  GemmsmithSink log);
  /// Returns null if the object file does not load.
  void* (*load)(const char* object, std::size_t size, GemmsmithSink log);
  void* (*find)(void* loaded, const char* name, GemmsmithSink log);
  void (*unload)(void* loaded);
};

/// Null if this LLVM cannot generate code for the host.
__attribute__((visibility("default"))) const GemmsmithLlvm* gemmsmith_llvm_1();
}
