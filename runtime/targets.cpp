#include "targets.h"

#include "compile/nvrtc.h"
#include "core/fail.h"
#include "cpu/cpu_backend.h"
#include "cpu/jit.h"
#include "cuda/device.h"
#include "cuda/hopper_backend.h"

namespace gemmsmith {
namespace {

bool has_usable_gpu(const ContextOptions& options) {
  try {
    cuda::driver();
  } catch (const Error&) {
    return false;
  }
  // Whoever has a GPU may be about to pass its pointers to the CPU.
  const Component gpu = cuda::device_component();
  if (!gpu.found && options.warn) options.warn("The target is the cpu. " + gpu.detail);
  return gpu.found;
}

}  // namespace

std::unique_ptr<Backend> make_backend(const ContextOptions& options, Builder& builder) {
  const std::string& target = options.target;
  if (target == "sm_90a" || (target.empty() && has_usable_gpu(options))) {
    return cuda::make_hopper_backend(builder);
  }
  if (target.empty() || target == "cpu") return cpu::make_backend(builder);
  reject("target is \"{}\". Use sm_90a or cpu.", target);
}

std::vector<Component> target_components() {
  return {cuda::device_component(), nvrtc_component(), cpu::cpu_component(), cpu::llvm_component()};
}

}  // namespace gemmsmith
