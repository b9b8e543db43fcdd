// A device's memory between two bands that nothing should touch.
#pragma once

#include <cstdint>
#include <vector>

#include "harness/device.h"

namespace gemmsmith::harness {

class Guarded {
 public:
  /// `data()` lies `misalign` bytes past a multiple of 256. Without `bands`, the allocation ends
  /// with the last byte, for a sanitizer. All sizes are even.
  Guarded(Device& device, std::int64_t bytes, std::int64_t misalign, bool bands);

  [[nodiscard]] std::byte* data() const { return buffer_.get() + before_; }
  [[nodiscard]] std::int64_t bytes() const { return bytes_; }

  /// Fills the memory and its bands with `kOutputPoison`, which also spoils any sum that reads it.
  void poison() const;
  /// The distance from `data()` of each pair of bytes in the bands that has been written since.
  [[nodiscard]] std::vector<std::int64_t> strays() const;

 private:
  Device* device_;
  std::int64_t before_, bytes_, after_;
  Buffer buffer_;
};

}  // namespace gemmsmith::harness
