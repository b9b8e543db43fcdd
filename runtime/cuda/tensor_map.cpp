#include "cuda/tensor_map.h"

#include <algorithm>
#include <array>
#include <bit>

#include "cuda/driver.h"
#include "util/math.h"

namespace gemmsmith::cuda {
namespace {

using hopper::kCutLines;

// The driver wants a stride even for a lone line.
std::uint64_t used(std::uint64_t stride, const Stored& t) {
  return stride != 0 ? stride : round_up(t.length * t.element_bytes, 16);
}

void encode(hopper::TensorMap& map, const Stored& t, int rank, std::array<std::uint64_t, 5> sizes,
            std::array<std::uint64_t, 4> strides, std::array<int, 5> box, bool swizzled = true) {
  constexpr int kSwizzle128 = 3, kPromoteTo128 = 2, kPromoteTo256 = 3;
  const int promotion = straddles_lines(t.line_stride) ? kPromoteTo128 : kPromoteTo256;
  for (std::uint64_t& stride : strides) stride = used(stride, t);
  const auto sides = std::bit_cast<std::array<std::uint32_t, 5>>(box);
  static constexpr std::array<std::uint32_t, 5> kEveryElement{1, 1, 1, 1, 1};
  // Types 0, 1 and 2 are the unsigned integers of 1, 2 and 4 bytes.
  check(driver().encode_tensor_map.status(&map, t.element_bytes / 2, rank, t.data, sizes.data(),
                                          strides.data(), sides.data(), kEveryElement.data(), 0,
                                          swizzled ? kSwizzle128 : 0, promotion, 0),
        "encode a tensor map");
}

}  // namespace

bool Stored::addressable() const {
  const std::uint64_t strides = line_stride | inner_stride | batch_stride;
  return is_aligned(data, 16) && strides % 16 == 0 && strides >> 40 == 0;
}

bool Stored::cuttable() const {
  return reinterpret_cast<std::uintptr_t>(data) > kCutLines * used(line_stride, *this);
}

Stored stored(const View& view, Type type, bool transposed, std::int64_t rows, std::int64_t columns,
              std::int64_t inner_batch, std::int64_t batch) {
  const int size = size_of(type);
  const Strides& strides = view.strides;
  const auto count = [](std::int64_t n, std::int64_t stride) -> std::uint64_t {
    return stride != 0 ? n : 1;
  };
  const auto bytes = [&](std::int64_t n, std::int64_t stride) -> std::uint64_t {
    return n > 1 ? stride * size : 0;
  };
  const std::int64_t lines = transposed ? columns : rows;
  return {view.data,
          size,
          static_cast<std::uint64_t>(transposed ? rows : columns),
          static_cast<std::uint64_t>(lines),
          count(inner_batch, strides.inner),
          count(batch, strides.batch),
          bytes(lines, transposed ? strides.column : strides.row),
          bytes(inner_batch, strides.inner),
          bytes(batch, strides.batch)};
}

void encode(hopper::TensorMap& map, const Stored& t, int rank, Box box) {
  encode(map, t, rank, {t.length, t.lines, t.inner_count, t.batch_count},
         {t.line_stride, t.inner_stride, t.batch_stride},
         {box.line_bytes / t.element_bytes, box.lines, 1, 1}, box.swizzled);
}

void encode_cutting(hopper::TensorMap& map, const Stored& t, int line_bytes) {
  const std::uint64_t stride = used(t.line_stride, t);
  Stored earlier = t;
  earlier.data = static_cast<const std::byte*>(t.data) - kCutLines * stride;
  encode(map, earlier, 5, {t.length, kCutLines, t.lines + 1, t.inner_count, t.batch_count},
         {stride, stride, t.inner_stride, t.batch_stride},
         {line_bytes / t.element_bytes, kCutLines, 1, 1, 1});
}

void encode_gated(hopper::TensorMap& map, const Stored& t, Gating gating, int lines) {
  const bool halves = gating == Gating::halves;
  const std::uint64_t next_gate = t.line_stride * (halves ? 1 : 2);
  encode(map, t, 5, {t.length, 8, 2, t.lines / 16, t.batch_count},
         {next_gate, t.line_stride * (halves ? t.lines / 2 : 1), 8 * next_gate, t.batch_stride},
         {128 / t.element_bytes, 8, 2, lines / 16, 1});
}

}  // namespace gemmsmith::cuda
