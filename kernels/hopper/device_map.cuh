// Builds tensor maps on the device, for addresses and sizes that the host never sees.
#pragma once

#include "hopper/ring.cuh"

namespace gemmsmith::hopper {

#define SET_FIELD(field, value) \
  asm volatile("tensormap.replace.tile." field ", %1;" ::"r"(draft), value : "memory")
#define IN_SHARED(type) ".shared::cta.b1024." type " [%0]"

/// Called by one whole warp, which alone may use the map afterwards.
template <class Side>
DEVICE void build_map(TensorMap* map, const Matrix<const typename Side::Element>& matrix,
                      const Work& work) {
  constexpr int kElementBytes = sizeof *matrix.data;
  const int rows = work.end[Side::kId];
  i64 stride = (Side::kTransposed ? matrix.column : matrix.row) * kElementBytes;
#if __CUDACC_VER_MAJOR__ == 12 && __CUDACC_VER_MINOR__ < 5
  stride /= 16;  // These compilers take the field as it is stored.
#endif
  const u32 draft = shared_address(kMapDraftAt);
  shared_at<u32>(kMapDraftAt)[lane()] = 0;
  __syncwarp();
  if (lane() == 0) {
    SET_FIELD("global_address" IN_SHARED("b64"), "l"(matrix.data));
    SET_FIELD("rank" IN_SHARED("b32"), "r"(2 - 1));
    SET_FIELD("box_dim" IN_SHARED("b32") ", 0", "r"(kBoxElements<Side>));
    SET_FIELD("box_dim" IN_SHARED("b32") ", 1", "r"(Side::kTransposed ? 64 : Side::kRows));
    SET_FIELD("global_dim" IN_SHARED("b32") ", 0", "r"(Side::kTransposed ? rows : work.k));
    SET_FIELD("global_dim" IN_SHARED("b32") ", 1", "r"(Side::kTransposed ? work.k : rows));
    SET_FIELD("global_stride" IN_SHARED("b64") ", 0", "l"(stride));
    SET_FIELD("element_stride" IN_SHARED("b32") ", 0", "r"(1));
    SET_FIELD("element_stride" IN_SHARED("b32") ", 1", "r"(1));
    SET_FIELD("elemtype" IN_SHARED("b32"), "n"(kElementBytes / 2));  // u8, u16 or u32.
    SET_FIELD("interleave_layout" IN_SHARED("b32"), "n"(0));
    SET_FIELD("swizzle_mode" IN_SHARED("b32"), "n"(3));  // 128 bytes.
    SET_FIELD("fill_mode" IN_SHARED("b32"), "n"(0));     // Zeros.
  }
  __syncwarp();
  asm volatile(
      "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned"
      " [%0], [%1], 128;" ::"l"(map),
      "r"(draft)
      : "memory");
  asm volatile("fence.proxy.tensormap::generic.acquire.gpu [%0], 128;" ::"l"(map) : "memory");
  // The copy above travels as a bulk operation, and must have read the draft before it is reused.
  PTX("cp.async.bulk.commit_group;");
  wait_for_stores<0>();
  __syncwarp();
}

}  // namespace gemmsmith::hopper
