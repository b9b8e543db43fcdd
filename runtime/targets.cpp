#include "targets.h"

#include "compile/nvrtc.h"
#include "core/fail.h"
#include "cuda/device.h"
#include "cuda/hopper_backend.h"

namespace gemmsmith {

std::unique_ptr<Backend> make_backend(std::string_view target, Builder& builder) {
  if (target == "sm_90a" || (target.empty() && cuda::device_component().found)) {
    return cuda::make_hopper_backend(builder);
  }
  reject("target is \"{}\". Use sm_90a or cpu.", target);
}

std::vector<Component> target_components() { return {cuda::device_component(), nvrtc_component()}; }

}  // namespace gemmsmith
