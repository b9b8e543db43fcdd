#include "targets.h"

#include "compile/nvrtc.h"
#include "core/fail.h"

namespace gemmsmith {

std::unique_ptr<Backend> make_backend(std::string_view target, Builder& /*builder*/) {
  reject("target is \"{}\". Use sm_90a or cpu.", target);
}

std::vector<Component> target_components() { return {nvrtc_component()}; }

}  // namespace gemmsmith
