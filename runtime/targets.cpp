#include "targets.h"

#include <algorithm>
#include <charconv>
#include <string>
#include <utility>

#include "compile/amd.h"
#include "compile/nvrtc.h"
#include "cpu/cpu_backend.h"
#include "cpu/jit.h"
#include "cuda/device.h"
#include "cuda/hopper_launcher.h"
#include "emit/hopper/emit.h"
#include "emit/mma/emit.h"
#include "gpu/family_backend.h"
#include "gpu/mma_launcher.h"
#include "hip/device.h"
#include "plan/gpu/cards.h"
#include "util/environment.h"
#include "util/fail.h"
#include "util/text.h"

namespace gemmsmith {
namespace {

using MmaBackend = gpu::FamilyBackend<mma::Family, mma::emit, gpu::MmaLauncher>;

// Leaves to the `mma` family what Hopper's own kernel does not take.
class HopperBackend final
    : public gpu::FamilyBackend<hopper::Family, hopper::emit, cuda::HopperLauncher> {
 public:
  HopperBackend(Builder& builder, const gpu::Target& target)
      : FamilyBackend(builder, target), mma_(builder, target) {}

  std::unique_ptr<Launcher> compile(const Matmul& p, const Options& options) override {
    return hopper::takes(p) ? FamilyBackend::compile(p, options) : mma_.compile(p, options);
  }
  std::vector<Source> sources(const Matmul& p, const Options& options) override {
    return hopper::takes(p) ? FamilyBackend::sources(p, options) : mma_.sources(p, options);
  }
  std::vector<Kernel> plan(const Matmul& p, const Options& options) override {
    return hopper::takes(p) ? FamilyBackend::plan(p, options) : mma_.plan(p, options);
  }
  std::vector<Kernel> candidates(const Matmul& p, const Options& options) override {
    return hopper::takes(p) ? FamilyBackend::candidates(p, options) : mma_.candidates(p, options);
  }
  std::string emit(const Matmul& p, const Options& options) override {
    return hopper::takes(p) ? FamilyBackend::emit(p, options) : mma_.emit(p, options);
  }

 private:
  MmaBackend mma_;
};

using Device = std::shared_ptr<const gpu::Device>;

// Null for the CPU.
Device present_device(const ContextOptions& options) {
  for (const auto find : {cuda::current_device, hip::current_device}) {
    try {
      return find();
    } catch (const gpu::NoDevice&) {
      continue;
    } catch (const Error& error) {
      // Whoever has a GPU may be about to pass its pointers to the CPU.
      if (!options.warn) {
        fail(Status::unavailable, "{} To do without it, set the target to cpu.", error.what());
      }
      options.warn(fmt::format("The target is the cpu. {}", error.what()));
      break;
    }
  }
  return nullptr;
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

bool is_hoppers_own(const gpu::Architecture& x) { return &x == &gpu::architectures().front(); }

// An NVIDIA GPU runs the source of any target that asks no more of it than its own does.
bool runs_on(const gpu::Architecture& target, const gpu::Architecture& own) {
  if (target.is_amd() || is_hoppers_own(target)) return &target == &own;
  return target.shared_bytes <= own.shared_bytes && std::min(target.number, 90) <= own.number;
}

// `device` is null unless it has been found already.
gpu::Target gpu_target(const gpu::Architecture& architecture, Device device) {
  const bool amd = architecture.is_amd();
  gpu::Target target{.architecture = architecture,
                     .compiler = amd ? Compiler(compile_for_amd) : nvrtc_compiler(),
                     .card = gpu::card_of(architecture.name, architecture.sms),
                     .device = nullptr,
                     .why_no_device = "",
                     .compiled_for = architecture.name};
  try {
    if (!device) device = amd ? hip::current_device() : cuda::current_device();
    const gpu::Architecture& own = *device->architecture;
    if (!runs_on(architecture, own)) {
      fail(Status::unavailable, "The GPU is {}, which cannot run {}. Use the target {}.",
           device->name, architecture.name, own.name);
    }
    if (own.number == architecture.number) {
      target.card = gpu::card_of(architecture.name, device->sms, device->name);
    } else {
      target.compiled_for = own.name;
    }
    target.device = std::move(device);
  } catch (const Error& error) {
    target.why_no_device = error.what();
  }
  return target;
}

}  // namespace

std::unique_ptr<Backend> make_backend(const ContextOptions& options, Builder& builder) {
  const std::string name = lower_case(options.target);
  const Device device = name.empty() ? present_device(options) : nullptr;
  const Card* card = gpu::find_card(name);
  const gpu::Architecture* architecture =
      device ? device->architecture : gpu::find_architecture(card != nullptr ? card->target : name);
  if (architecture != nullptr) {
    gpu::Target target = gpu_target(*architecture, device);
    if (card != nullptr) target.card = *card;
    if (const int sms = sms_of(options); sms != 0 && (card == nullptr || sms != card->sms)) {
      target.card = gpu::card_of(architecture->name, sms);
    }
    if (is_hoppers_own(*architecture)) return std::make_unique<HopperBackend>(builder, target);
    return std::make_unique<MmaBackend>(builder, std::move(target));
  }
  if (name.empty() || name == "cpu") {
    if (options.sms == 0) return cpu::make_backend(builder);
    reject("sms is {}, but the target is the cpu. Name a GPU target.", options.sms);
  }
  std::string known;
  for (const gpu::Architecture& x : gpu::architectures()) known += fmt::format("{}, ", x.name);
  reject("target is \"{}\". Use {}cpu, or a card such as h200.", options.target, known);
}

std::vector<Component> target_components() {
  std::vector<Component> components{cuda::device_component(), nvrtc_component(),
                                    hip::device_component(), cpu::cpu_component(),
                                    cpu::llvm_component()};
  for (const gpu::Architecture& x : gpu::architectures()) {
    const std::string name(x.name);
    const Component compiler = x.is_amd() ? amd_compiler_component(name) : components[1];
    const std::string how = x.is_amd() ? compiler.detail : "nvrtc";
    components.push_back({name, compiler.found,
                          fmt::format("{}. {} {}", x.evidence,
                                      compiler.found ? "Compiled by" : "Needs a compiler:", how)});
  }
  return components;
}

}  // namespace gemmsmith
