#include "harness/gpu.h"

#include <algorithm>
#include <array>
#include <utility>

#include "util/rocm.h"

namespace gemmsmith::harness {
namespace {

using cuda::Driver;
using cuda::Handle;

const Driver& cuda_driver() {
  static const Driver entries(
      SharedLibrary({"libcuda.so.1"}, "Install NVIDIA's driver, or use target cpu."));
  return entries;
}

const Driver& hip_runtime() {
  static const Driver entries(open_hip_runtime(), true);
  return entries;
}

// Calls a function that returns a handle through its first parameter.
template <class Create, class... Arguments>
std::shared_ptr<void> make(const Create& create, const CFunction<Handle>& destroy,
                           Arguments... arguments) {
  Handle handle = nullptr;
  create(&handle, arguments...);
  return destroy.own(handle);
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
  if (!amd) driver_.retain_primary_context(&primary_, device_);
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
  return make(driver_.create_stream, driver_.destroy_stream, cuda::kStreamNonBlocking);
}

void Gpu::synchronize() { driver_.synchronize_device(); }

Work Gpu::capture(const Work& work) {
  const OwnedStream stream = create_stream();
  Handle handle = nullptr;
  driver_.begin_capture(stream.get(), cuda::kCaptureGlobal);
  try {
    work(stream.get());
  } catch (...) {
    driver_.end_capture.status(stream.get(), &handle);
    if (handle != nullptr) driver_.destroy_graph.status(handle);
    throw;
  }
  driver_.end_capture(stream.get(), &handle);
  const auto graph = driver_.destroy_graph.own(handle);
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
  if (primary_ != nullptr) driver_.set_context(primary_);
}

std::shared_ptr<void> Gpu::enter_new_context() {
  // Creating a context pushes it on the thread's stack, and destroying it pops it.
  return make(driver_.create_context, driver_.destroy_context, 0U, device_);
}

std::shared_ptr<void> Gpu::enter_green_context(unsigned sms) {
  constexpr int kOfMultiprocessors = 1;
  constexpr unsigned kWithDefaultStream = 1;
  cuda::Resource whole{}, part{};
  unsigned parts = 1;
  Handle description = nullptr, context = nullptr;
  driver_.get_resource(device_, &whole, kOfMultiprocessors);
  driver_.split_resource(&part, &parts, &whole, nullptr, 0, sms);
  driver_.describe_resource(&description, &part, 1);
  const auto owner =
      make(driver_.create_green, driver_.destroy_green, description, device_, kWithDefaultStream);
  driver_.green_as_context(&context, owner.get());
  driver_.set_context(context);
  return {context, [this, owner](Handle) { driver_.set_context.status(primary_); }};
}

Work Gpu::load_kernel(const std::string& ptx, const std::string& entry, int threads,
                      std::vector<std::uint64_t> parameters) {
  const auto module = make(driver_.load_module, driver_.unload_module, ptx.c_str());
  Handle function = nullptr;
  driver_.module_function(&function, module.get(), entry.c_str());
  // Another kernel's block can join one of these only if all of the shared memory is on offer.
  driver_.set_function_attribute(function, cuda::kSharedCarveout, 100);
  int blocks = 0;
  driver_.device_attribute(&blocks, cuda::kMultiprocessors, device_);
  return [this, module, function, blocks, threads,
          values = std::move(parameters)](Stream stream) mutable {
    std::vector<void*> addresses;
    addresses.reserve(values.size());
    for (std::uint64_t& value : values) addresses.push_back(&value);
    driver_.launch_function(function, blocks, 1, 1, threads, 1, 1, 0, stream, addresses.data(),
                            nullptr);
  };
}

}  // namespace gemmsmith::harness
