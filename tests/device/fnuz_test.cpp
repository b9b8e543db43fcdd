#include "gemmsmith/fnuz.h"

#include <cfloat>
#include <cmath>
#include <numeric>
#include <vector>

#include "gemmsmith/gemmsmith.h"
#include "harness/elements.h"
#include "support/catch.h"

namespace gemmsmith::test {
namespace {

TEST_CASE("Every e4m3 code times its scale keeps its value as FNUZ", "[harness]") {
  std::vector<std::uint8_t> codes(256);
  std::iota(codes.begin(), codes.end(), 0);
  const std::vector<double> before = harness::decode_all(e4m3, std::as_bytes(std::span(codes)));
  float scale = 0.3F;
  REQUIRE(gs_convert_to_fnuz(codes.data(), codes.size(), &scale, 1) == GS_OK);
  const std::vector<double> after = harness::decode_all(e4m3fnuz, std::as_bytes(std::span(codes)));
  for (std::size_t i = 0; i < codes.size(); ++i) {
    CAPTURE(i);
    CHECK((std::isnan(before[i]) ? std::isnan(after[i]) : after[i] * scale == before[i] * 0.3F));
  }
}

TEST_CASE("A conversion to FNUZ that is refused changes nothing", "[harness]") {
  std::vector<std::uint8_t> codes{0x80};
  std::vector<float> scales{1, FLT_MAX};
  check_error([&] { convert_to_fnuz(codes, scales); }, Status::invalid_argument, {"scales[1]"});
  CHECK(codes[0] == 0x80);
  CHECK(scales[0] == 1);
  CHECK(gs_convert_to_fnuz(nullptr, 1, nullptr, 0) == GS_INVALID_ARGUMENT);
  CHECK(gs_convert_to_fnuz(nullptr, 0, nullptr, 0) == GS_OK);
}

}  // namespace
}  // namespace gemmsmith::test
