// The types of all device code.
#pragma once

namespace gemmsmith {

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using i64 = long long;

/// These have the meanings that they have on the host.
enum class Addressing { single, strided, pointers, records };
enum class Ragged { none, m_runs, m_counts, all };
enum class Extent { scalar, m, n, matrix };
enum class Gating { none, halves, interleaved };

struct Bf16 {
  u16 bits;
};
struct F16 {
  u16 bits;
};
struct E4m3 {
  static constexpr float kLargest = 448;
  static constexpr u32 kMantissa = 3, kBias = 7, kNan = 0x7f;
  u8 bits;
};
struct E5m2 {
  static constexpr float kLargest = 57344;
  static constexpr u32 kMantissa = 2, kBias = 15, kNan = 0x7f;
  u8 bits;
};
struct E4m3fnuz {
  static constexpr float kLargest = 240;
  static constexpr u32 kMantissa = 3, kBias = 8, kNan = 0x80;
  u8 bits;
};
struct Int8 {
  static constexpr float kLargest = 127;
  u8 bits;
};

/// Only packed weights have these.
struct Int4 {};
struct E2m1 {};
struct E8m0 {
  u8 bits;
};

/// What one instruction loads or stores.
template <int kCount>
struct alignas(4 * kCount) Words {
  u32 of[kCount];
};

template <class... Types>
struct List {};

template <class, class>
constexpr bool kSame = false;
template <class T>
constexpr bool kSame<T, T> = true;

}  // namespace gemmsmith
