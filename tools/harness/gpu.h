// A GPU, through CUDA's driver alone or through the HIP runtime.
#pragma once

#include <vector>

#include "harness/device.h"
#include "util/cuda_driver.h"

namespace gemmsmith::harness {

/// The first GPU. Its functions act on the calling thread's CUDA context.
class Gpu final : public Device {
 public:
  /// Makes the primary context current. Throws `Status::unavailable` with no driver or no GPU.
  explicit Gpu(bool amd = false);

  [[nodiscard]] bool is_gpu() const override { return true; }
  [[nodiscard]] std::string name() const override;
  Buffer allocate(std::size_t bytes) override;
  void upload(void* device, std::span<const std::byte> host) override;
  void download(std::span<std::byte> host, const void* device) override;
  void copy(void* to, const void* from, std::size_t bytes) override;
  void fill(void* device, std::uint16_t pattern, std::size_t bytes) override;
  OwnedStream create_stream() override;
  void synchronize() override;
  Work capture(const Work& work) override;
  double time(const Work& work, Stream stream) override;

  /// Makes the primary context current on the calling thread.
  void bind_thread();

  // The rest is for NVIDIA alone.

  /// Creates another context, which is current until the result is dropped.
  [[nodiscard]] std::shared_ptr<void> enter_new_context();

  /// The same for a green context of at least `sms` multiprocessors.
  [[nodiscard]] std::shared_ptr<void> enter_green_context(unsigned sms);

  /// Loads `ptx`, and returns what launches its kernel `entry` as a block of `threads` for each
  /// multiprocessor. Each of the kernel's parameters is 64 bits wide.
  Work load_kernel(const std::string& ptx, const std::string& entry, int threads,
                   std::vector<std::uint64_t> parameters);

 private:
  const cuda::Driver& driver_;
  int device_ = 0;
  cuda::ContextHandle primary_ = nullptr;
};

}  // namespace gemmsmith::harness
