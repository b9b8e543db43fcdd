// The checker must pass a right convolution and fail a wrong one. Nothing here runs a kernel.
#include "harness/conv_reference.h"
#include "support/catch.h"

namespace gemmsmith::harness {
namespace {

Device& host() {
  static const auto device = open_device("cpu");
  return *device;
}

ConvProblem line(Type type, std::int64_t batch) {
  return {.batch = batch,
          .in_channels = 3,
          .out_channels = 4,
          .size = {33},
          .kernel = {2},
          .type = type,
          .gradients = true};
}

// Plays a kernel that writes to `workload` what is right for `model`.
void imitate(const Workload& workload, const Workload& model, Slot result) {
  const ConvReference reference(model, result);
  const Type type = workload.placement(result).type;
  for (std::int64_t i = 0, end = std::ssize(workload.read(result)) / size_of(type); i < end; ++i) {
    encode(type, reference.at(reference.index(i)).value,
           workload.address(result) + i * size_of(type));
  }
}

TEST_CASE("The check of a convolution finds one bad element and any stray write", "[harness]") {
  Workload workload(host(), line(bf16, 500));
  std::byte *dx = workload.address(ConvRole::dx), *workspace = workload.workspace(64);
  const auto after = [&](std::byte* place, std::uint16_t bits, double budget = Workload::kBudget) {
    workload.reset();
    imitate(workload, workload, ConvRole::dx);
    if (place != nullptr) host().fill(place, bits, 2);
    return workload.check(workload.passes().at(1), budget);
  };
  CHECK(after(nullptr, 0).ok());
  // The last position is the remainder, and no bound excuses the least value there.
  const Report remainder = after(dx + (99 + 2 * 33 + 32) * 2, 1);
  CHECK(remainder.summary().starts_with(
      "1 of 49500 wrong (0 unwritten, 0 NaN) in sample 1, channel 2, position 32;"));
  const Report sampled = after(dx + 2468, kOutputPoison, 1);
  CHECK((sampled.checked < 100 && sampled.unwritten == 1));
  CHECK(after(dx - 2, 0).first_stray == -1);
  CHECK(after(dx + 2 * 49500, 0).strays == 1);
  CHECK(after(workspace + 64, 0).workspace_overrun);
}

TEST_CASE("The check of a convolution tells TF32 products from exact ones", "[harness]") {
  const Workload exact(host(), line(f32, 2));
  Setup given;
  for (const Slot slot : {ConvRole::x, ConvRole::weight, ConvRole::dy})
    given.values[slot] = exact.read(slot);
  const Workload rough(host(), line(tf32, 2), given);
  Setup truncated = given;
  for (auto& [slot, bytes] : truncated.values) {
    for (std::size_t i = 0; i < bytes.size(); i += 4) {
      bytes[i] = std::byte{0};
      bytes[i + 1] &= std::byte{0xe0};
    }
  }
  const Workload model(host(), line(f32, 2), truncated);
  for (const Pass& pass : model.passes()) {
    imitate(exact, model, pass.result);
    imitate(rough, model, pass.result);
    CHECK_FALSE(exact.check(pass).ok());
    CHECK(rough.check(pass).ok());
  }
}

TEST_CASE("The check of a convolution misses no sample of a long sum", "[harness]") {
  const Workload workload(host(), line(tf32, 50'000), {.period = 7});
  imitate(workload, Workload(host(), line(tf32, 49'999), {.period = 7}), ConvRole::dweight);
  CHECK_FALSE(workload.check(workload.passes().at(2)).ok());
  imitate(workload, workload, ConvRole::dweight);
  CHECK(workload.check(workload.passes().at(2)).ok());
}

}  // namespace
}  // namespace gemmsmith::harness
