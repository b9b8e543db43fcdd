// The memory and streams that a host program brings to gemmsmith.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "gemmsmith/gemm.h"

namespace gemmsmith::harness {

/// Owns memory of a device, aligned to 256 bytes.
using Buffer = std::shared_ptr<std::byte>;
/// `get()` is a `Stream`.
using OwnedStream = std::shared_ptr<void>;
/// Puts something on the stream that it is given.
using Work = std::function<void(Stream)>;

/// Failures throw `Error`. A device must outlive all that it hands out.
class Device {
 public:
  virtual ~Device() = default;

  [[nodiscard]] virtual bool is_gpu() const = 0;
  /// Such as "NVIDIA H100 80GB HBM3", or "CPU".
  [[nodiscard]] virtual std::string name() const = 0;

  /// Exactly `bytes` long, so that a sanitizer sees an access past the end. Never null.
  virtual Buffer allocate(std::size_t bytes) = 0;

  /// These four wait for every stream, and return when they are done.
  virtual void upload(void* device, std::span<const std::byte> host) = 0;
  virtual void download(std::span<std::byte> host, const void* device) = 0;
  /// Within the device.
  virtual void copy(void* to, const void* from, std::size_t bytes) = 0;
  /// `device` and `bytes` are even.
  virtual void fill(void* device, std::uint16_t pattern, std::size_t bytes) = 0;

  /// A stream that does not wait for the default one. Null on a CPU.
  virtual OwnedStream create_stream() = 0;
  /// Waits for every stream.
  virtual void synchronize() = 0;

  /// Records `work` in a graph, and returns what replays it. On a CPU that is `work` itself.
  virtual Work capture(const Work& work) = 0;
  /// The seconds that `work` takes on `stream`: between two events, or on a CPU by the clock.
  virtual double time(const Work& work, Stream stream) = 0;
};

/// The host for the target "cpu", and else a `Gpu`.
std::unique_ptr<Device> open_device(std::string_view target);

}  // namespace gemmsmith::harness
