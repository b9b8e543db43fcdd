#include "device/runner.h"

#include <fmt/format.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "device/neighbour.h"
#include "device/watchdog.h"
#include "support/catch.h"
#include "util/parallel.h"

namespace gemmsmith::test {
namespace {

void launch_watched(const std::string& what, const Gemm& gemm, Workload& workload) {
  const Args args = workload.args(gemm);
  run_watched(what, [&](Stream stream) { gemm.launch(args, stream); });
}

bool repeats_exactly(const std::string& what, const Gemm& gemm, Workload& workload) {
  constexpr std::size_t kLargestRepeated = std::size_t{32} << 20;
  if (settings().sanitize || workload.memory(Role::d).size() > kLargestRepeated) return true;
  const auto outputs = [&] {
    const bool scaled = uses(workload.problem(), Role::scale_d);
    return std::pair(workload.download(Role::d),
                     scaled ? workload.download(Role::scale_d) : Bytes{});
  };
  const auto first = outputs();
  for (int repeat = 0; repeat < (settings().neighbour ? 4 : 1); ++repeat) {
    workload.reset();
    launch_watched(what + " (again)", gemm, workload);
    if (outputs() != first) return false;
  }
  return true;
}

}  // namespace

std::string abridge(std::string message) {
  constexpr std::size_t kLongest = 600;
  if (settings().verbose) return message;
  std::ranges::replace(message, '\n', ' ');
  return message.substr(0, kLongest);
}

harness::Device& device() {
  if (settings().precompile) skip("only precompiled");
  static std::unique_ptr<harness::Device> opened;
  try {
    if (!opened) opened = harness::open_device(settings().target);
  } catch (const Error& error) {
    if (error.status() != Status::unavailable) throw;
    skip(error.what());
  }
  return *opened;
}

harness::Gpu& gpu() {
  if (!on_gpu()) skip("needs a GPU target");
  return dynamic_cast<harness::Gpu&>(device());
}

const Context& context() {
  if (!settings().precompile) device();
  static const Context shared({.target = settings().target, .warn = print_line});
  return shared;
}

std::vector<std::optional<std::string>> try_precompile(const std::vector<Case>& cases) {
  const Context& shared = context();
  std::vector<std::optional<std::string>> errors(cases.size());
  run_in_parallel(std::ssize(cases), [&](std::int64_t i) {
    try {
      shared.precompile(cases[i].problem, cases[i].options);
    } catch (const Error& error) {
      errors[i] = abridge(error.what());
    }
  });
  return errors;
}

void precompile(const std::vector<Case>& cases) {
  std::string errors;
  for (std::size_t i = 0; const auto& error : try_precompile(cases)) {
    if (error) errors += fmt::format("{}: {}\n", describe(cases[i]), *error);
    ++i;
  }
  if (!errors.empty()) FAIL(errors);
  if (settings().precompile) skip("only precompiled");
}

Gemm compile(const Case& c) {
  if (settings().precompile) precompile({c});
  return context().compile(c.problem, c.options);
}

Workload make_workload(const Case& c) {
  harness::Setup setup = c.setup;
  setup.guard_bands = !settings().sanitize;
  return {device(), c.problem, setup};
}

void run_watched(const std::string& what, const harness::Work& work) {
  const harness::OwnedStream stream = device().create_stream();
  const harness::Work started = settings().neighbour ? beside_neighbour(work) : work;
  const Watchdog watchdog(what);
  std::exception_ptr refusal;
  try {
    started(stream.get());
  } catch (const Error&) {
    refusal = std::current_exception();
  }
  try {
    device().synchronize();
  } catch (const Error& error) {
    // After a kernel's fault, CUDA fails every call that the process makes.
    abandon(what, error.what());
  }
  if (refusal) std::rethrow_exception(refusal);
}

harness::Report check_result(const Workload& workload) {
  return harness::check(workload, on_gpu() ? 2e9 : 2e8);
}

std::string describe_planned(const Case& c) {
  const std::int64_t m = c.setup.m.value_or(c.problem.m.max);
  const auto holds_m = [&](Range range) { return range.min <= m && m <= range.max; };
  Case planned = c;
  for (const Kernel& kernel : context().plan(c.problem, c.options)) {
    if (std::ranges::any_of(kernel.serves, holds_m)) planned.options.schedule = kernel.schedule;
  }
  return describe(planned);
}

std::optional<std::string> find_failure(const std::string& label, const Gemm& gemm, const Case& c) {
  try {
    Workload workload = make_workload(c);
    launch_watched(label, gemm, workload);
    const harness::Report report = check_result(workload);
    if (!report.ok()) return report.summary();
    if (!repeats_exactly(label, gemm, workload)) return "a later launch gave other bits";
    if (settings().verbose) print_line(fmt::format("ok {}: {}", label, report.summary()));
  } catch (const Error& error) {
    return abridge(error.what());
  }
  return std::nullopt;
}

void expect_right(const Workload& workload) {
  const harness::Report report = check_result(workload);
  INFO(describe({workload.problem(), {}, workload.setup()}) << ": " << report.summary());
  CHECK(report.ok());
}

void expect_right(const Gemm& gemm, Workload& workload) {
  launch_watched(describe({workload.problem(), {}, workload.setup()}), gemm, workload);
  expect_right(workload);
}

void expect_right(const Gemm& gemm, const Case& c) {
  const std::string label = describe_planned(c);
  INFO(label);
  const std::optional<std::string> failure = find_failure(label, gemm, c);
  INFO(failure.value_or(""));
  CHECK_FALSE(failure.has_value());
}

void expect_right(const std::vector<Case>& cases) {
  const auto errors = try_precompile(cases);
  for (std::size_t i = 0; i < cases.size(); ++i) {
    if (errors[i]) {
      FAIL_CHECK(describe(cases[i]) << ": " << *errors[i]);
    } else if (!settings().precompile) {
      expect_right(compile(cases[i]), cases[i]);
    }
  }
  if (settings().precompile) skip("only precompiled");
}

Bytes last_rows(const Bytes& matrix, std::int64_t rows, std::int64_t of) {
  return {matrix.end() - std::ssize(matrix) / of * rows, matrix.end()};
}

Options split_k(int parts) {
  return {.schedule = {.split_k = on_gpu() ? std::optional(parts) : std::nullopt}};
}

}  // namespace gemmsmith::test
