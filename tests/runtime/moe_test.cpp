// What a layer of experts refuses, and what it is made of. tests/device checks its results.
#include "gemmsmith/gemmsmith.hpp"
#include "support/catch.h"

namespace gemmsmith {
namespace {

constexpr Status kBad = Status::invalid_argument;

const MoeProblem kDeepSeek{.m = up_to(56'000),
                           .picks = 8,
                           .experts = 256,
                           .hidden = 7168,
                           .width = 256,
                           .scaling = Scaling::block};

Signature changed(const auto& change) {
  MoeProblem p = kDeepSeek;
  change(p);
  return Signature({.problem = p});
}

TEST_CASE("A layer of experts names what is wrong with it") {
  CHECK_ERROR(changed([](auto& p) { p.picks = 0; }), kBad, "picks is 0", "1 to 64");
  CHECK_ERROR(changed([](auto& p) { p.experts = 5000; }), kBad, "experts is 5000", "4096");
  CHECK_ERROR(changed([](auto& p) { p.ids = int8; }), kBad, "ids is int8");
  CHECK_ERROR(changed([](auto& p) { p.a = f16; }), kBad, "a is f16, but x is bf16");
  CHECK_ERROR(changed([](auto& p) { p.a = e4m3, p.scaling = {}; }), kBad, "scaling is none");
  CHECK_ERROR(changed([](auto& p) { p.up_packing.emplace(); }), kBad, "down_packing");
  CHECK_ERROR(changed([](auto& p) { p.activation = "gate * w[m]"; }), kBad, "column 8");
  CHECK_ERROR(changed([](auto& p) { p.y_layout.stride = 9; }), kBad, "y_layout.stride is 9");
  CHECK_ERROR(changed([](auto& p) { p.fast_accum = true; }), kBad, "product by down", "fast_accum");
  CHECK_ERROR(changed([](auto& p) { p.routing = {.groups = 3}; }), kBad, "groups is 3");
  CHECK_ERROR(changed([](auto& p) { p.picks = 9, p.routing = {.groups = 32}; }), kBad, "picks is 9",
              "8 experts");
}

TEST_CASE("A layer of experts takes as many tokens at a time as its workspace holds") {
  const auto rows = [](std::int64_t max_workspace) {
    MoeProblem p = kDeepSeek;
    p.max_workspace = max_workspace;
    const auto products = Context({.target = "sm_90a"}).products({.problem = p});
    return std::get<Problem>(products.at(1).problem).m.max;
  };
  // A token's 8 results take 114,688 bytes, and all else that it needs 13,664.
  CHECK(rows(1 << 30) == 8 * ((1 << 30) / (114'688 + 13'664)));
  CHECK(rows(0) == 8);
  CHECK(rows(std::int64_t{1} << 40) == 8 * 56'000);
}

}  // namespace
}  // namespace gemmsmith
