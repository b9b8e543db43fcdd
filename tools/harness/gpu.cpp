#include "harness/gpu.h"

#include <algorithm>
#include <array>
#include <utility>

#include "harness/driver.h"
#include "util/rocm.h"

namespace gemmsmith::harness {
namespace {

const Driver& cuda_driver() {
  static const Driver entries(
      SharedLibrary({"libcuda.so.1"}, "Install NVIDIA's driver, or use target cpu."), false);
  return entries;
}

const Driver& hip_runtime() {
  static const Driver entries(open_hip_runtime(), true);
  return entries;
}

struct CudaAlone {
  const Library& library = cuda_driver().library;
  Entry<int(Handle*, int)> retain_primary{library, "cuDevicePrimaryCtxRetain"};
  Entry<int(Handle*, unsigned, int)> create_context{library, "cuCtxCreate_v2"};
  Entry<int(Handle)> destroy_context{library, "cuCtxDestroy_v2"};
  Entry<int(Handle)> set_context{library, "cuCtxSetCurrent"};

  Entry<int(Handle*, const void*)> load_module{library, "cuModuleLoadData"};
  Entry<int(Handle)> unload_module{library, "cuModuleUnload"};
  Entry<int(Handle*, Handle, const char*)> get_function{library, "cuModuleGetFunction"};
  Entry<int(Handle, int, int)> set_function_attribute{library, "cuFuncSetAttribute"};
  Entry<int(int*, int, int)> device_attribute{library, "cuDeviceGetAttribute"};
  Entry<int(Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Stream,
            void**, void**)>
      launch{library, "cuLaunchKernel"};
};

// Apart, since drivers before CUDA 12.4 lack them.
struct GreenContexts {
  /// Opaque, with room to spare.
  using Resource = std::array<std::uint64_t, 64>;

  const Library& library = cuda_driver().library;
  Entry<int(int, Resource*, int)> get_resource{library, "cuDeviceGetDevResource"};
  Entry<int(Resource*, unsigned*, const Resource*, Resource*, unsigned, unsigned)> split{
      library, "cuDevSmResourceSplitByCount"};
  Entry<int(Handle*, Resource*, unsigned)> describe{library, "cuDevResourceGenerateDesc"};
  Entry<int(Handle*, Handle, int, unsigned)> create{library, "cuGreenCtxCreate"};
  Entry<int(Handle)> destroy{library, "cuGreenCtxDestroy"};
  Entry<int(Handle*, Handle)> as_context{library, "cuCtxFromGreenCtx"};
};

const CudaAlone& cuda() {
  static const CudaAlone entries;
  return entries;
}

std::shared_ptr<void> own(Handle handle, const Entry<int(Handle)>& destroy) {
  return {handle, [&destroy](Handle old) { destroy.unchecked(old); }};
}

// Calls a function that returns a handle through its first parameter.
template <class Create, class... Arguments>
std::shared_ptr<void> make(const Create& create, const Entry<int(Handle)>& destroy,
                           Arguments... arguments) {
  Handle handle = nullptr;
  create(&handle, arguments...);
  return own(handle, destroy);
}

}  // namespace

Gpu::Gpu(bool amd) : driver_(amd ? hip_runtime() : cuda_driver()) {
  try {
    driver_.init(0);
    driver_.get_device(&device_, 0);
  } catch (const Error& error) {
    throw Error(Status::unavailable, error.what());
  }
  // Never released: modules and buffers may live until the process ends.
  if (!amd) cuda().retain_primary(&primary_, device_);
  bind_thread();
}

std::string Gpu::name() const {
  std::array<char, 256> text{};
  driver_.device_name(text.data(), text.size() - 1, device_);
  return text.data();
}

Buffer Gpu::allocate(std::size_t bytes) {
  return std::static_pointer_cast<std::byte>(
      make(driver_.allocate, driver_.free, std::max<std::size_t>(bytes, 1)));
}

// A copy from pageable memory and a fill both return before the device has the bytes.
void Gpu::upload(void* device, std::span<const std::byte> host) {
  synchronize();
  if (!host.empty()) driver_.upload(device, host.data(), host.size());
  synchronize();
}

void Gpu::download(std::span<std::byte> host, const void* device) {
  synchronize();
  if (!host.empty()) driver_.download(host.data(), device, host.size());
}

void Gpu::copy(void* to, const void* from, std::size_t bytes) {
  synchronize();
  if (bytes > 0) driver_.copy(to, from, bytes);
  synchronize();
}

void Gpu::fill(void* device, std::uint16_t pattern, std::size_t bytes) {
  synchronize();
  if (bytes > 0) driver_.fill(device, pattern, bytes / sizeof pattern);
  synchronize();
}

OwnedStream Gpu::create_stream() {
  return make(driver_.create_stream, driver_.destroy_stream, kStreamNonBlocking);
}

void Gpu::synchronize() { driver_.synchronize(); }

Work Gpu::capture(const Work& work) {
  const OwnedStream stream = create_stream();
  Handle handle = nullptr;
  driver_.begin_capture(stream.get(), kCaptureGlobal);
  try {
    work(stream.get());
  } catch (...) {
    driver_.end_capture.unchecked(stream.get(), &handle);
    if (handle != nullptr) driver_.destroy_graph.unchecked(handle);
    throw;
  }
  driver_.end_capture(stream.get(), &handle);
  const auto graph = own(handle, driver_.destroy_graph);
  const auto executable = make(driver_.instantiate, driver_.destroy_executable, handle, 0ULL);
  return [this, executable](Stream on) { driver_.replay(executable.get(), on); };
}

double Gpu::time(const Work& work, Stream stream) {
  const auto start = make(driver_.create_event, driver_.destroy_event, 0U);
  const auto stop = make(driver_.create_event, driver_.destroy_event, 0U);
  driver_.record_event(start.get(), stream);
  work(stream);
  driver_.record_event(stop.get(), stream);
  driver_.wait_for_event(stop.get());
  float milliseconds = 0;
  driver_.elapsed_ms(&milliseconds, start.get(), stop.get());
  return milliseconds * 1e-3;
}

void Gpu::bind_thread() {
  if (primary_ != nullptr) cuda().set_context(primary_);
}

std::shared_ptr<void> Gpu::enter_new_context() {
  // Creating a context pushes it on the thread's stack, and destroying it pops it.
  return make(cuda().create_context, cuda().destroy_context, 0U, device_);
}

std::shared_ptr<void> Gpu::enter_green_context(unsigned sms) {
  constexpr int kOfMultiprocessors = 1;
  constexpr unsigned kWithDefaultStream = 1;
  static const GreenContexts green;
  GreenContexts::Resource whole{}, part{};
  unsigned parts = 1;
  Handle description = nullptr, context = nullptr;
  green.get_resource(device_, &whole, kOfMultiprocessors);
  green.split(&part, &parts, &whole, nullptr, 0, sms);
  green.describe(&description, &part, 1);
  const auto owner = make(green.create, green.destroy, description, device_, kWithDefaultStream);
  green.as_context(&context, owner.get());
  cuda().set_context(context);
  return {context, [owner, primary = primary_](Handle) { cuda().set_context.unchecked(primary); }};
}

Work Gpu::load_kernel(const std::string& ptx, const std::string& entry, int threads,
                      std::vector<std::uint64_t> parameters) {
  const auto module = make(cuda().load_module, cuda().unload_module, ptx.c_str());
  Handle function = nullptr;
  cuda().get_function(&function, module.get(), entry.c_str());
  // Another kernel's block can join one of these only if all of the shared memory is on offer.
  constexpr int kSharedCarveout = 9, kMultiprocessors = 16;
  cuda().set_function_attribute(function, kSharedCarveout, 100);
  int blocks = 0;
  cuda().device_attribute(&blocks, kMultiprocessors, device_);
  return
      [module, function, blocks, threads, values = std::move(parameters)](Stream stream) mutable {
        std::vector<void*> addresses;
        addresses.reserve(values.size());
        for (std::uint64_t& value : values) addresses.push_back(&value);
        cuda().launch(function, blocks, 1, 1, threads, 1, 1, 0, stream, addresses.data(), nullptr);
      };
}

}  // namespace gemmsmith::harness
