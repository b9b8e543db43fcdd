// The instructions in which a wave's lanes meet.
#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <vector>

#include "emulator/grid.h"
#include "harness/elements.h"
#include "util/fail.h"

namespace gemmsmith::emulator {
namespace {

constexpr int kSide = 16, kMaxDepth = 64;
using Factors = std::array<std::array<float, kSide>, kMaxDepth>;

// The value of each code of a narrow type.
template <Type kType>
const float* values() {
  static const std::vector<float> table = [] {
    std::vector<float> all(1 << 8 * size_of(kType));
    for (std::uint32_t code = 0; code < all.size(); ++code) {
      all[code] = static_cast<float>(harness::decode(kType, reinterpret_cast<std::byte*>(&code)));
    }
    return all;
  }();
  return table.data();
}

// A[i][k] and B[k][j] of a 16 x 16 instruction, from AMD's matrix instruction calculator: with
// r = depth / 4 elements a lane, it is element k % r of lane 16 * (k / r) + i, or + j.
template <class Code>
void gather(Factors& out, const Wave& wave, const void* Request::*operand, const auto& decode) {
  const int run = wave[0]->depth / 4;
  for (int lane = 0; lane < kLanes; ++lane) {
    std::array<Code, kMaxDepth / 4> codes;
    std::memcpy(codes.data(), wave[lane]->*operand, run * sizeof(Code));
    for (int i = 0; i < run; ++i) out[lane / kSide * run + i][lane % kSide] = decode(codes[i]);
  }
}

void gather(Factors& out, const Wave& wave, const void* Request::*operand, Format format,
            bool fnuz) {
  const auto by = [](const float* table) { return [table](auto code) { return table[code]; }; };
  const auto masked = [](std::uint32_t mask) {
    return [mask](std::uint32_t bits) { return std::bit_cast<float>(bits & mask); };
  };
  switch (format) {
    case Format::f32:
      return gather<std::uint32_t>(out, wave, operand, masked(~0U));
    case Format::xf32:
      return gather<std::uint32_t>(out, wave, operand, masked(~0U << 13));
    case Format::bf16:
      return gather<std::uint16_t>(out, wave, operand, by(values<bf16>()));
    case Format::f16:
      return gather<std::uint16_t>(out, wave, operand, by(values<f16>()));
    case Format::fp8:
      return gather<std::uint8_t>(out, wave, operand,
                                  by(fnuz ? values<e4m3fnuz>() : values<e4m3>()));
    case Format::bf8:
      if (fnuz) fail(Status::runtime_failed, "gemmsmith has no type for this chip's bf8");
      return gather<std::uint8_t>(out, wave, operand, by(values<e5m2>()));
    case Format::i8:
      return gather<std::uint8_t>(out, wave, operand, by(values<int8>()));
  }
}

// D[i][j] is register i % 4 of lane 16 * (i / 4) + j. A float holds any int8 instruction's sum.
void multiply(const Wave& wave, bool fnuz) {
  if (std::ranges::count(wave, nullptr) > 0) fail(Status::runtime_failed, "an MFMA lacks lanes");
  const Request& first = *wave[0];
  Factors a, b;
  gather(a, wave, &Request::a, first.a_format, fnuz);
  gather(b, wave, &Request::b, first.b_format, fnuz);
  for (int i = 0; i < kSide; ++i) {
    std::array<float, kSide> row{};
    for (int k = 0; k < first.depth; ++k) {
      for (int j = 0; j < kSide; ++j) row[j] += a[k][i] * b[k][j];
    }
    for (int j = 0; j < kSide; ++j) {
      void* sums = wave[kSide * (i / 4) + j]->sums;
      if (first.a_format == Format::i8) {
        static_cast<std::uint32_t*>(sums)[i % 4] += static_cast<std::int32_t>(row[j]);
      } else {
        static_cast<float*>(sums)[i % 4] += row[j];
      }
    }
  }
}

int value_in(const Wave& wave, int lane) {
  if (lane < 0 || lane >= kLanes || wave[lane] == nullptr) {
    fail(Status::runtime_failed, "a thread reads lane {}, which is not running", lane);
  }
  return wave[lane]->value;
}

}  // namespace

void execute(const Wave& wave, Request::Kind kind, bool fnuz) {
  using enum Request::Kind;
  if (kind == mfma) return multiply(wave, fnuz);
  const Request& first =
      **std::ranges::find_if(wave, [](const Request* x) { return x != nullptr; });
  unsigned long long votes = 0;
  for (int lane = 0; lane < kLanes; ++lane) {
    if (wave[lane] != nullptr && wave[lane]->value != 0) votes |= 1ULL << lane;
  }
  for (Request* request : wave) {
    if (request == nullptr) continue;
    if (kind == read_lane && request->lane != first.lane) {
      fail(Status::runtime_failed, "the lanes of a wave ask v_readlane for different lanes");
    }
    request->result = kind == ballot       ? votes
                      : kind == first_lane ? first.value
                                           : value_in(wave, request->lane);
  }
}

}  // namespace gemmsmith::emulator
