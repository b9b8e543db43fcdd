// LLVM's C interface is used throughout: unlike its C++ one, it is the same from 14 to 22.
#include "module.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/Core.h>
#include <llvm-c/ErrorHandling.h>
#include <llvm-c/IRReader.h>
#include <llvm-c/LLJIT.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/Config/llvm-config.h>

#include <atomic>
#include <csetjmp>
#include <cstdio>
#include <cstring>
#include <memory>
#include <sstream>
#include <stdexcept>
#include <string>

namespace {

template <class T>
std::unique_ptr<T, void (*)(T*)> own(T* pointer, void (*dispose)(T*)) {
  return {pointer, dispose};
}

std::string take(char* message) {
  const auto owner = own(message, LLVMDisposeMessage);
  return message != nullptr ? message : "";
}

std::string take(LLVMErrorRef error) {
  return own(LLVMGetErrorMessage(error), LLVMDisposeErrorMessage).get();
}

void check(LLVMErrorRef error) {
  if (error != nullptr) throw std::runtime_error(take(error));
}

// For the functions that return true on failure, with a message.
template <class Call>
void check_message(Call call) {
  char* message = nullptr;
  const bool failed = call(&message) != 0;
  const std::string text = take(message);
  if (failed) throw std::runtime_error(text);
}

// The call of this module that the thread is in.
struct Guard {
  std::jmp_buf escape;
  GemmsmithSink log;
  bool failed;
};
thread_local Guard* guard = nullptr;

void report(const char* message) {
  if (guard == nullptr) return;
  guard->log.write(guard->log.context, message, std::strlen(message));
  guard->log.write(guard->log.context, "\n", 1);
  guard->failed = true;
}

// LLVM ends the process if this returns. Jumping out leaks the objects of one call, which is
// safer than destroying them halfway through a change. A host that shares this copy of LLVM gets
// the default behaviour for errors of its own.
void on_fatal_error(const char* reason) {
  if (guard == nullptr) {
    std::fprintf(stderr, "LLVM ERROR: %s\n", reason);
    return;
  }
  report(reason);
  std::longjmp(guard->escape, 1);  // NOLINT(cert-err52-cpp): LLVM is built without exceptions.
}

void on_diagnostic(LLVMDiagnosticInfoRef info, void* /*context*/) {
  if (LLVMGetDiagInfoSeverity(info) != LLVMDSError) return;
  report(take(LLVMGetDiagInfoDescription(info)).c_str());
}

template <class Body>
bool guarded(GemmsmithSink log, Body body) noexcept {
  thread_local Guard own_guard;
  own_guard.log = log;
  own_guard.failed = false;
  guard = &own_guard;
  if (setjmp(own_guard.escape) == 0) {  // NOLINT(cert-err52-cpp)
    try {
      body();
    } catch (const std::exception& error) {
      report(error.what());
    }
  }
  guard = nullptr;
  return !own_guard.failed;
}

struct Architecture {
  explicit Architecture(const char* text) { std::istringstream(text) >> triple >> cpu >> features; }
  std::string triple, cpu, features;
};

// The JIT maps code and constants separately, and in a large process they may lie gigabytes apart.
// It would truncate a 32-bit offset without a word, so every address has 64 bits.
auto make_machine(const Architecture& architecture) {
  LLVMTargetRef target = nullptr;
  check_message([&](char** message) {
    return LLVMGetTargetFromTriple(architecture.triple.c_str(), &target, message);
  });
  return own(LLVMCreateTargetMachine(target, architecture.triple.c_str(), architecture.cpu.c_str(),
                                     architecture.features.c_str(), LLVMCodeGenLevelDefault,
                                     LLVMRelocStatic, LLVMCodeModelLarge),
             LLVMDisposeTargetMachine);
}

auto parse(LLVMContextRef context, const char* ir, std::size_t size) {
  LLVMModuleRef parsed = nullptr;
  check_message([&](char** message) {
    LLVMMemoryBufferRef text = LLVMCreateMemoryBufferWithMemoryRangeCopy(ir, size, "kernel.ll");
    return LLVMParseIRInContext(context, text, &parsed, message);
  });
  auto module = own(parsed, LLVMDisposeModule);
  check_message(
      [&](char** message) { return LLVMVerifyModule(parsed, LLVMReturnStatusAction, message); });
  return module;
}

void retarget(LLVMModuleRef module, LLVMTargetMachineRef machine) {
  LLVMSetTarget(module, take(LLVMGetTargetMachineTriple(machine)).c_str());
  LLVMSetModuleDataLayout(module,
                          own(LLVMCreateTargetDataLayout(machine), LLVMDisposeTargetData).get());
  constexpr std::string_view kFeatures = "target-features";
  for (LLVMValueRef f = LLVMGetFirstFunction(module); f != nullptr; f = LLVMGetNextFunction(f)) {
    LLVMRemoveStringAttributeAtIndex(f, LLVMAttributeFunctionIndex, kFeatures.data(),
                                     kFeatures.size());
  }
}

// The IR comes vectorised and blocked, so it needs only tidying.
void optimise(LLVMModuleRef module, LLVMTargetMachineRef machine) {
  constexpr const char* kPasses =
      "always-inline,function(early-cse,simplifycfg,loop-mssa(loop-rotate,licm,indvars),"
      "instsimplify,simplifycfg,loop-unroll<no-partial;no-runtime;no-peeling;full-unroll-max=8>,"
      "early-cse,simplifycfg,adce),globaldce";
  const auto options = own(LLVMCreatePassBuilderOptions(), LLVMDisposePassBuilderOptions);
  check(LLVMRunPasses(module, kPasses, machine, options.get()));
}

bool compile(const char* ir, std::size_t size, const char* architecture, GemmsmithSink object,
             GemmsmithSink log) {
  return guarded(log, [&] {
    const auto machine = make_machine(Architecture(architecture));
    const auto context = own(LLVMContextCreate(), LLVMContextDispose);
    LLVMContextSetDiagnosticHandler(context.get(), on_diagnostic, nullptr);
    const auto module = parse(context.get(), ir, size);
    retarget(module.get(), machine.get());
    optimise(module.get(), machine.get());

    LLVMMemoryBufferRef emitted = nullptr;
    check_message([&](char** message) {
      return LLVMTargetMachineEmitToMemoryBuffer(machine.get(), module.get(), LLVMObjectFile,
                                                 message, &emitted);
    });
    const auto buffer = own(emitted, LLVMDisposeMemoryBuffer);
    object.write(object.context, LLVMGetBufferStart(emitted), LLVMGetBufferSize(emitted));
  });
}

// A kernel in static storage may outlive LLVM's own statics, which are destroyed just after this.
std::atomic<bool> exiting = false;
const struct ExitWatch {
  ~ExitWatch() { exiting = true; }
} kExitWatch;

void unload(void* loaded) {
  if (exiting) return;
  LLVMErrorRef error = LLVMOrcDisposeLLJIT(static_cast<LLVMOrcLLJITRef>(loaded));
  if (error != nullptr) LLVMConsumeError(error);
}

// Each object gets a JIT of its own, so that names cannot collide and its memory goes with it.
void* load(const char* object, std::size_t size, GemmsmithSink log) {
  LLVMOrcLLJITRef jit = nullptr;
  const bool loaded = guarded(log, [&] {
    check(LLVMOrcCreateLLJIT(&jit, nullptr));
    LLVMOrcExecutionSessionSetErrorReporter(
        LLVMOrcLLJITGetExecutionSession(jit),
        [](void* /*context*/, LLVMErrorRef error) { report(take(error).c_str()); }, nullptr);
    check(LLVMOrcLLJITAddObjectFile(
        jit, LLVMOrcLLJITGetMainJITDylib(jit),
        LLVMCreateMemoryBufferWithMemoryRangeCopy(object, size, "kernel.o")));
  });
  if (!loaded && jit != nullptr) unload(jit);
  return loaded ? jit : nullptr;
}

void* find(void* loaded, const char* name, GemmsmithSink log) {
  LLVMOrcExecutorAddress address = 0;
  const bool found = guarded(log, [&] {
    check(LLVMOrcLLJITLookup(static_cast<LLVMOrcLLJITRef>(loaded), &address, name));
  });
  return found ? reinterpret_cast<void*>(address) : nullptr;  // NOLINT(performance-no-int-to-ptr)
}

bool initialise() {
  LLVMInitializeAllTargetInfos();
  LLVMInitializeAllTargets();
  LLVMInitializeAllTargetMCs();
  LLVMInitializeAllAsmPrinters();
  LLVMInstallFatalErrorHandler(on_fatal_error);
  return LLVMInitializeNativeTarget() == 0;
}

}  // namespace

const GemmsmithLlvm* gemmsmith_llvm_1() {
  static const bool ready = initialise();
  static const std::string* const host =
      new std::string(take(LLVMGetDefaultTargetTriple()) + " " + take(LLVMGetHostCPUName()) + " " +
                      take(LLVMGetHostCPUFeatures()));
  static const GemmsmithLlvm functions{
      "LLVM " LLVM_VERSION_STRING, host->c_str(), compile, load, find, unload};
  return ready ? &functions : nullptr;
}
