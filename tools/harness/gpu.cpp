#include "harness/gpu.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/fail.h"
#include "core/shared_library.h"

namespace gemmsmith::harness {
namespace {

// Handles and device addresses are all 64 bits wide.
using Handle = void*;

constexpr unsigned kStreamNonBlocking = 1;
constexpr int kCaptureGlobal = 0;

const SharedLibrary& library() {
  static const SharedLibrary cuda({"libcuda.so.1"}, "Install NVIDIA's driver, or use target cpu.");
  return cuda;
}

// A function of the driver, under the name of the version whose parameters are given.
template <class... Parameters>
class Entry {
 public:
  explicit Entry(const char* name, Status failure = Status::runtime_failed)
      : name_(name), failure_(failure) {
    library().bind(function_, name);
  }

  void operator()(Parameters... arguments) const {
    const int result = function_(arguments...);
    if (result == 0) return;
    const char* text = nullptr;
    Entry<int, const char**>("cuGetErrorName").unchecked(result, &text);
    fail(failure_, "{} failed with {} ({}).", name_, text != nullptr ? text : "an error", result);
  }
  void unchecked(Parameters... arguments) const { function_(arguments...); }

 private:
  const char* name_;
  Status failure_;
  int (*function_)(Parameters...) = nullptr;
};

struct Driver {
  Entry<unsigned> init{"cuInit", Status::unavailable};
  Entry<int*, int> get_device{"cuDeviceGet", Status::unavailable};
  Entry<char*, int, int> device_name{"cuDeviceGetName"};

  Entry<Handle*, int> retain_primary{"cuDevicePrimaryCtxRetain"};
  Entry<Handle*, unsigned, int> create_context{"cuCtxCreate_v2"};
  Entry<Handle> destroy_context{"cuCtxDestroy_v2"}, set_context{"cuCtxSetCurrent"};
  Entry<> synchronize{"cuCtxSynchronize"};

  Entry<Handle*, std::size_t> allocate{"cuMemAlloc_v2"};
  Entry<Handle> free{"cuMemFree_v2"};
  Entry<void*, const void*, std::size_t> upload{"cuMemcpyHtoD_v2"}, download{"cuMemcpyDtoH_v2"};
  Entry<void*, const void*, std::size_t> copy{"cuMemcpyDtoD_v2"};
  Entry<void*, std::uint16_t, std::size_t> fill{"cuMemsetD16_v2"};

  Entry<Handle*, unsigned> create_stream{"cuStreamCreate"}, create_event{"cuEventCreate"};
  Entry<Handle> destroy_stream{"cuStreamDestroy_v2"}, destroy_event{"cuEventDestroy_v2"};
  Entry<Handle, Stream> record_event{"cuEventRecord"};
  Entry<Handle> wait_for_event{"cuEventSynchronize"};
  Entry<float*, Handle, Handle> elapsed_ms{"cuEventElapsedTime"};

  Entry<Stream, int> begin_capture{"cuStreamBeginCapture_v2"};
  Entry<Stream, Handle*> end_capture{"cuStreamEndCapture"};
  Entry<Handle*, Handle, unsigned long long> instantiate{"cuGraphInstantiateWithFlags"};
  Entry<Handle, Stream> replay{"cuGraphLaunch"};
  Entry<Handle> destroy_graph{"cuGraphDestroy"}, destroy_executable{"cuGraphExecDestroy"};

  Entry<Handle*, const void*> load_module{"cuModuleLoadData"};
  Entry<Handle> unload_module{"cuModuleUnload"};
  Entry<Handle*, Handle, const char*> get_function{"cuModuleGetFunction"};
  Entry<Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Stream,
        void**, void**>
      launch{"cuLaunchKernel"};
};

const Driver& driver() {
  static const Driver entries;
  return entries;
}

std::shared_ptr<void> own(Handle handle, const Entry<Handle>& destroy) {
  return {handle, [&destroy](Handle old) { destroy.unchecked(old); }};
}

// Calls a function that returns a handle through its first parameter.
template <class Create, class... Arguments>
std::shared_ptr<void> make(const Create& create, const Entry<Handle>& destroy,
                           Arguments... arguments) {
  Handle handle = nullptr;
  create(&handle, arguments...);
  return own(handle, destroy);
}

}  // namespace

Gpu::Gpu() {
  driver().init(0);
  driver().get_device(&device_, 0);
  // Never released: modules and buffers may live until the process ends.
  driver().retain_primary(&primary_, device_);
  bind_thread();
}

std::string Gpu::name() const {
  std::array<char, 256> text{};
  driver().device_name(text.data(), text.size() - 1, device_);
  return text.data();
}

Buffer Gpu::allocate(std::size_t bytes) {
  return std::static_pointer_cast<std::byte>(
      make(driver().allocate, driver().free, std::max<std::size_t>(bytes, 1)));
}

// A copy from pageable memory and a fill both return before the device has the bytes.
void Gpu::upload(void* device, std::span<const std::byte> host) {
  synchronize();
  if (!host.empty()) driver().upload(device, host.data(), host.size());
  synchronize();
}

void Gpu::download(std::span<std::byte> host, const void* device) {
  synchronize();
  if (!host.empty()) driver().download(host.data(), device, host.size());
}

void Gpu::copy(void* to, const void* from, std::size_t bytes) {
  synchronize();
  if (bytes > 0) driver().copy(to, from, bytes);
  synchronize();
}

void Gpu::fill(void* device, std::uint16_t pattern, std::size_t bytes) {
  synchronize();
  if (bytes > 0) driver().fill(device, pattern, bytes / sizeof pattern);
  synchronize();
}

OwnedStream Gpu::create_stream() {
  return make(driver().create_stream, driver().destroy_stream, kStreamNonBlocking);
}

void Gpu::synchronize() { driver().synchronize(); }

Work Gpu::capture(const Work& work) {
  const OwnedStream stream = create_stream();
  Handle handle = nullptr;
  driver().begin_capture(stream.get(), kCaptureGlobal);
  try {
    work(stream.get());
  } catch (...) {
    driver().end_capture.unchecked(stream.get(), &handle);
    if (handle != nullptr) driver().destroy_graph.unchecked(handle);
    throw;
  }
  driver().end_capture(stream.get(), &handle);
  const auto graph = own(handle, driver().destroy_graph);
  const auto executable = make(driver().instantiate, driver().destroy_executable, handle, 0ULL);
  return [executable](Stream on) { driver().replay(executable.get(), on); };
}

double Gpu::time(const Work& work, Stream stream) {
  const auto start = make(driver().create_event, driver().destroy_event, 0U);
  const auto stop = make(driver().create_event, driver().destroy_event, 0U);
  driver().record_event(start.get(), stream);
  work(stream);
  driver().record_event(stop.get(), stream);
  driver().wait_for_event(stop.get());
  float milliseconds = 0;
  driver().elapsed_ms(&milliseconds, start.get(), stop.get());
  return milliseconds * 1e-3;
}

void Gpu::bind_thread() { driver().set_context(primary_); }

std::shared_ptr<void> Gpu::enter_new_context() {
  // Creating a context pushes it on the thread's stack, and destroying it pops it.
  return make(driver().create_context, driver().destroy_context, 0U, device_);
}

Work Gpu::load_kernel(const std::string& ptx, const std::string& entry, int threads,
                      std::vector<std::uint64_t> parameters) {
  const auto module = make(driver().load_module, driver().unload_module, ptx.c_str());
  Handle function = nullptr;
  driver().get_function(&function, module.get(), entry.c_str());
  return [module, function, threads, values = std::move(parameters)](Stream stream) mutable {
    std::vector<void*> addresses;
    addresses.reserve(values.size());
    for (std::uint64_t& value : values) addresses.push_back(&value);
    driver().launch(function, 1, 1, 1, threads, 1, 1, 0, stream, addresses.data(), nullptr);
  };
}

}  // namespace gemmsmith::harness
