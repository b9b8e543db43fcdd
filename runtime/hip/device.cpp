#include "hip/device.h"

#include <algorithm>
#include <string_view>

#include "hip/api.h"
#include "util/fail.h"

namespace gemmsmith::hip {
namespace {

int current_ordinal() {
  int ordinal = 0;
  if (const Result result = api().hipGetDevice(&ordinal); result != 0) {
    // Many machines have ROCm installed and no GPU of AMD's, and then the errors vary.
    throw gpu::NoDevice(
        fmt::format("HIP did not start: {} ({}). Check rocminfo and HIP_VISIBLE_DEVICES.",
                    api().hipGetErrorString(result), result));
  }
  return ordinal;
}

// Makes a device current on this thread, for a scope.
class ScopedDevice {
 public:
  explicit ScopedDevice(int ordinal) : previous_(current_ordinal()) {
    check(api().hipSetDevice(ordinal), "choose the device");
  }
  ScopedDevice(const ScopedDevice&) = delete;
  ScopedDevice& operator=(const ScopedDevice&) = delete;
  ~ScopedDevice() { api().hipSetDevice(previous_); }

 private:
  int previous_;
};

// Unlike CUDA's, a module of HIP belongs to one device.
class Module final : public gpu::Module {
 public:
  Module(int ordinal, int sms, const gpu::Program& program, const Binary& binary)
      : api_(api()), ordinal_(ordinal), shape_(program.shape), code_(binary.bytes) {
    const ScopedDevice scope(ordinal);
    ModuleHandle module = nullptr;
    check(api_.hipModuleLoadData(&module, code_.data()),
          fmt::format("load a kernel built by {}", binary.compiler).c_str());
    module_.reset(module, api_.hipModuleUnload);
    check(api_.hipModuleGetFunction(&function_, module, program.source.name.c_str()),
          "find the kernel");
    check(api_.hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(
              &resident_, function_, shape_.threads, shape_.shared_bytes),
          "size the grid");
    resident_ = std::max(resident_, 1) * sms;
  }

  [[nodiscard]] int resident_clusters() const override { return resident_; }

  void launch(std::int64_t blocks, void* argument, Stream stream,
              bool /*dependent*/) const override {
    if (const int current = current_ordinal(); current != ordinal_) {
      reject(
          "The current device is {}, but the kernels were loaded on device {}. Make that one "
          "current, or make a Context for each device.",
          current, ordinal_);
    }
    check(api_.hipModuleLaunchKernel(function_, static_cast<unsigned>(blocks), 1, 1, shape_.threads,
                                     1, 1, shape_.shared_bytes, stream, &argument, nullptr),
          "launch the kernel");
  }

  void read(void* host, const void* device, std::size_t bytes, Stream stream) const override {
    check(api_.hipMemcpyDtoHAsync(host, const_cast<void*>(device), bytes, stream),
          "read device memory");
    check(api_.hipStreamSynchronize(stream), "wait for the stream");
  }

 private:
  const Api& api_;
  int ordinal_;
  gpu::Shape shape_;
  /// The runtime may read it at any time while the module is loaded.
  std::string code_;
  std::shared_ptr<HipModule> module_;
  FunctionHandle function_ = nullptr;
  int resident_ = 0;
};

class Device final : public gpu::Device {
 public:
  Device() {
    ordinal = current_ordinal();
    DeviceProperties properties{};
    check(api().hipGetDevicePropertiesR0600(&properties, ordinal), "query the device");
    name = properties.name.data();
    sms = properties.multiprocessor_count;
    const std::string_view features = properties.architecture.data();
    const std::string_view chip = features.substr(0, features.find(':'));
    architecture = gpu::find_architecture(chip);
    if (architecture == nullptr) {
      fail(Status::unavailable, "The GPU is {} ({}), which no target suits.", name, chip);
    }
  }

  [[nodiscard]] std::unique_ptr<const gpu::Module> load(const gpu::Architecture& /*target*/,
                                                        const gpu::Program& program,
                                                        const Binary& binary) const override {
    return std::make_unique<const Module>(ordinal, sms, program, binary);
  }
};

}  // namespace

std::shared_ptr<const gpu::Device> current_device() { return std::make_shared<const Device>(); }

Component device_component() {
  try {
    const Device device;
    int version = 0;
    check(api().hipRuntimeGetVersion(&version), "tell its version");
    return {
        "amd gpu", true,
        fmt::format("{}, {}, {} compute units, HIP {}.{}", device.name, device.architecture->name,
                    device.sms, version / 10'000'000, version / 100'000 % 100)};
  } catch (const Error& error) {
    return {"amd gpu", false, error.what()};
  }
}

}  // namespace gemmsmith::hip
