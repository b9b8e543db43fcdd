#include <bit>

#include "device/runner.h"
#include "support/catch.h"

namespace gemmsmith::test {
namespace {

// Every block brings the old bytes into its multiprocessor's L1, and lets the next kernel start.
// The first then waits for 2 ms, and only then copies. `bytes` is a multiple of 4.
constexpr const char* kCopyLate = R"(
.version 7.8
.target sm_90
.address_size 64
.visible .entry copy_late(.param .u64 to, .param .u64 from, .param .u64 bytes) {
  .reg .u64 %to, %from, %bytes, %offset, %step, %address, %now, %deadline;
  .reg .u32 %thread, %threads, %word, %seen;
  .reg .pred %more;
  ld.param.u64 %to, [to];
  ld.param.u64 %from, [from];
  ld.param.u64 %bytes, [bytes];
  mov.u32 %thread, %tid.x;
  mov.u32 %threads, %ntid.x;
  mul.wide.u32 %step, %threads, 4;
  mul.wide.u32 %offset, %thread, 4;
  mov.u32 %seen, %ctaid.x;
READ:
  setp.lt.u64 %more, %offset, %bytes;
  add.u64 %address, %to, %offset;
  @%more ld.global.ca.u32 %word, [%address];
  @%more or.b32 %seen, %seen, %word;
  add.u64 %offset, %offset, %step;
  @%more bra READ;
  griddepcontrol.launch_dependents;
  setp.ne.u32 %more, %seen, 0;
  @%more ret;
  mov.u64 %now, %globaltimer;
  add.u64 %deadline, %now, 2000000;
SLEEP:
  nanosleep.u32 10000;
  mov.u64 %now, %globaltimer;
  setp.lt.u64 %more, %now, %deadline;
  @%more bra SLEEP;
  mul.wide.u32 %offset, %thread, 4;
COPY:
  setp.lt.u64 %more, %offset, %bytes;
  @!%more ret;
  add.u64 %address, %from, %offset;
  ld.u32 %word, [%address];
  add.u64 %address, %to, %offset;
  st.u32 [%address], %word;
  add.u64 %offset, %offset, %step;
  bra COPY;
}
)";

}  // namespace

void run_after_late_write(const std::string& what, std::span<const std::byte> memory,
                          const harness::Work& work) {
  if (on_amd()) skip("no kernel starts early on AMD");
  const harness::Buffer saved = device().allocate(memory.size());
  device().copy(saved.get(), memory.data(), memory.size());
  const auto copy_late =
      gpu().load_kernel(kCopyLate, "copy_late", 256,
                        {std::bit_cast<std::uint64_t>(memory.data()),
                         std::bit_cast<std::uint64_t>(saved.get()), memory.size()});
  // A first launch may load its kernel, and wait for the device to do so.
  run_watched("copy_late alone", copy_late);

  device().fill(const_cast<std::byte*>(memory.data()), 0, memory.size());
  run_watched(what + " written late", [&](Stream stream) {
    copy_late(stream);
    work(stream);
  });
}

}  // namespace gemmsmith::test
