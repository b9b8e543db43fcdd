#include "cli/command.h"
#include "cli/conv_job.h"
#include "cli/report.h"
#include "harness/conv_check.h"
#include "util/fail.h"

namespace gemmsmith::cli {
namespace {

// For each result: about two seconds of one core.
constexpr double kCheckMultiplyAdds = 2e8;

void check_results(const harness::ConvWorkload& workload, Report& report) {
  std::string failure;
  Json results;
  for (const ConvRole role : harness::results_of(workload.problem())) {
    const harness::Report check = harness::check(workload, role, kCheckMultiplyAdds);
    report.line("check", fmt::format("{} {}", name(role), verdict(check)));
    results[std::string(name(role))] = to_json(check);
    if (!check.ok() && failure.empty())
      failure = fmt::format("{} is wrong: {}", name(role), check.summary());
  }
  report.json["check"] = {{"passed", failure.empty()}, {"results", std::move(results)}};
  if (!failure.empty()) fail(Status::runtime_failed, "{}", failure);
}

void write_results(const std::filesystem::path& out, const harness::ConvWorkload& workload,
                   Report& report) {
  const ConvProblem& p = workload.problem();
  Tensors tensors;
  for (const ConvRole role : harness::results_of(p)) {
    const auto bytes = std::make_shared<harness::Bytes>(workload.read(role));
    tensors[std::string(name(role))] = {dtype_of(p.type), shape_of(p, role, workload.batch()),
                                        *bytes, bytes};
  }
  write_safetensors(out, tensors);
  for (const auto& [key, x] : tensors) {
    report.line("wrote",
                fmt::format("{}: {}, {} {}", out.string(), key, x.dtype, to_string(x.shape)));
  }
  report.json["out"] = out.string();
}

}  // namespace

void run_conv_command(const Flags& flags, Report& report) {
  const ConvJob job = make_conv_job(flags);
  const Context context(flags.context);
  const auto device = harness::open_device(context.target());
  const int copies = (device->is_gpu() ? 0 : 1) + (flags.out ? 1 : 0);
  harness::ConvSetup setup = make_setup(flags, job, copies);
  const Conv conv = context.compile_conv(job.problem, flags.options);
  report.add_problem(context, job.problem);
  report.add_counters(context.counters());
  report.line("workspace", fmt::format("{} B", conv.workspace_bytes()));
  report.json["workspace_bytes"] = conv.workspace_bytes();

  const harness::ConvWorkload workload(*device, job.problem, conv.workspace_bytes(),
                                       std::move(setup));
  conv.forward(workload.args());
  if (job.problem.gradients) conv.backward(workload.gradient_args());
  device->synchronize();
  if (flags.check) check_results(workload, report);
  if (flags.out) write_results(*flags.out, workload, report);
}

}  // namespace gemmsmith::cli
