#include <array>
#include <cstring>
#include <vector>

#include "ops/gemm/product.h"
#include "problems.h"

namespace gemmsmith::test {
namespace {

using Table = std::vector<std::int32_t>;

std::array<float, 2> memory;
float* const kData = memory.data();
void* const kOdd = reinterpret_cast<char*>(kData) + 1;
const Args kArgs{.m = 4, .a = kData, .b = kData, .d = kData};
const Group kGroup{.m = 64, .n = 200, .k = 300, .a = kData, .b = kData, .d = kData};

class HostMemory : public Launcher {
  void launch(const Call& /*call*/, Stream /*stream*/) const override { FAIL("a check launched"); }
  void read(void* host, const void* device, std::size_t bytes, Stream /*stream*/) const override {
    std::memcpy(host, device, bytes);
  }
};

void check(const Problem& given, const Args& args) {
  const Matmul problem = lower(given);
  check_tables(problem, resolve(problem, by_slot(args)), HostMemory(), nullptr);
}

void check_experts(const Table& ends, const Table& gather = {}, const Table& scatter = {}) {
  Problem problem = batch_of_four(Form::experts);
  Args args = with(kArgs, &Args::ends, ends.data());
  problem.gather = !gather.empty();
  problem.scatter = !scatter.empty();
  if (problem.gather) args.gather = {gather.data(), 2};
  if (problem.scatter) args.scatter = {scatter.data(), 9};
  check(problem, args);
}

TEST_CASE("The checking mode finds ends that would be clamped") {
  CHECK_NOTHROW(check_experts({0, 3, 3, 4}));
  CHECK_NOTHROW(check_experts({0, 0, 0, 0}));
  CHECK_REJECTED(check_experts({-1, 3, 3, 4}), "ends[0] is -1");
  CHECK_REJECTED(check_experts({0, 3, 2, 4}), "ends[2] is 2", "from 3 to 4");
  CHECK_REJECTED(check_experts({0, 3, 3, 5}), "ends[3] is 5");
}

TEST_CASE("The checking mode finds bad row indices among the rows in use") {
  const Table ends{1, 2, 3, 3};
  CHECK_NOTHROW(check_experts(ends, {1, 1, 0, -7}, {8, 0, 3, 8}));
  CHECK_REJECTED(check_experts(ends, {1, 2, 0, 0}), "gather.index[1] is 2", "from 0 to 1");
  CHECK_REJECTED(check_experts(ends, {}, {0, 1, -1, 2}), "scatter.index[2] is -1", "from 0 to 8");
  CHECK_REJECTED(check_experts(ends, {}, {5, 1, 5, 2}), "names row 5 twice");
}

TEST_CASE("The checking mode finds counts that would be clamped") {
  const auto masked = [](const Table& counts) {
    check(batch_of_four(Form::masked), with(kArgs, &Args::counts, counts.data()));
  };
  CHECK_NOTHROW(masked({4, 0, 1, 4}));
  CHECK_REJECTED(masked({4, 0, 1, 5}), "counts[3] is 5", "from 0 to 4");
  CHECK_REJECTED(masked({-1, 0, 1, 4}), "counts[0] is -1");
}

TEST_CASE("The checking mode finds bad addresses") {
  const auto pointers = [](void* last_b) {
    std::array<void*, 4> good{kData, kData, kData, kData}, b{kData, kData, kData, last_b};
    check(batch_of_four(Form::pointers), {.m = 4, .a = &good, .b = &b, .d = &good});
  };
  CHECK_NOTHROW(pointers(kData));
  CHECK_REJECTED(pointers(nullptr), "b[3] is 0x0", "bf16 [200, 300]");
  CHECK_REJECTED(pointers(kOdd), "b[3] is 0x", "aligned");
}

TEST_CASE("The checking mode names the group that would be skipped") {
  const auto groups = [](const Group& third, const Problem& problem = dense()) {
    const std::array<Group, 4> table{Group{}, Group{}, third, Group{}};
    check(batch_of_four(Form::groups, problem), {.groups = table.data()});
  };
  CHECK_NOTHROW(groups(with(kGroup, &Group::a_stride, 301)));
  CHECK_REJECTED(groups(with(kGroup, &Group::m, 65)), "groups[2]", "65, 200 and 300");
  CHECK_REJECTED(groups(with(kGroup, &Group::n, 201)), "64, 201 and 300");
  CHECK_REJECTED(groups(with(kGroup, &Group::k, -1)), "64, 200 and -1");
  CHECK_REJECTED(groups(with(kGroup, &Group::b, nullptr)), "b is at 0x0", "bf16 [200, 300]");
  CHECK_REJECTED(groups(with(kGroup, &Group::d, kOdd)), "d is at 0x");
  CHECK_REJECTED(groups(with(kGroup, &Group::a_stride, 299)), "a_stride is 299", "Use 300 to");
  CHECK_REJECTED(groups(with(kGroup, &Group::d_stride, INT64_MAX)), "d_stride is 9223");
  CHECK_REJECTED(groups(kGroup, scaled(Scaling::block)), "scale_a is at 0x0", "f32 [64, 3]");
  CHECK_REJECTED(groups(kGroup, with(dense(), &Problem::beta, 1)), "c is at 0x0");
}

TEST_CASE("The checking mode names a group whose gated halves cut a block of scales") {
  Problem problem = with(batch_of_four(Form::groups, scaled(Scaling::block)), &Problem::n, 512);
  problem.epilogue = "gate * up";
  Group group = with(kGroup, &Group::n, 256);
  group.scale_a = group.scale_b = kData;
  std::array<Group, 4> table{group, group, group, group};
  CHECK_NOTHROW(check(problem, {.groups = table.data()}));
  table[1].n = 192;
  CHECK_ERROR(check(problem, {.groups = table.data()}), Status::unsupported, "groups[1].n is 192",
              "block_1x128");
}

TEST_CASE("A group needs only the operands that it touches") {
  const Matmul problem = lower(batch_of_four(Form::groups));
  CHECK_FALSE(find_fault(problem, {.m = 0, .n = 5, .k = 5}));
  CHECK_FALSE(find_fault(problem, {.m = 5, .n = 0, .k = 5}));
  CHECK_FALSE(find_fault(problem, {.m = 5, .n = 5, .k = 0, .d = kData}));
  CHECK(find_fault(problem, {.m = 5, .n = 5, .k = 0}));
}

}  // namespace
}  // namespace gemmsmith::test
