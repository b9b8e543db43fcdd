// Fixes part of a schedule, and lets the planner fill in the rest. Planning needs no GPU.
#include <gemmsmith/gemmsmith.hpp>
#include <iostream>

namespace gs = gemmsmith;

int main() {
  const gs::Context context({.target = "sm_90a"});
  const gs::Problem problem{.m = 4096, .n = 4096, .k = 4096, .a = gs::bf16};

  // `compile` takes the same options.
  gs::Options options{.schedule = {.tile = gs::Tile{128, 256, 64}, .cluster = 2}};
  const gs::Kernel kernel = context.plan(problem, options).front();
  std::cout << kernel.schedule.stages.value_or(0) << " stages in " << kernel.shared_bytes
            << " B of shared memory. " << kernel.reason << '\n';

  // What cannot be honoured is refused, and never changed in silence.
  options.schedule.stages = 6;
  try {
    context.precompile(problem, options);
  } catch (const gs::Error& error) {
    std::cout << "Refused: " << error.what() << '\n';
  }
}
