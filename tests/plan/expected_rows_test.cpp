// The constants of `expected_rows` for experts are rounded to suit the routings that are drawn
// here.
#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "core/validate.h"
#include "plan/gpu/cost.h"
#include "support/catch.h"

namespace gemmsmith::test {
namespace {

constexpr int kExperts = 128;

// The mean over many routings, in which the experts' popularity is log-normal.
gpu::Rows drawn_rows(int m, int tile_m) {
  constexpr int kRoutings = 40;
  std::mt19937 random(m + tile_m);
  std::lognormal_distribution popularity(0.0, 0.5);
  gpu::Rows mean{static_cast<double>(m), 0, 0};
  for (int routing = 0; routing < kRoutings; ++routing) {
    std::vector<double> shares(kExperts), rows(kExperts);
    std::ranges::generate(shares, [&] { return popularity(random); });
    std::discrete_distribution<std::size_t> expert(shares.begin(), shares.end());
    for (int row = 0; row < m; ++row) ++rows[expert(random)];
    for (const double own : rows) {
      mean.products += std::min(own, 1.0) / kRoutings;
      mean.tiles += std::ceil(own / tile_m) / kRoutings;
    }
  }
  return mean;
}

TEST_CASE("The planner expects as many experts and tiles as routings have") {
  const int m = GENERATE(8, 32, 128, 512, 1024, 2048, 8192), tile_m = GENERATE(8, 32, 128);
  const Matmul p = lower({.m = m, .n = 128, .k = 128, .form = Form::experts, .batch = kExperts});
  const gpu::Rows expected = gpu::expected_rows(p, m, tile_m), drawn = drawn_rows(m, tile_m);
  CAPTURE(m, tile_m, expected.products, drawn.products, expected.tiles, drawn.tiles);
  CHECK(std::abs(expected.products / drawn.products - 1) < 0.05);
  CHECK(std::abs(expected.tiles / drawn.tiles - 1) < 0.05);
}

}  // namespace
}  // namespace gemmsmith::test
