// Stores results straight from registers to their places in a convolution's tensor.
//
// A thread stores `kVector` neighbouring columns at once. Above 2, that takes weights whose rows
// are so ordered that the thread's sums in `kVector / 2` quads are those columns.
#pragma once

#include "hopper/store.cuh"
#include "hopper/view.cuh"

namespace gemmsmith::hopper {

static_assert(!kSwap && kSlabs == 1 && kSplit == 1);

class Store : public StoreBase {
 public:
  template <class Result, class Owns, class T = Out>
  DEVICE void take(const Params& p, const Work& work, const Consumer& self, Result result, Owns) {
    Out* data = locate<kD, Out>(p, work).data;
    const u32 rows[] = {u32(work.origin[kA] + self.left(0, 0)),
                        u32(work.origin[kA] + self.left(0, 1))};
    const u32 first = work.origin[kB] + lane() % 4 * kOwn;
#pragma unroll
    for (int i = 0; i < 2 * kQuads; i += kOwn) {
      const auto exists = [&](int j) { return first + 4 * i + j < work.end[kB]; };
      float biases[kOwn];
#pragma unroll
      for (int j = 0; j < kOwn; ++j) biases[j] = exists(j) ? bias(p, first, 4 * i + j) : 0;
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const auto value = [&](int j) {
          const float sum = result({0, (i + j) / 2, half, j % 2});
          return kBiasBytes > 0 ? sum + biases[j] : sum;
        };
        u32 words[4] = {};
#pragma unroll
        for (int j = 0; j < kOwn; j += kPerWord) {
          if constexpr (sizeof(T) == 4) words[j] = to_bits(value(j));
          if constexpr (sizeof(T) == 2) words[j / 2] = pack<T>(value(j), value(j + 1));
        }
#pragma unroll
        for (int j = 0; j < kOwn; j += kVector) {
          const Offset column = offset_of<V::Columns, kTileAlignment<B>>(first, 4 * i + j);
          store_if(exists(j) && rows[half] < work.end[kA],
                   element_at(data, column, {V::Rows::at(rows[half]), 0}), words);
          words[0] = kPerWord == 2 ? words[0] >> 16 : words[1];  // For a lone column's neighbour.
        }
      }
    }
  }

 private:
  using V = View<kD>;
  /// `kOwn` neighbouring columns belong to one thread.
  static constexpr int kVector = V::kGranule, kOwn = kVector > 2 ? kVector : 2;

  static constexpr int kPerWord = 4 / sizeof(Out);

#define STORE_IF(type, values, ...)                                                      \
  asm volatile("{.reg .pred p; setp.ne.b32 p, %0, 0; @p st.global" type " [%1], " values \
               ";}" ::"r"(int{exists}),                                                  \
               "l"(to), __VA_ARGS__)

  static DEVICE void store_if(bool exists, Out* to, const u32 (&words)[4]) {
    constexpr int kBytes = kVector * sizeof(Out);
    if (kBytes == 2) STORE_IF(".b16", "%2", "h"(u16(words[0])));
    if (kBytes == 4) STORE_IF(".b32", "%2", "r"(words[0]));
    if (kBytes == 8) STORE_IF(".v2.b32", "{%2, %3}", "r"(words[0]), "r"(words[1]));
    if (kBytes == 16) {
      STORE_IF(".v4.b32", "{%2, %3, %4, %5}", "r"(words[0]), "r"(words[1]), "r"(words[2]),
               "r"(words[3]));
    }
  }

  static DEVICE float bias(const Params& p, u32 first, int across) {
    if constexpr (kBiasBytes == 0) return 0;
    const auto* values = static_cast<const Out*>(p.tensors[kBias].data);
    return widen(
        *element_at(values, offset_of<View<kBias>::Columns, kTileAlignment<B>>(first, across)));
  }
};

}  // namespace gemmsmith::hopper
