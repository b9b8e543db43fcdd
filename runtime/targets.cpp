#include "targets.h"

#include <charconv>
#include <string>

#include "compile/nvrtc.h"
#include "core/environment.h"
#include "core/fail.h"
#include "cpu/cpu_backend.h"
#include "cpu/jit.h"
#include "cuda/device.h"
#include "cuda/hopper_launcher.h"
#include "emit/hopper/emit.h"
#include "gpu/family_backend.h"

namespace gemmsmith {
namespace {

using HopperBackend = gpu::FamilyBackend<hopper::Family, hopper::emit, cuda::HopperLauncher>;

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

// 0 for the GPU's own.
int sms_of(const ContextOptions& options) {
  constexpr int kMost = 1024;
  const std::string text =
      options.sms != 0 ? std::to_string(options.sms) : environment("GEMMSMITH_SMS");
  int sms = 0;
  const char* end = text.data() + text.size();
  if (!text.empty() &&
      (std::from_chars(text.data(), end, sms).ptr != end || sms < 1 || sms > kMost)) {
    reject("{} is {:.20}. Give the chip's multiprocessors, from 1 to {}.",
           options.sms != 0 ? "sms" : "GEMMSMITH_SMS", text, kMost);
  }
  return sms;
}

gpu::Target gpu_target(const gpu::Architecture& architecture, int sms) {
  gpu::Target target{architecture, compile_with_nvrtc, architecture.sms, nullptr, ""};
  try {
    target.device = cuda::current_device();
    target.sms = target.device->sms;
  } catch (const Error& error) {
    target.why_no_device = error.what();
  }
  if (sms != 0) target.sms = sms;
  return target;
}

}  // namespace

std::unique_ptr<Backend> make_backend(const ContextOptions& options, Builder& builder) {
  const std::string& target = options.target;
  if (target == "sm_90a" || (target.empty() && has_usable_gpu(options))) {
    return std::make_unique<HopperBackend>(
        builder, gpu_target(gpu::architectures().front(), sms_of(options)));
  }
  if (target.empty() || target == "cpu") {
    if (options.sms == 0) return cpu::make_backend(builder);
    reject("sms is {}, but the target is the cpu. Name a GPU target.", options.sms);
  }
  reject("target is \"{}\". Use sm_90a or cpu.", target);
}

std::vector<Component> target_components() {
  return {cuda::device_component(), nvrtc_component(), cpu::cpu_component(), cpu::llvm_component()};
}

}  // namespace gemmsmith
