// Vectors overhang odd sizes. Here a byte read or written past any buffer's end is a crash.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <list>
#include <span>

#include "cpu/fixture.h"
#include "cpu/grid.h"
#include "ops/gemm/product.h"
#include "support/scratch.h"

namespace gemmsmith::cpu {
namespace {

// Zeros, which end where a page with no access begins.
class Fenced {
 public:
  explicit Fenced(std::size_t size) : room_(round_up(size, page_)) {
    void* mapping =
        mmap(nullptr, room_ + page_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(mapping != MAP_FAILED);
    start_ = static_cast<std::byte*>(mapping);
    REQUIRE(mprotect(start_ + room_, page_, PROT_NONE) == 0);
    bytes = {start_ + room_ - size, size};
  }
  Fenced(const Fenced&) = delete;
  Fenced& operator=(const Fenced&) = delete;
  ~Fenced() { munmap(start_, room_ + page_); }

  std::span<std::byte> bytes;

 private:
  std::size_t page_ = sysconf(_SC_PAGESIZE), room_;
  std::byte* start_;
};

void run_fenced(const KernelSpec& spec, const Machine& machine) {
  const Matmul& p = spec.problem;
  const std::int64_t m = p.m.max;
  std::list<Fenced> buffers;
  const auto buffer = [&](Role role) -> std::byte* {
    const Operand x = operand(p, role, {m, m, p.n, p.k});
    if (!x.present) return nullptr;
    return buffers.emplace_back(x.rows * x.columns * size_of(x.type)).bytes.data();
  };
  Args args{.a = buffer(Role::a),
            .b = buffer(Role::b),
            .c = buffer(Role::c),
            .scale_a = buffer(Role::scale_a),
            .scale_b = buffer(Role::scale_b),
            .bias = buffer(Role::bias)};
  for (std::size_t i = 0; i < p.operands.size(); ++i) args.operands[i] = buffer(named_role(i));
  args.scale_d = buffer(Role::scale_d);
  args.d = buffer(Role::d);
  const std::span<std::byte> d = buffers.back().bytes;
  const Fenced scratch(spec.scratch.bytes);
  // As floats these are NaN, so nothing left in scratch memory may reach D.
  std::ranges::fill(d, std::byte{0xFF});
  std::ranges::fill(scratch.bytes, std::byte{0xFF});

  const LoadedObject object(
      compile_with_llvm({"kernel", emit(spec), architecture_for(machine), {}}));
  const EntryPoints code = object.entry_points(spec);
  const Call call = resolve(p, by_slot(args));
  ProductCursor cursor(p, call);
  const Product& product = *cursor.product();
  const Grid grid(spec, product.shape, 1);
  for (std::int64_t i = 0; i < grid.size(); ++i) {
    compute_block(spec, code, product, grid[i], scratch.bytes.data());
  }
  CHECK(std::ranges::count(d, std::byte{0}) == std::ssize(d));
}

TEST_CASE("CPU kernels stay inside their operands and their scratch memory") {
  skip_without_llvm();
  // The CPU's own vectors, and those whose words hold the most elements.
  const test::ScopedVariable isa("GEMMSMITH_CPU_ISA", GENERATE("", "avx512bf16"));
  const Machine machine = host_machine();
  const auto run_each_kind = [&](std::int64_t m, std::int64_t n, std::int64_t k,
                                 std::optional<Tile> tile) {
    for (const Problem& given : each_kind(m, n, k)) {
      const Matmul problem = lower(given);
      if (tile && writes_scales(problem)) tile->n = inseparable_rows(problem);
      for (const bool swap : {false, true}) {
        const KernelSpec spec =
            plan(problem, {.schedule = {.tile = tile, .swap = swap}}, machine).front().spec;
        INFO(label(spec));
        run_fenced(spec, machine);
      }
    }
  };
  run_each_kind(3, 5, 7, std::nullopt);
  run_each_kind(7, 64, 33, std::nullopt);
  run_each_kind(19, 531, 2181, std::nullopt);
  run_each_kind(11, 131, 301, Tile{3, 70, 128});
}

}  // namespace
}  // namespace gemmsmith::cpu
