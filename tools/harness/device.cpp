#include "harness/device.h"

#include <algorithm>
#include <chrono>
#include <new>

#include "harness/gpu.h"
#include "util/fail.h"

namespace gemmsmith::harness {
namespace {

class Host final : public Device {
 public:
  [[nodiscard]] bool is_gpu() const override { return false; }
  [[nodiscard]] std::string name() const override { return "CPU"; }

  Buffer allocate(std::size_t bytes) override {
    static constexpr std::align_val_t kAlignment{256};
    void* memory = operator new(bytes, kAlignment, std::nothrow);
    if (memory == nullptr) fail(Status::runtime_failed, "There is no room for {} bytes.", bytes);
    return {static_cast<std::byte*>(memory), [](void* old) { operator delete(old, kAlignment); }};
  }

  void upload(void* device, std::span<const std::byte> host) override {
    std::ranges::copy(host, static_cast<std::byte*>(device));
  }
  void download(std::span<std::byte> host, const void* device) override {
    std::copy_n(static_cast<const std::byte*>(device), host.size(), host.data());
  }
  void copy(void* to, const void* from, std::size_t bytes) override {
    download({static_cast<std::byte*>(to), bytes}, from);
  }
  void fill(void* device, std::uint16_t pattern, std::size_t bytes) override {
    std::fill_n(static_cast<std::uint16_t*>(device), bytes / sizeof pattern, pattern);
  }

  OwnedStream create_stream() override { return nullptr; }
  void synchronize() override {}
  Work capture(const Work& work) override { return work; }

  double time(const Work& work, Stream stream) override {
    const auto start = std::chrono::steady_clock::now();
    work(stream);
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
};

}  // namespace

std::unique_ptr<Device> open_device(std::string_view target) {
  if (target == "cpu") return std::make_unique<Host>();
  return std::make_unique<Gpu>(target.starts_with("gfx"));
}

}  // namespace gemmsmith::harness
