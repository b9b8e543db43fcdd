#include "harness/guarded.h"

#include "harness/placement.h"
#include "harness/report.h"

namespace gemmsmith::harness {

Guarded::Guarded(Device& device, std::int64_t bytes, std::int64_t misalign, bool bands)
    : device_(&device),
      before_((bands ? kGuardBytes : 0) + misalign),
      bytes_(bytes),
      after_(bands ? kGuardBytes : 0),
      buffer_(device.allocate(before_ + bytes_ + after_)) {
  poison();
}

void Guarded::poison() const {
  device_->fill(buffer_.get(), kOutputPoison, before_ + bytes_ + after_);
}

std::vector<std::int64_t> Guarded::strays() const {
  std::vector<std::int64_t> found;
  const auto search = [&](std::int64_t first, std::int64_t bytes) {
    Bytes band(bytes);
    device_->download(band, data() + first);
    for (std::int64_t i = 0; i < bytes; i += 2) {
      if (!is_poison(&band[i], 2)) found.push_back(first + i);
    }
  };
  search(-before_, before_);
  search(bytes_, after_);
  return found;
}

}  // namespace gemmsmith::harness
