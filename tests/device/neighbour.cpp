// A kernel that runs beside ours, as a server's communication kernels do.
#include <utility>

#include "device/runner.h"

namespace gemmsmith::test {
namespace {

// All lanes of a warp read one bank, so that each load takes 32 turns.
constexpr const char* kFlood = R"(
.version 7.8
.target sm_80
.address_size 64
.visible .entry flood(.param .u64 nanoseconds) {
  .shared .align 4 .b8 words[4096];
  .reg .u64 %now, %deadline;
  .reg .u32 %at, %lane, %word<8>;
  .reg .pred %more;
  mov.u32 %at, words;
  mov.u32 %lane, %laneid;
  mad.lo.u32 %at, %lane, 128, %at;
  ld.param.u64 %deadline, [nanoseconds];
  mov.u64 %now, %globaltimer;
  add.u64 %deadline, %now, %deadline;
AGAIN:
  ld.volatile.shared.u32 %word0, [%at];
  ld.volatile.shared.u32 %word1, [%at + 4];
  ld.volatile.shared.u32 %word2, [%at + 8];
  ld.volatile.shared.u32 %word3, [%at + 12];
  ld.volatile.shared.u32 %word4, [%at + 16];
  ld.volatile.shared.u32 %word5, [%at + 20];
  ld.volatile.shared.u32 %word6, [%at + 24];
  ld.volatile.shared.u32 %word7, [%at + 28];
  mov.u64 %now, %globaltimer;
  setp.lt.u64 %more, %now, %deadline;
  @%more bra AGAIN;
}
)";

}  // namespace

harness::Work beside_neighbour(harness::Work work) {
  // These are made for each use, since they belong to whichever CUDA context is current.
  return [flood = gpu().load_kernel(kFlood, "flood", 128, {500'000}),
          own_stream = gpu().create_stream(), work = std::move(work)](Stream stream) {
    flood(own_stream.get());
    work(stream);
  };
}

}  // namespace gemmsmith::test
