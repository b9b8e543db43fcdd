#include "plan/gpu/index_map.h"

#include <algorithm>
#include <numeric>

namespace gemmsmith::gpu {

IndexMap::IndexMap(std::initializer_list<Digit> digits) {
  for (const Digit digit : digits) append(digit);
}

void IndexMap::append(Digit digit) {
  if (digit.extent == 1) return;
  if (digit.extent > 0 && !digits_.empty() &&
      digit.stride == digits_.back().extent * digits_.back().stride) {
    digits_.back().extent *= digit.extent;
  } else {
    digits_.push_back(digit);
  }
}

IndexMap IndexMap::then(const IndexMap& slower) const {
  IndexMap joined = *this;
  for (const Digit digit : slower.digits_) joined.append(digit);
  return joined;
}

std::int64_t IndexMap::size() const {
  std::int64_t size = 1;
  for (const Digit digit : digits_) size *= std::max<std::int64_t>(digit.extent, 1);
  return size;
}

std::int64_t IndexMap::run() const {
  return fastest().stride == 1 ? std::max<std::int64_t>(fastest().extent, 1) : 1;
}

int IndexMap::additive(int most) const {
  std::int64_t block = 1;
  for (std::size_t i = 0; i + 1 < digits_.size(); ++i) {
    const std::int64_t even = std::gcd(digits_[i].extent, most / block);
    block *= even;
    if (even < digits_[i].extent) return static_cast<int>(block);
  }
  return most;
}

int widest_run(const IndexMap& along, const IndexMap& other, int most) {
  std::int64_t width = std::gcd(along.run(), most);
  for (std::size_t i = 1; i < along.digits().size(); ++i) {
    width = std::gcd(width, along.digits()[i].stride);
  }
  for (const Digit digit : other.digits()) width = std::gcd(width, digit.stride);
  return static_cast<int>(width);
}

}  // namespace gemmsmith::gpu
