#include <algorithm>

#include "device/random_case.h"
#include "device/settings.h"

namespace gemmsmith::test {
namespace {

using harness::Random;

// Round sizes take the fast paths of a GPU, so half of the cases have nothing else.
std::int64_t random_channels(Random& random, bool round) {
  if (round || random.chance(0.3)) return random.pick({8, 16, 24, 48, 64, 96, 192, 272});
  return random.chance(0.5) ? random.pick({1, 2, 3, 4, 15}) : random.between(5, 150);
}

void choose_sizes(Random& random, bool round, ConvProblem& p) {
  constexpr std::int64_t kMostFeatures = 2400, kMostElements = 1 << 18;
  const std::int64_t dims = random.between(1, 3);
  std::int64_t features = p.transposed ? p.out_channels : p.in_channels, patches = 1;
  p.size.resize(dims);
  p.kernel.resize(dims);
  // The innermost axis goes first, since it matters most and the others get what room is left.
  for (std::int64_t axis = dims - 1; axis >= 0; --axis) {
    std::int64_t kernel =
        round ? random.pick({1, 2, 2, 4, 8, 16}) : random.pick({1, 2, 3, 4, 5, 7, 14});
    if (features * kernel > kMostFeatures) kernel = 1;
    features *= kernel;
    const std::int64_t room =
        kMostElements / patches / std::max({features, p.in_channels, p.out_channels});
    std::int64_t grid = round ? random.pick({1, 4, 8, 16, 32, 64}) : random.between(1, 24);
    if (dims == 1) grid *= random.pick({1, 5, 16});
    while (grid > std::max<std::int64_t>(room, 1)) grid /= 2;
    patches *= grid;
    const std::int64_t remainder =
        random.chance(round ? 0.1 : 0.5) ? random.between(0, kernel - 1) : 0;
    p.kernel[axis] = kernel;
    p.size[axis] = p.transposed ? grid : grid * kernel + remainder;
  }
}

}  // namespace

ConvCase random_conv(Random& random) {
  const bool round = random.chance(0.5);
  ConvCase c{
      .problem = {.in_channels = random_channels(random, round),
                  .out_channels = random_channels(random, round),
                  .transposed = random.chance(0.5),
                  .channels_last = random.chance(0.5),
                  .type = random.pick({bf16, f16, tf32, f32}),
                  .bias = random.chance(0.5),
                  .gradients = random.chance(0.9),
                  .weight_channels_last = random.chance(0.4)},
      .options = {.static_weights = random.chance(0.3), .dependent_launch = random.chance(0.9)}};
  c.setup.seed = random.next();
  choose_sizes(random, round, c.problem);

  const std::int64_t batch = random.chance(0.06) ? 0 : random.pick({1, 1, 2, 3, 5, 9});
  c.setup.batch = batch;
  c.problem.batch = random.chance(0.5) ? up_to(batch + random.pick({0, 1, 1000})) : batch;
  if (random.chance(0.2))
    (on_gpu() ? c.options.max_sms : c.options.max_threads) = random.between(1, 7);
  if (random.chance(0.25)) {
    for (const TensorInfo& x : Signature({.problem = c.problem}).tensors()) {
      if (random.chance(0.4)) c.setup.misalign[x.slot] = random.pick({1, 1, 2, 3, 4});
    }
  }
  return c;
}

}  // namespace gemmsmith::test
