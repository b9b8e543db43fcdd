#include "core/packing.h"

#include "core/validate.h"
#include "util/fail.h"

namespace gemmsmith {

void validate(const Packing& x) {
  const std::string_view code = name(x.code), scale = name(x.scale);
  const bool is_mxfp4 = x.scale == ScaleType::e8m0 && x.group == 32;
  if (x.code == Code::e2m1 && !is_mxfp4 && !(is_nvfp4(x) && x.group == 16)) {
    reject(
        "packing has e2m1 with {} scales in groups of {}. Use e8m0 and 32 for MXFP4, or e4m3 and "
        "16 for NVFP4.",
        scale, x.group);
  }
  if (x.code != Code::e2m1 && x.group != 32 && x.group != 64 && x.group != PackedForm::kDepth) {
    reject("packing.group is {}. For {}, use 32, 64 or 128, which also serves longer groups.",
           x.group, code);
  }
  if (x.zero_points && x.code != Code::int4) {
    reject("packing.zero_points is set, but only int4 has them, and not {}. Leave it off.", code);
  }
}

std::int64_t packed_bytes(const Packing& packing, std::int64_t n, std::int64_t k) {
  validate(packing);
  validate_size("n", n);
  validate_size("k", k);
  return PackedForm(packing).bytes(n, k);
}

}  // namespace gemmsmith
