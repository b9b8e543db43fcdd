// Stands in for the HIP runtime. Device memory is the host's, and a stream does its work at once.
// Launches are held to the hardware's limits.
#include <dlfcn.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "emulator/grid.h"
#include "gemmsmith/error.h"
#include "hip/api.h"

namespace gemmsmith::emulator {
namespace {

constexpr int kInvalidValue = 1, kOutOfMemory = 2, kInvalidDevice = 101, kInvalidImage = 200,
              kNotFound = 500, kLaunchFailure = 719;
// Few, so that persistent blocks loop, and no multiple of the XCDs.
constexpr int kComputeUnits = 22, kDevices = 2;

thread_local int current_device = 0;

unsigned lds_bytes() { return (chip() == "gfx950" ? 160 : 64) << 10; }

// It is its own one function.
struct Module {
  void* library = nullptr;
  int file = -1, device = current_device;
};

struct Recorded {
  Launch launch;
  std::vector<char> argument;
};
using Graph = std::vector<Recorded>;

struct Queue {
  std::optional<Graph> capture;
};
using Event = std::chrono::steady_clock::time_point;

int submit(Recorded work, void* stream) {
  if (auto* queue = static_cast<Queue*>(stream); queue != nullptr && queue->capture) {
    queue->capture->push_back(std::move(work));
    return 0;
  }
  try {
    work.launch.argument = work.argument.data();
    run(work.launch);
    return 0;
  } catch (const Error& error) {
    fmt::print(stderr, "emulator: {}\n", error.what());
    return kLaunchFailure;
  }
}

template <class T>
int create(void** handle, T value = {}) {
  *handle = new T(std::move(value));
  return 0;
}

template <class T>
int destroy(void* handle) {
  delete static_cast<T*>(handle);
  return 0;
}

int copy(void* to, const void* from, std::size_t bytes) {
  std::memcpy(to, from, bytes);
  return 0;
}

template <class T>
int answer(T* place, T value) {
  *place = value;
  return 0;
}

}  // namespace

#pragma GCC visibility push(default)
// NOLINTBEGIN(readability-identifier-naming): the names are AMD's.
extern "C" {

const char* hipGetErrorString(int /*result*/) { return "an error in the emulator"; }
int hipDrvGetErrorName(int result, const char** name) {
  return answer(name, hipGetErrorString(result));
}
int hipInit(unsigned /*flags*/) { return 0; }
int hipRuntimeGetVersion(int* version) { return answer(version, 0); }
int hipDeviceGet(int* device, int ordinal) { return answer(device, ordinal); }
int hipGetDevice(int* device) { return answer(device, current_device); }
int hipSetDevice(int device) {
  return device < kDevices ? answer(&current_device, device) : kInvalidDevice;
}
int hipDeviceSynchronize() { return 0; }

int hipDeviceGetName(char* name, int size, int /*device*/) {
  *fmt::format_to_n(name, size - 1, "an emulated {}", chip()).out = '\0';
  return 0;
}

int hipGetDevicePropertiesR0600(hip::DeviceProperties* properties, int device) {
  *properties = {};
  properties->multiprocessor_count = kComputeUnits;
  fmt::format_to(properties->architecture.data(), "{}:sramecc+:xnack-", chip());
  return hipDeviceGetName(properties->name.data(), properties->name.size(), device);
}

int hipMalloc(void** memory, std::size_t bytes) {
  return posix_memalign(memory, 256, bytes) == 0 ? 0 : kOutOfMemory;
}
int hipFree(void* memory) {
  std::free(memory);
  return 0;
}
int hipMemcpyHtoD(void* to, const void* from, std::size_t bytes) { return copy(to, from, bytes); }
int hipMemcpyDtoH(void* to, const void* from, std::size_t bytes) { return copy(to, from, bytes); }
int hipMemcpyDtoD(void* to, const void* from, std::size_t bytes) { return copy(to, from, bytes); }
int hipMemcpyDtoHAsync(void* to, void* from, std::size_t bytes, void* /*stream*/) {
  return copy(to, from, bytes);
}
int hipMemsetD16(void* to, std::uint16_t pattern, std::size_t count) {
  std::fill_n(static_cast<std::uint16_t*>(to), count, pattern);
  return 0;
}

int hipStreamCreateWithFlags(void** stream, unsigned /*flags*/) { return create<Queue>(stream); }
int hipStreamDestroy(void* stream) { return destroy<Queue>(stream); }
int hipStreamSynchronize(void* /*stream*/) { return 0; }

int hipEventCreateWithFlags(void** event, unsigned /*flags*/) { return create<Event>(event); }
int hipEventDestroy(void* event) { return destroy<Event>(event); }
int hipEventRecord(void* event, void* /*stream*/) {
  return answer(static_cast<Event*>(event), Event::clock::now());
}
int hipEventSynchronize(void* /*event*/) { return 0; }
int hipEventElapsedTime(float* ms, void* start, void* stop) {
  const auto elapsed = *static_cast<Event*>(stop) - *static_cast<Event*>(start);
  return answer(ms, std::chrono::duration<float, std::milli>(elapsed).count());
}

int hipStreamBeginCapture(void* stream, int /*mode*/) {
  static_cast<Queue*>(stream)->capture.emplace();
  return 0;
}
int hipStreamEndCapture(void* stream, void** graph) {
  const auto capture = std::exchange(static_cast<Queue*>(stream)->capture, std::nullopt);
  return capture ? create(graph, *capture) : kInvalidValue;
}
int hipGraphInstantiateWithFlags(void** executable, void* graph, unsigned long long /*flags*/) {
  return create(executable, *static_cast<Graph*>(graph));
}
int hipGraphLaunch(void* executable, void* stream) {
  for (const Recorded& work : *static_cast<Graph*>(executable)) {
    if (const int result = submit(work, stream); result != 0) return result;
  }
  return 0;
}
int hipGraphDestroy(void* graph) { return destroy<Graph>(graph); }
int hipGraphExecDestroy(void* executable) { return destroy<Graph>(executable); }

// The file stays open, as the loader knows a library by its path.
int hipModuleLoadData(void** handle, const void* code) {
  constexpr std::size_t kDigits = 16;
  const auto* bytes = static_cast<const char*>(code);
  const long size = std::strtol(std::string(bytes, kDigits).c_str(), nullptr, 10);
  Module module{.file = memfd_create("kernel", MFD_CLOEXEC)};
  if (write(module.file, bytes + kDigits, size) != size) return kInvalidImage;
  module.library = dlopen(fmt::format("/proc/{}/fd/{}", getpid(), module.file).c_str(), RTLD_NOW);
  if (module.library != nullptr) return create(handle, module);
  fmt::print(stderr, "emulator: {}\n", dlerror());
  return kInvalidImage;
}

int hipModuleUnload(void* module) {
  dlclose(static_cast<Module*>(module)->library);
  close(static_cast<Module*>(module)->file);
  return destroy<Module>(module);
}

int hipModuleGetFunction(void** function, void* module, const char* name) {
  return dlsym(static_cast<Module*>(module)->library, name) != nullptr ? answer(function, module)
                                                                       : kNotFound;
}

int hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, void* /*function*/, int threads,
                                                       std::size_t shared_bytes) {
  return answer(
      blocks, std::min<int>(2048 / threads, lds_bytes() / std::max<std::size_t>(shared_bytes, 1)));
}

int hipModuleLaunchKernel(void* function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                          unsigned block_x, unsigned block_y, unsigned block_z,
                          unsigned shared_bytes, void* stream, void** arguments, void** extra) {
  const Module& module = *static_cast<Module*>(function);
  const std::uint64_t threads = std::uint64_t{grid_x} * block_x;
  if (threads == 0 || threads >> 32 != 0 || block_x > 1024 || shared_bytes > lds_bytes() ||
      grid_y * grid_z * block_y * block_z != 1 || extra != nullptr ||
      module.device != current_device) {
    return kInvalidValue;
  }
  const auto entry =
      reinterpret_cast<decltype(Launch::entry)>(dlsym(module.library, "emulated_entry"));
  const auto size =
      *static_cast<const unsigned long*>(dlsym(module.library, "emulated_argument_bytes"));
  const auto* argument = static_cast<const char*>(arguments[0]);
  return submit({{entry, nullptr, grid_x, block_x, shared_bytes}, {argument, argument + size}},
                stream);
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
#pragma GCC visibility pop

}  // namespace gemmsmith::emulator
