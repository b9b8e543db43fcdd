#include <memory>
#include <string>

#include "cli/command.h"
#include "cli/job.h"
#include "cli/report.h"
#include "harness/shortcuts.h"
#include "harness/workload.h"
#include "util/fail.h"

namespace gemmsmith::cli {
namespace {

void write_results(const std::filesystem::path& out, const Job& job,
                   const harness::Workload& workload, Report& report) {
  Tensors tensors;
  std::string contents;
  for (const Slot slot : workload.slots()) {
    const TensorInfo& info = workload.info(slot);
    // A result comes with its scale, even where that was given.
    const bool scales_result = !info.named && (info.name == "scale_d" || info.name == "scale");
    if (info.use != TensorInfo::Use::written && !scales_result) continue;
    const auto bytes = std::make_shared<harness::Bytes>(workload.read(slot));
    const Tensor x{dtype_of(info.type), stored_shape(job, info), *bytes, bytes};
    contents += fmt::format("{} {}, {} {}", tensors.empty() ? ":" : ";", info.name, x.dtype,
                            to_string(x.shape));
    tensors.emplace(info.name, x);
  }
  write_safetensors(out, tensors);
  report.line("wrote", out.string() + contents);
  report.json["out"] = out.string();
}

void check_results(const Job& job, const harness::Workload& workload, Report& report) {
  const std::vector<harness::Pass> passes = workload.passes();
  harness::Report worst;
  Json results;
  for (const harness::Pass& pass : passes) {
    const std::string name(workload.info(pass.result).name);
    harness::Report check = workload.check(pass);
    report.line("check", (passes.size() > 1 ? name + ' ' : "") + verdict(check));
    results[name] = json_of(check);
    if (check.subject.empty()) check.subject = name;
    if (worst.ok() && (!check.ok() || check.worst_share >= worst.worst_share)) worst = check;
  }
  if (const harness::Element& x = worst.worst; worst.worst_share > 0) {
    report.line("worst",
                fmt::format("{}[{}, {}]{} is {:.9g} for {:.9g}: {:.0f}% of its bound, {:.2g}",
                            worst.subject, x.row, x.column,
                            x.product > 0 || job.sizes(0).batch > 1
                                ? fmt::format(" of {} {}", worst.axes[0], x.product)
                                : "",
                            x.got, x.want, 100 * worst.worst_share, x.bound));
  }
  report.json["check"] = json_of(worst);
  report.json["check"]["results"] = std::move(results);
  if (!worst.ok()) fail(Status::runtime_failed, "the result is wrong: {}", worst.summary());
}

}  // namespace

void run_command(const Flags& flags, Report& report) {
  const Job job = make_job(flags);
  const Context context(flags.context);
  const bool is_on_host = context.target() == "cpu" || flags.out;
  harness::Setup setup = make_setup(flags, job, job.m.front(), is_on_host ? 1 : 0);

  const std::vector<Kernel> plan = context.plan_operation(job.request);
  const auto device = harness::open_device(context.target());
  const Operation operation = context.compile_operation(job.request);
  report.add_problem(context, job.request);
  if (const Kernel* kernel = kernel_for(plan, setup)) {
    report.line("schedule", to_flags(kernel->schedule));
    report.json["schedule"] = json_of(kernel->schedule);
  }
  report.add_counters(context.counters());
  if (operation.workspace_bytes() > 0)
    report.line("workspace", fmt::format("{} B", operation.workspace_bytes()));
  report.json["workspace_bytes"] = operation.workspace_bytes();

  setup.shortcuts = harness::shortcuts_of(context, job.request, setup);
  harness::Workload workload(*device, job.request.problem, std::move(setup));
  operation.launch(workload.args(operation));
  device->synchronize();
  if (flags.check) check_results(job, workload, report);
  if (flags.out) write_results(*flags.out, job, workload, report);
}

}  // namespace gemmsmith::cli
