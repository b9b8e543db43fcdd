#include "cuda/device.h"

#include <algorithm>
#include <array>
#include <string>

#include "core/fail.h"

namespace gemmsmith::cuda {
namespace {

int attribute(int device, DeviceAttribute which) {
  int value = 0;
  check(driver().device_attribute(&value, which, device), "query the device");
  return value;
}

int capability(int device) {
  return 10 * attribute(device, kCapabilityMajor) + attribute(device, kCapabilityMinor);
}

// A CUBIN also runs on later chips with the same major number.
const gpu::Architecture* architecture_for(int capability) {
  const gpu::Architecture* best = nullptr;
  for (const gpu::Architecture& x : gpu::architectures()) {
    const bool runs = !x.is_amd() && x.number / 10 == capability / 10 && x.number <= capability;
    if (runs && (best == nullptr || x.number > best->number)) best = &x;
  }
  return best;
}

// Other contexts than its home get their own copies when they first launch it.
class Module final : public gpu::Module {
 public:
  Module(ContextHandle home, int capability, bool launches_early, const gpu::Program& program,
         const Binary& binary)
      : driver_(driver()), home_(home), shape_(program.shape), launches_early_(launches_early) {
    const ScopedContext scope(home_);
    if (const Result result = driver_.load_library(&library_, binary.bytes.data(), nullptr, nullptr,
                                                   0, nullptr, nullptr, 0);
        result != 0) {
      throw_failure(result,
                    fmt::format("load a kernel built by {}, which may be newer than the driver",
                                binary.compiler)
                        .c_str());
    }
    try {
      load(program.source.name, capability);
    } catch (const Error&) {
      driver_.unload_library(library_);
      throw;
    }
  }
  ~Module() override { driver_.unload_library(library_); }

  [[nodiscard]] ContextHandle home() const { return home_; }
  [[nodiscard]] int resident_clusters() const override { return resident_clusters_; }

  void launch(std::int64_t clusters, void* argument, Stream stream, bool dependent) const override {
    static constexpr LaunchAttribute kDependent{kProgrammaticStreamSerialization, {1}};
    const LaunchConfig config =
        configure(clusters, stream, dependent && launches_early_ ? &kDependent : nullptr);
    const ContextGuard guard(home_);
    auto* function =
        guard.context() == home_ ? function_ : reinterpret_cast<FunctionHandle>(kernel_);
    check(driver_.launch(&config, function, &argument, nullptr), "launch the kernel");
  }

  void read(void* host, const void* device, std::size_t bytes, Stream stream) const override {
    const ContextGuard guard(home_);
    check(driver_.copy_to_host(host, device, bytes, stream), "read device memory");
    check(driver_.synchronize(stream), "wait for the stream");
  }

 private:
  [[nodiscard]] LaunchConfig configure(std::int64_t clusters, Stream stream,
                                       const LaunchAttribute* attribute) const {
    return {.grid = {static_cast<unsigned>(clusters * shape_.cluster), 1, 1},
            .block = {static_cast<unsigned>(shape_.threads), 1, 1},
            .shared_bytes = static_cast<unsigned>(shape_.shared_bytes),
            .stream = stream,
            .attributes = attribute,
            .attribute_count = attribute != nullptr ? 1U : 0U};
  }

  void load(const std::string& entry, int home_capability) {
    check(driver_.get_kernel(&kernel_, library_, entry.c_str()), "find the kernel");
    int devices = 0;
    check(driver_.device_count(&devices), "count the devices");
    for (int device = 0; device < devices; ++device) {
      if (capability(device) != home_capability) continue;
      check(driver_.set_kernel_attribute(kMaxDynamicSharedBytes, shape_.shared_bytes, kernel_,
                                         device),
            "reserve shared memory");
    }
    check(driver_.get_function(&function_, kernel_), "load the kernel");
    resident_clusters_ = std::max(count_resident(), 1);
  }

  [[nodiscard]] int count_resident() const {
    int count = 0;
    if (shape_.cluster == 1) {
      int device = 0;
      check(driver_.current_device(&device), "find the device");
      check(driver_.max_active_blocks(&count, function_, shape_.threads, shape_.shared_bytes),
            "size the grid");
      return count * attribute(device, kMultiprocessors);
    }
    const LaunchAttribute cluster{kClusterDimension, {static_cast<unsigned>(shape_.cluster), 1, 1}};
    const LaunchConfig config = configure(1, nullptr, &cluster);
    check(driver_.max_active_clusters(&count, function_, &config), "size the grid");
    return count;
  }

  const Driver& driver_;
  ContextHandle home_;
  gpu::Shape shape_;
  bool launches_early_;
  LibraryHandle library_ = nullptr;
  KernelHandle kernel_ = nullptr;
  FunctionHandle function_ = nullptr;
  int resident_clusters_ = 0;
};

class Device final : public gpu::Device {
 public:
  Device() : context_(current_context()) {
    if (context_ != nullptr) check(driver().current_device(&ordinal_), "find the device");
    std::array<char, 256> text{};
    check(driver().device_name(text.data(), text.size(), ordinal_), "name the device");
    name = text.data();
    sms = attribute(ordinal_, kMultiprocessors);
    architecture = architecture_for(capability(ordinal_));
    if (architecture == nullptr) {
      fail(Status::unavailable, "The GPU is {} (sm_{}), which no target suits. Use the cpu target.",
           name, capability(ordinal_));
    }
  }

  [[nodiscard]] std::shared_ptr<const gpu::Module> load(const gpu::Architecture& target,
                                                        const gpu::Program& program,
                                                        const Binary& binary) const override {
    // The primary context is never released: the host program may go on using it.
    ContextHandle home = context_;
    if (home == nullptr) check(driver().retain_primary_context(&home, ordinal_), "start a context");
    return std::make_shared<const Module>(home, capability(ordinal_), target.launches_early(),
                                          program, binary);
  }

 private:
  /// Null for the device's primary context, which is not started until a kernel is loaded.
  ContextHandle context_;
  int ordinal_ = 0;
};

}  // namespace

bool has_device() {
  try {
    driver();
    return true;
  } catch (const Error&) {
    return false;
  }
}

std::shared_ptr<const gpu::Device> current_device() { return std::make_shared<const Device>(); }

Component device_component() {
  try {
    const Device device;
    int version = 0;
    check(driver().get_version(&version), "tell its version");
    return {
        "gpu", true,
        fmt::format("{}, {}, {} multiprocessors, CUDA {}.{} driver", device.name,
                    device.architecture->name, device.sms, version / 1000, version % 1000 / 10)};
  } catch (const Error& error) {
    return {"gpu", false, error.what()};
  }
}

ContextHandle home_of(const gpu::Module& module) {
  return static_cast<const Module&>(module).home();
}

}  // namespace gemmsmith::cuda
