#include "device/conv_case.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "device/runner.h"
#include "device/watchdog.h"
#include "harness/conv_check.h"
#include "support/catch.h"
#include "util/parallel.h"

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

std::vector<std::string> try_precompile(const std::vector<ConvCase>& cases) {
  const Context& shared = context();
  std::vector<std::string> errors(cases.size());
  run_in_parallel(std::ssize(cases), [&](std::int64_t i) {
    try {
      shared.precompile_conv(cases[i].problem, cases[i].options);
    } catch (const Error& error) {
      errors[i] = abridge(error.what());
    }
  });
  return errors;
}

std::vector<std::string> find_faults(const std::string& label, const ConvCase& c) {
  std::vector<std::string> faults;
  try {
    const Conv conv = context().compile_conv(c.problem, c.options);
    const ConvWorkload workload = make_workload(conv, c);
    launch(label, conv, workload);
    for (const ConvRole result : harness::results_of(c.problem)) {
      if (std::string fault = find_fault(workload, result); !fault.empty()) {
        faults.push_back(std::move(fault));
      }
    }
  } catch (const Error& error) {
    faults.push_back(abridge(error.what()));
  }
  return faults;
}

}  // namespace

std::string describe(const ConvCase& c) {
  const ConvProblem& p = c.problem;
  std::string text =
      fmt::format("--batch {} --in-channels {} --out-channels {} --size {} --kernel {} --dtype {}",
                  c.setup.batch.value_or(p.batch.max), p.in_channels, p.out_channels,
                  fmt::join(p.size, "x"), fmt::join(p.kernel, "x"), name(p.type));
  if (p.batch.min != p.batch.max) text += fmt::format(" --max-batch {}", p.batch.max);
  if (p.transposed) text += " --transposed";
  if (p.channels_last) text += " --channels-last";
  if (p.bias) text += " --with-bias";
  if (p.gradients) text += " --gradients";
  if (c.options.static_weights) text += " --static-weights";
  if (!c.options.dependent_launch) text += " --no-dependent-launch";
  if (c.options.max_sms != 0) text += fmt::format(" --max-sms {}", c.options.max_sms);
  if (c.options.max_threads != 0) text += fmt::format(" --threads {}", c.options.max_threads);
  for (const auto& [role, elements] : c.setup.misalign) {
    text += fmt::format(" ({} misaligned by {})", name(role), elements);
  }
  return text;
}

ConvCase random_conv(Random& random) {
  const bool round = random.chance(0.5);
  ConvCase c{
      .problem = {.in_channels = random_channels(random, round),
                  .out_channels = random_channels(random, round),
                  .transposed = random.chance(0.5),
                  .channels_last = random.chance(0.5),
                  .type = random.pick({bf16, f16, tf32, f32}),
                  .bias = random.chance(0.5),
                  .gradients = random.chance(0.9)},
      .setup = {.seed = random.next()},
      .options = {.static_weights = random.chance(0.3), .dependent_launch = random.chance(0.9)}};
  choose_sizes(random, round, c.problem);

  const std::int64_t batch = random.chance(0.06) ? 0 : random.pick({1, 1, 2, 3, 5, 9});
  c.setup.batch = batch;
  c.problem.batch = random.chance(0.5) ? up_to(batch + random.pick({0, 1, 1000})) : batch;
  if (random.chance(0.2))
    (on_gpu() ? c.options.max_sms : c.options.max_threads) = random.between(1, 7);
  if (random.chance(0.25)) {
    for (const auto& roles : {harness::inputs_of(c.problem), harness::results_of(c.problem)}) {
      for (const ConvRole role : roles) {
        if (random.chance(0.4)) c.setup.misalign[role] = random.pick({1, 1, 2, 3, 4});
      }
    }
  }
  return c;
}

void precompile(const std::vector<ConvCase>& cases) {
  for (std::size_t i = 0; const std::string& error : try_precompile(cases)) {
    if (!error.empty()) FAIL(describe(cases[i]) << ": " << error);
    ++i;
  }
  if (settings().precompile) skip("only precompiled");
}

ConvWorkload make_workload(const Conv& conv, const ConvCase& c) {
  harness::ConvSetup setup = c.setup;
  setup.guard_bands = !settings().sanitize;
  return {device(), c.problem, conv.workspace_bytes(), setup};
}

void launch(const std::string& label, const Conv& conv, const ConvWorkload& workload) {
  run_watched(label, [&](Stream stream) {
    conv.forward(workload.args(), stream);
    if (workload.problem().gradients) conv.backward(workload.gradient_args(), stream);
  });
}

std::string find_fault(const ConvWorkload& workload, ConvRole result) {
  const harness::Report report = harness::check(workload, result, on_gpu() ? 8e6 : 4e6);
  return report.ok() ? "" : fmt::format("{}: {}", name(result), report.summary());
}

void expect_right(const std::vector<ConvCase>& cases, std::int64_t first) {
  const std::vector<std::string> errors = try_precompile(cases);
  int failed = 0;
  for (std::int64_t i = 0; i < std::ssize(cases); ++i) {
    const std::string label = fmt::format("convolution {}, {}", first + i, describe(cases[i]));
    std::vector<std::string> faults;
    if (!errors[i].empty()) faults = {errors[i]};
    if (faults.empty() && !settings().precompile) faults = find_faults(label, cases[i]);
    for (const std::string& fault : faults) print_line(fmt::format("FAIL {}: {}", label, fault));
    if (faults.empty() && settings().verbose) print_line("ok " + label);
    failed += faults.empty() ? 0 : 1;
  }
  CHECK(failed == 0);
  if (settings().precompile) skip("only precompiled");
}

}  // namespace gemmsmith::test
