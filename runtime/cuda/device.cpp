#include "cuda/device.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <string>

#include "util/cuda.h"
#include "util/fail.h"
#include "util/process.h"

namespace gemmsmith::cuda {
namespace {

int attribute(int device, DeviceAttribute which) {
  int value = 0;
  check(driver().device_attribute.status(&value, which, device), "query the device");
  return value;
}

int capability(int device) {
  return 10 * attribute(device, kCapabilityMajor) + attribute(device, kCapabilityMinor);
}

int current_ordinal() {
  int device = 0;
  check(driver().current_device.status(&device), "find the device");
  return device;
}

// Launches name the kernel, and not its function in one context, so that any stream will do.
class Module final : public gpu::Module {
 public:
  /// A context of `home`'s device is current.
  Module(Home home, bool launches_early, const gpu::Program& program, const Binary& binary)
      : driver_(driver()), home_(home), shape_(program.shape), launches_early_(launches_early) {
    LibraryHandle library = nullptr;
    check(driver_.load_library.status(&library, binary.bytes.data(), nullptr, nullptr, 0, nullptr,
                                      nullptr, 0),
          fmt::format("load a kernel built by {}, which may be newer than the driver",
                      binary.compiler)
              .c_str());
    try {
      load(library, program.source.name);
    } catch (const Error&) {
      driver_.unload_library.status(library);
      throw;
    }
  }

  [[nodiscard]] const Home& home() const { return home_; }
  [[nodiscard]] int resident_clusters() const override { return resident_clusters_; }

  void launch(std::int64_t clusters, void* argument, Stream stream, bool dependent) const override {
    ScopedLaunch(*this, stream).start(clusters, argument, dependent);
  }

  /// The thread has a context.
  void start(std::int64_t clusters, void* argument, Stream stream, bool dependent) const {
    static constexpr LaunchAttribute kDependent{kProgrammaticStreamSerialization, {1}};
    const LaunchConfig config =
        configure(clusters, stream, dependent && launches_early_ ? &kDependent : nullptr);
    check(driver_.launch.status(&config, kernel_, &argument, nullptr), "launch the kernel");
  }

  void read(void* host, const void* device, std::size_t bytes, Stream stream) const override {
    const ScopedContext scope = home_.enter(stream);
    check(driver_.copy_to_host.status(host, device, bytes, stream), "read device memory");
    check(driver_.synchronize.status(stream), "wait for the stream");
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

  void load(LibraryHandle library, const std::string& entry) {
    check(driver_.get_kernel.status(&kernel_, library, entry.c_str()), "find the kernel");
    int devices = 0;
    check(driver_.device_count.status(&devices), "count the devices");
    for (int device = 0; device < devices; ++device) {
      if (capability(device) != capability(home_.device)) continue;
      check(driver_.set_kernel_attribute.status(kMaxDynamicSharedBytes, shape_.shared_bytes,
                                                kernel_, device),
            "reserve shared memory");
    }
    // This also spares the first launch in this context the loading.
    FunctionHandle function = nullptr;
    check(driver_.get_function.status(&function, kernel_), "load the kernel");
    resident_clusters_ = std::max(count_resident(function), 1);
  }

  [[nodiscard]] int count_resident(FunctionHandle function) const {
    int count = 0;
    if (shape_.cluster == 1) {
      check(driver_.max_active_blocks.status(&count, function, shape_.threads, shape_.shared_bytes),
            "size the grid");
      return count * attribute(home_.device, kMultiprocessors);
    }
    const LaunchAttribute cluster{kClusterDimension, {static_cast<unsigned>(shape_.cluster), 1, 1}};
    const LaunchConfig config = configure(1, nullptr, &cluster);
    check(driver_.max_active_clusters.status(&count, function, &config), "size the grid");
    return count;
  }

  const Driver& driver_;
  Home home_;
  gpu::Shape shape_;
  bool launches_early_;
  KernelHandle kernel_ = nullptr;
  int resident_clusters_ = 0;
};

struct Identity {
  /// What starting CUDA gave. Unless it is 0, the rest is empty.
  Result started = 0;
  int ordinal = 0, capability = 0, sms = 0;
  std::array<char, 256> name{};
};

Identity start_and_identify() {
  Identity x{.started = driver().init.status(0)};
  if (x.started != 0) return x;
  if (current_context() != nullptr) x.ordinal = current_ordinal();
  x.capability = capability(x.ordinal);
  x.sms = attribute(x.ordinal, kMultiprocessors);
  check(driver().device_name.status(x.name.data(), x.name.size() - 1, x.ordinal),
        "name the device");
  return x;
}

bool has_started() {
  int devices = 0;
  return driver().device_count.status(&devices) != kNotInitialized;
}

// Once CUDA has started, no fork of the process can use it. But only CUDA knows which GPU comes
// first and how much of it we get, so until the host starts it, a child does.
Identity identify() {
  if (has_started()) return start_and_identify();
  const auto answer = ask_child([] {
    const Identity x = start_and_identify();
    return std::string(reinterpret_cast<const char*>(&x), sizeof x);
  });
  Identity x{.started = kNotInitialized};
  if (answer) std::memcpy(&x, answer->data(), sizeof x);
  // The child fails so if another thread was starting CUDA just then.
  return x.started == kNotInitialized ? start_and_identify() : x;
}

class Device final : public gpu::Device {
 public:
  Device() {
    const Identity identity = identify();
    check_start(identity.started);
    name = identity.name.data();
    sms = identity.sms;
    ordinal = identity.ordinal;
    if (has_started()) context = current_whole_context();
    architecture = gpu::architecture_for(identity.capability);
    if (architecture == nullptr) {
      fail(Status::unavailable, "The GPU is {} (sm_{}), which no target suits.", name,
           identity.capability);
    }
  }

  [[nodiscard]] std::unique_ptr<const gpu::Module> load(const gpu::Architecture& target,
                                                        const gpu::Program& program,
                                                        const Binary& binary) const override {
    check_start(driver().init.status(0));
    const BesideCaptures relaxed;
    // The context that was adopted may have been destroyed since.
    const bool is_there = current_whole_context() != nullptr && current_ordinal() == ordinal;
    const ScopedContext scope(is_there ? nullptr : primary_context(ordinal));
    return std::make_unique<const Module>(Home{ordinal, static_cast<ContextHandle>(context)},
                                          target.launches_early(), program, binary);
  }
};

}  // namespace

std::shared_ptr<const gpu::Device> current_device() { return std::make_shared<const Device>(); }

Component device_component() {
  try {
    const Device device;
    const auto [major, minor] = cuda_driver_version().value_or(CudaVersion());
    return {"gpu", true,
            fmt::format("{}, {}, {} multiprocessors, CUDA {}.{} driver", device.name,
                        device.architecture->name, device.sms, major, minor)};
  } catch (const Error& error) {
    return {"gpu", false, error.what()};
  }
}

ScopedLaunch::ScopedLaunch(const gpu::Module& module, Stream stream)
    : module_(module),
      stream_(stream),
      scope_(static_cast<const Module&>(module).home().enter(stream)) {}

void ScopedLaunch::start(std::int64_t clusters, void* argument, bool dependent) const {
  static_cast<const Module&>(module_).start(clusters, argument, stream_, dependent);
}

}  // namespace gemmsmith::cuda
