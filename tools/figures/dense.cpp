// What a schedule, a layout, a type or a promise costs one product.
#include <fmt/format.h>

#include "core/fail.h"
#include "figures/comparison.h"

namespace gemmsmith::bench {

void compare_persistence(Comparison& c) {
  if (!c.device().is_gpu()) fail(Status::unavailable, "These schedules need a GPU.");
  for (const Type type : {f16, e4m3}) {
    for (const std::int64_t k : {512, 4096}) {
      const bool fp8 = type == e4m3;
      const Problem problem{.m = 8192,
                            .n = 8192,
                            .k = k,
                            .a = type,
                            .scaling = fp8 ? Scaling::tensor : Scaling::none,
                            .fast_accum = fp8};
      const auto with = [&](bool persistent, bool tma, bool device_maps) {
        return Options{.schedule = {.tile = Tile{128, 256, fp8 ? 128 : 64},
                                    .cluster = 1,
                                    .split_k = 1,
                                    .tma = tma,
                                    .persistent = persistent,
                                    .swap = false,
                                    .device_maps = device_maps}};
      };
      c.show_beside_peers(fmt::format("{} 8192 x 8192 x {}", name(type), k),
                          c.enter({{"plain", problem, with(false, false, false)},
                                   {"persistent", problem, with(true, false, false)},
                                   {"persistent, host maps", problem, with(true, true, false)},
                                   {"persistent, device maps", problem, with(true, true, true)}}));
    }
  }
}

void compare_layouts(Comparison& c) {
  const std::int64_t side = c.sized(4096);
  const auto of = [&](bool a, bool b) {
    return Problem{.m = side,
                   .n = side,
                   .k = side,
                   .a_layout = {.transposed = a},
                   .b_layout = {.transposed = b}};
  };
  std::vector<Entry> entries{{"default", of(false, false)},
                             {"A transposed", of(true, false)},
                             {"B transposed", of(false, true)},
                             {"both transposed", of(true, true)}};
  if (c.device().is_gpu()) entries.push_back({"no TMA", of(false, false), {{.tma = false}}});
  c.show_beside_peers(fmt::format("bf16 {} cubed", side), c.enter(entries));
}

void compare_types(Comparison& c) {
  const std::int64_t side = c.sized(4096);
  for (const std::int64_t m : {std::int64_t{16}, side}) {
    const auto of = [&](Type type) {
      const Problem problem{.m = m, .n = side, .k = side, .a = type, .scaling = Scaling::row};
      return Entry{std::string(name(type)), problem, {.static_weights = true}};
    };
    c.show(fmt::format("row scales, {} x {} x {}", m, side, side), c.enter({of(e4m3), of(int8)}));
  }
  for (const Type type : {tf32, f32}) {
    c.show_beside_peers(fmt::format("{} {} cubed", name(type), side),
                        c.enter({{"gemmsmith", {.m = side, .n = side, .k = side, .a = type}}}));
  }
}

void compare_invariance(Comparison& c) {
  for (const auto& [n, k] : {std::pair{4096, 4096}, {1280, 8192}}) {
    for (const std::int64_t m : {1, 64, 1024}) {
      const Problem problem{.m = m, .n = c.sized(n), .k = c.sized(k)};
      c.show(
          fmt::format("bf16 {} x {} x {}", m, problem.n, problem.k),
          c.enter(
              {{"default", problem, {.static_weights = true}},
               {"batch_invariant", problem, {.static_weights = true, .batch_invariant = true}}}));
    }
  }
}

}  // namespace gemmsmith::bench
