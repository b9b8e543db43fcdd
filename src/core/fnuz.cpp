#include "gemmsmith/fnuz.h"

#include <cmath>
#include <cstddef>

#include "util/fail.h"

namespace gemmsmith {

void convert_to_fnuz(std::span<std::uint8_t> elements, std::span<float> scales) {
  for (std::size_t i = 0; i < scales.size(); ++i) {
    if (std::isfinite(scales[i]) && !std::isfinite(2 * scales[i])) {
      reject("scales[{}] is {}, which cannot be doubled. Quantise that block anew.", i, scales[i]);
    }
  }
  for (float& scale : scales) scale *= 2;
  // The bias is greater by one, so the same bits mean half as much. NaN takes the place of -0.
  constexpr std::uint8_t kSign = 0x80, kMagnitude = 0x7f;
  for (std::uint8_t& code : elements) {
    code = code == kSign ? 0 : (code & kMagnitude) == kMagnitude ? kSign : code;
  }
}

}  // namespace gemmsmith
