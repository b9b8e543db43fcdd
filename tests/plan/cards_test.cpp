#include "plan/gpu/cards.h"

#include <algorithm>

#include "gemmsmith/context.h"
#include "plan/hopper/coefficients.h"
#include "support/catch.h"

namespace gemmsmith::test {
namespace {

double microseconds(const ContextOptions& options, std::int64_t m) {
  return Context(options).plan({.m = m, .n = 28672, .k = 8192}).front().estimated_us;
}

TEST_CASE("A GPU's model and multiprocessors tell its card") {
  const auto name = [](int sms, const char* model) {
    return gpu::card_of("sm_90a", sms, model).name;
  };
  CHECK(name(132, "NVIDIA H100 80GB HBM3") == "h100");
  CHECK(name(132, "NVIDIA H100 NVL") == "h100-nvl");
  CHECK(name(114, "NVIDIA H100 PCIe") == "h100-pcie");
  CHECK(name(132, "NVIDIA H200") == "h200");
  CHECK(name(132, "NVIDIA GH200 480GB") == "gh200");
  CHECK(name(78, "NVIDIA H20") == "h20");
  CHECK(name(132, "") == "h100");

  const Card half = gpu::card_of("sm_90a", 66, "NVIDIA H100 80GB HBM3 MIG 4g.40gb");
  CHECK(half.sms == 66);
  CHECK(half.rates.tflops == gpu::find_card("h100")->rates.tflops / 2);
}

TEST_CASE("A card's rates decide its estimates") {
  const auto against_h200 = [](const char* card, std::int64_t m) {
    return microseconds({.target = card}, m) / microseconds({.target = "h200"}, m);
  };
  CHECK(against_h200("h100", 1) > 1.3);
  CHECK(against_h200("h100", 8192) < 1.05);
  CHECK(against_h200("h20", 1) < 1.6);
  // Its 148 TFLOP/s, against the 700 that the power limit leaves an H200.
  CHECK(against_h200("h20", 8192) > 4.5);
  CHECK(Context({.target = "H200"}).target() == "sm_90a");
  CHECK(microseconds({.target = "sm_90a", .sms = 78}, 64) == microseconds({.target = "h20"}, 64));
  CHECK(hopper::on_card(hopper::fitted_card()).bandwidth == hopper::kFitted.bandwidth);
}

TEST_CASE("No card splits K where experts fill the chip several times over") {
  const Problem experts{.m = up_to(4096),
                        .n = 512,
                        .k = 7168,
                        .a = e4m3,
                        .scaling = Scaling::block,
                        .epilogue = "silu(gate) * up",
                        .form = Form::experts,
                        .batch = 256,
                        .gather = true};
  for (const char* card : {"h100", "h200"}) {
    std::int64_t most_rows = 0;
    for (const Kernel& x : Context({.target = card}).plan(experts)) {
      if (x.schedule.split_k > 1) most_rows = std::max(most_rows, x.serves.back().max);
    }
    CHECK(most_rows < 64);
  }
}

TEST_CASE("What is precompiled for one card serves all with as many multiprocessors") {
  const Problem layer{.m = up_to(512), .n = 6144, .k = 4096};
  const Request request{.problem = layer};
  const auto kernels_for = [&](const char* card) {
    return Context({.target = card}).precompile_all({&request, 1}, {.dry_run = true}).kernels;
  };
  std::vector<Schedule> needed;
  for (const char* card : {"h100", "h100-nvl", "h200"}) {
    for (const Kernel& x : Context({.target = card}).plan(layer)) {
      if (std::ranges::count(needed, x.schedule) == 0) needed.push_back(x.schedule);
    }
  }
  CHECK(needed.size() > Context({.target = "h100"}).plan(layer).size());
  for (const char* target : {"sm_90a", "h100", "h200"})
    CHECK(kernels_for(target) == std::ssize(needed));
}

}  // namespace
}  // namespace gemmsmith::test
