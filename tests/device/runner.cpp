#include "device/runner.h"

#include <fmt/format.h>

#include <algorithm>
#include <memory>

#include "device/watchdog.h"
#include "harness/shortcuts.h"
#include "support/catch.h"
#include "util/parallel.h"

namespace gemmsmith::test {
namespace {

// The later launches find the workspace as the first left it.
bool repeats_exactly(const std::string& what, const Operation& operation, Workload& workload) {
  constexpr std::size_t kLargestRepeated = std::size_t{32} << 20;
  std::vector<Slot> results = workload.slots();
  std::erase_if(results,
                [&](Slot slot) { return workload.info(slot).use != TensorInfo::Use::written; });
  const auto is_large = [&](Slot slot) { return workload.memory(slot).size() > kLargestRepeated; };
  if (settings().sanitize || std::ranges::any_of(results, is_large)) return true;
  const auto download = [&] {
    std::vector<Bytes> all(results.size());
    std::ranges::transform(results, all.begin(),
                           [&](Slot slot) { return workload.download(slot); });
    return all;
  };
  const std::vector<Bytes> first = download();
  for (int repeat = 0; repeat < (settings().neighbour ? 4 : 1); ++repeat) {
    workload.reset();
    run_watched(what + " (again)", work_of(operation, workload));
    if (download() != first) return false;
  }
  return true;
}

std::string label_of(const Workload& workload) {
  return describe({{.problem = workload.any_problem()}, workload.setup()});
}

void expect_no_failure(const Operation& operation, const AnyCase& c) {
  const std::string label = describe_planned(c);
  INFO(label);
  const std::optional<std::string> failure = find_failure(label, operation, c);
  INFO(failure.value_or(""));
  CHECK_FALSE(failure.has_value());
}

// One line, unless the tests are verbose: a compiler's log may run to pages.
std::string abridge(std::string message) {
  constexpr std::size_t kLongest = 600;
  if (settings().verbose) return message;
  std::ranges::replace(message, '\n', ' ');
  return message.substr(0, kLongest);
}

}  // namespace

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

std::vector<std::optional<std::string>> try_precompile(const std::vector<AnyCase>& cases) {
  const Context& shared = context();
  std::vector<std::optional<std::string>> errors(cases.size());
  run_in_parallel(std::ssize(cases), [&](std::int64_t i) {
    try {
      shared.precompile_operation(cases[i].request);
    } catch (const Error& error) {
      errors[i] = abridge(error.what());
    }
  });
  return errors;
}

void precompile_each(const std::vector<AnyCase>& cases) {
  std::string errors;
  for (std::size_t i = 0; const auto& error : try_precompile(cases)) {
    if (error) errors += fmt::format("{}: {}\n", describe(cases[i]), *error);
    ++i;
  }
  if (!errors.empty()) FAIL(errors);
  if (settings().precompile) skip("only precompiled");
}

Gemm compile(const Case& c) {
  if (settings().precompile) precompile_each({c});
  return context().compile(c.problem, c.options);
}

Workload make_workload(const AnyCase& c) {
  harness::Setup setup = c.setup;
  setup.guard_bands = !settings().sanitize;
  setup.shortcuts = harness::shortcuts_of(context(), c.request, setup);
  return {device(), c.request.problem, setup};
}

harness::Work work_of(const Operation& operation, Workload& workload) {
  return [operation, args = workload.args(operation)](Stream stream) {
    operation.launch(args, stream);
  };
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

double budget(const Workload& workload) {
  if (!on_gpu()) return 2e8;
  // A convolution has up to four results.
  return std::holds_alternative<ConvProblem>(workload.any_problem()) ? 4e8 : 2e9;
}

std::string describe_planned(const AnyCase& c) {
  const auto* problem = std::get_if<Problem>(&c.request.problem);
  if (problem == nullptr) return describe(c);
  const std::int64_t m = c.setup.m.value_or(problem->m.max);
  const auto holds_m = [&](Range range) { return range.min <= m && m <= range.max; };
  AnyCase planned = c;
  for (const Kernel& kernel : context().plan(*problem, c.request.options)) {
    if (std::ranges::any_of(kernel.serves, holds_m))
      planned.request.options.schedule = kernel.schedule;
  }
  return describe(planned);
}

std::optional<std::string> find_failure(const std::string& label, const Operation& operation,
                                        const AnyCase& c) {
  try {
    Workload workload = make_workload(c);
    run_watched(label, work_of(operation, workload));
    const harness::Report report = workload.check(budget(workload));
    if (!report.ok()) return report.summary();
    if (!repeats_exactly(label, operation, workload)) return "a later launch gave other bits";
    if (settings().verbose) print_line(fmt::format("ok {}: {}", label, report.summary()));
  } catch (const Error& error) {
    return abridge(error.what());
  }
  return std::nullopt;
}

void expect_right(const Workload& workload) {
  const harness::Report report = workload.check(budget(workload));
  INFO(label_of(workload) << ": " << report.summary());
  CHECK(report.ok());
}

void expect_right(const Operation& operation, Workload& workload) {
  run_watched(label_of(workload), work_of(operation, workload));
  expect_right(workload);
}

void expect_right(const Gemm& gemm, const Case& c) { expect_no_failure(gemm, c); }

Checked checked(const Case& c) {
  Checked x{compile(c), make_workload(c)};
  expect_right(x.gemm, x.workload);
  return x;
}

void expect_each_right(const std::vector<AnyCase>& cases, std::int64_t first) {
  const auto errors = try_precompile(cases);
  for (std::int64_t i = 0; i < std::ssize(cases); ++i) {
    INFO("case " << first + i);
    if (errors[i]) {
      FAIL_CHECK(describe(cases[i]) << ": " << *errors[i]);
    } else if (!settings().precompile) {
      expect_no_failure(context().compile_operation(cases[i].request), cases[i]);
    }
  }
  if (settings().precompile) skip("only precompiled");
}

Options split_k(int parts) {
  return {.schedule = {.split_k = on_gpu() ? std::optional(parts) : std::nullopt}};
}

}  // namespace gemmsmith::test
