#include <map>
#include <string>

#include "cli/command.h"
#include "cli/job.h"
#include "cli/report.h"
#include "cli/shapes.h"
#include "harness/check.h"
#include "util/fail.h"

namespace gemmsmith::cli {
namespace {

void write_result(const std::filesystem::path& out, const Job& job,
                  const harness::Workload& workload, Report& report) {
  std::map<Role, harness::Bytes> bytes;
  Tensors tensors;
  std::string contents;
  for (const Role role : {Role::d, Role::scale_d}) {
    if (!uses(job.problem, role)) continue;
    bytes[role] = workload.read(role);
    const Tensor x{dtype_of(workload.placement(role).type), result_shape(job, role), bytes[role]};
    contents += fmt::format("{} {}, {} {}", tensors.empty() ? ":" : ";", name(role), x.dtype,
                            to_string(x.shape));
    tensors.emplace(name(role), x);
  }
  write_safetensors(out, tensors);
  report.line("wrote", out.string() + contents);
  report.json["out"] = out.string();
}

void check_result(const harness::Workload& workload, Report& report) {
  const harness::Report check = harness::check(workload);
  const harness::Element& worst = check.worst;
  report.line("check", verdict(check));
  if (check.worst_share > 0) {
    report.line(
        "worst",
        fmt::format("{}[{}, {}]{} is {:.9g} for {:.9g}: {:.0f}% of its bound, {:.2g}",
                    check.subject.empty() ? "d" : check.subject, worst.row, worst.column,
                    workload.products() > 1 ? fmt::format(" of product {}", worst.product) : "",
                    worst.got, worst.want, 100 * check.worst_share, worst.bound));
  }
  report.json["check"] = to_json(check);
  if (!check.ok()) fail(Status::runtime_failed, "the result is wrong: {}", check.summary());
}

}  // namespace

void run_command(const Flags& flags, Report& report) {
  if (flags.conv.chosen) return run_conv_command(flags, report);
  const Job job = make_job(flags);
  harness::Setup setup = make_setup(flags, job, job.m.front());

  const Context context(flags.context);
  const std::vector<Kernel> plan = context.plan(job.problem, flags.options);
  const auto device = harness::open_device(context.target());
  const Gemm gemm = context.compile(job.problem, flags.options);
  report.add_problem(context, job.problem);
  if (const Kernel* kernel = kernel_for(plan, setup)) {
    report.line("schedule", to_flags(kernel->schedule));
    report.json["schedule"] = to_json(kernel->schedule);
  }
  report.add_counters(context.counters());

  harness::Workload workload(*device, job.problem, std::move(setup));
  gemm.launch(workload.args(gemm));
  device->synchronize();
  if (flags.check) check_result(workload, report);
  if (flags.out) write_result(*flags.out, job, workload, report);
}

}  // namespace gemmsmith::cli
