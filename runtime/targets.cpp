#include "targets.h"

#include "compile/nvrtc.h"
#include "core/fail.h"
#include "cpu/cpu_backend.h"
#include "cpu/jit.h"
#include "cuda/device.h"
#include "cuda/hopper_backend.h"

namespace gemmsmith {

std::unique_ptr<Backend> make_backend(std::string_view target, Builder& builder) {
  if (target == "sm_90a" || (target.empty() && cuda::device_component().found)) {
    return cuda::make_hopper_backend(builder);
  }
  if (target.empty() || target == "cpu") return cpu::make_backend(builder);
  reject("target is \"{}\". Use sm_90a or cpu.", target);
}

std::vector<Component> target_components() {
  return {cuda::device_component(), nvrtc_component(), cpu::cpu_component(), cpu::llvm_component()};
}

}  // namespace gemmsmith
