#include "cuda/device.h"

#include <algorithm>
#include <array>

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

constexpr int kHopper = 90;

// The primary context is never released: the host program may go on using it.
ContextHandle context_of(const Device& device) {
  ContextHandle context = device.context;
  if (context == nullptr)
    check(driver().retain_primary_context(&context, device.ordinal), "start a context");
  return context;
}

}  // namespace

Device current_device() {
  Device device{.context = current_context(), .name = {}};
  if (device.context != nullptr) check(driver().current_device(&device.ordinal), "find the device");
  std::array<char, 256> name{};
  check(driver().device_name(name.data(), name.size(), device.ordinal), "name the device");
  device.name = name.data();
  device.sms = attribute(device.ordinal, kMultiprocessors);
  if (const int found = capability(device.ordinal); found != kHopper) {
    fail(Status::unavailable,
         "The GPU is {} (sm_{}), but the kernels need sm_90a. Use an H100 or H200, or the cpu "
         "target.",
         device.name, found);
  }
  return device;
}

Component device_component() {
  try {
    const Device device = current_device();
    int version = 0;
    check(driver().get_version(&version), "tell its version");
    return {"gpu", true,
            fmt::format("{}, sm_90a, {} multiprocessors, CUDA {}.{} driver", device.name,
                        device.sms, version / 1000, version % 1000 / 10)};
  } catch (const Error& error) {
    return {"gpu", false, error.what()};
  }
}

Module::Module(const Device& device, const std::string& entry, const Binary& binary,
               const LaunchConfig& shape)
    : driver_(driver()), home_(context_of(device)) {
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
    load(entry, shape);
  } catch (const Error&) {
    driver_.unload_library(library_);
    throw;
  }
}

Module::~Module() { driver_.unload_library(library_); }

void Module::load(const std::string& entry, LaunchConfig shape) {
  check(driver_.get_kernel(&kernel_, library_, entry.c_str()), "find the kernel");
  int devices = 0;
  check(driver_.device_count(&devices), "count the devices");
  for (int device = 0; device < devices; ++device) {
    if (capability(device) != kHopper) continue;
    check(driver_.set_kernel_attribute(kMaxDynamicSharedBytes, static_cast<int>(shape.shared_bytes),
                                       kernel_, device),
          "reserve shared memory");
  }
  check(driver_.get_function(&function_, kernel_), "load the kernel");

  const LaunchAttribute cluster{kClusterDimension, {shape.grid[0], 1, 1}};
  shape.attributes = &cluster;
  shape.attribute_count = 1;
  check(driver_.max_active_clusters(&resident_clusters_, function_, &shape), "size the grid");
  resident_clusters_ = std::max(resident_clusters_, 1);
}

void Module::launch(ContextHandle current, const LaunchConfig& config, void* argument) const {
  auto* function = current == home_ ? function_ : reinterpret_cast<FunctionHandle>(kernel_);
  check(driver_.launch(&config, function, &argument, nullptr), "launch the kernel");
}

}  // namespace gemmsmith::cuda
