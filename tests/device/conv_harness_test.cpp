// The checker must pass a right convolution and fail a wrong one. Nothing here runs a kernel.
#include "harness/conv_check.h"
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
void imitate(const ConvWorkload& workload, const ConvWorkload& model, ConvRole result) {
  const ConvReference reference(model, result);
  const Type type = workload.problem().type;
  const Guarded& memory = workload.memory(result);
  for (std::int64_t i = 0; i < memory.bytes() / size_of(type); ++i) {
    encode(type, reference.at(reference.index(i)).value, memory.data() + i * size_of(type));
  }
}

TEST_CASE("The check of a convolution finds one bad element and any stray write", "[harness]") {
  const ConvWorkload workload(host(), line(bf16, 500), 64);
  const Guarded& dx = workload.memory(ConvRole::dx);
  const auto after = [&](std::byte* place, std::uint16_t bits, double multiply_adds = 1e9) {
    workload.reset();
    imitate(workload, workload, ConvRole::dx);
    if (place != nullptr) host().fill(place, bits, 2);
    return check(workload, ConvRole::dx, multiply_adds);
  };
  CHECK(after(nullptr, 0).ok());
  // The last position is the remainder, and no bound excuses the least value there.
  const Report remainder = after(dx.data() + (99 + 2 * 33 + 32) * 2, 1);
  CHECK(remainder.summary().starts_with(
      "1 of 49500 wrong (0 unwritten, 0 NaN) in sample 1, channel 2, position 32;"));
  const Report sampled = after(dx.data() + 2468, kOutputPoison, 1);
  CHECK((sampled.checked < 100 && sampled.unwritten == 1));
  CHECK(after(dx.data() - 2, 0).first_stray == -1);
  CHECK(after(dx.data() + dx.bytes(), 0).strays == 1);
  CHECK(after(workload.workspace().data() + 64, 0).workspace_overrun);
}

TEST_CASE("The check of a convolution tells TF32 products from exact ones", "[harness]") {
  const ConvWorkload exact(host(), line(f32, 2), 0), rough(host(), line(tf32, 2), 0, exact.setup());
  ConvSetup truncated = exact.setup();
  for (auto& [role, bytes] : truncated.values) {
    for (std::size_t i = 0; i < bytes.size(); i += 4) {
      bytes[i] = std::byte{0};
      bytes[i + 1] &= std::byte{0xe0};
    }
  }
  const ConvWorkload model(host(), line(f32, 2), 0, truncated);
  for (const ConvRole result : results_of(model.problem())) {
    imitate(exact, model, result);
    imitate(rough, model, result);
    CHECK_FALSE(check(exact, result, 1e9).ok());
    CHECK(check(rough, result, 1e9).ok());
  }
}

TEST_CASE("The check of a convolution misses no sample of a long sum", "[harness]") {
  const ConvWorkload workload(host(), line(tf32, 50'000), 0, {.period = 7});
  imitate(workload, ConvWorkload(host(), line(tf32, 49'999), 0, {.period = 7}), ConvRole::dweight);
  CHECK_FALSE(check(workload, ConvRole::dweight, 1e9).ok());
  imitate(workload, workload, ConvRole::dweight);
  CHECK(check(workload, ConvRole::dweight, 1e9).ok());
}

}  // namespace
}  // namespace gemmsmith::harness
