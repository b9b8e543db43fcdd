#include <optional>
#include <span>
#include <utility>

#include "bench/conv.h"
#include "cli/command.h"
#include "cli/conv_job.h"
#include "cli/report.h"
#include "util/cores.h"
#include "util/fail.h"
#include "util/parallel.h"

namespace gemmsmith::cli {
namespace {

// Large tensors are rotated over two sets.
constexpr int kFewestSets = 2;

// The given form comes first.
std::vector<ConvJob> forms_of(const ConvJob& given, bool all) {
  if (!all) return {given};
  if (!given.inputs.empty()) {
    reject("--all-forms is set, but a file fixes the form. Leave one of them out.");
  }
  std::vector<ConvJob> forms(4, given);
  forms[1].problem = forms[3].problem = harness::mirrored(given.problem);
  forms[2].problem.channels_last = forms[3].problem.channels_last = !given.problem.channels_last;
  return forms;
}

std::string form_name(const ConvProblem& p) {
  if (p.transposed) return p.channels_last ? "transposed, channels last" : "transposed";
  return p.channels_last ? "channels last" : "plain";
}

class Table {
 public:
  explicit Table(Report& report) : report_(report) {
    report_.text += '\n';
    row("form", "result", "us", "TFLOP/s", "GB/s", "error", "");
  }

  void add_form(const ConvProblem& p, std::span<const bench::ConvPass> passes,
                std::span<const bench::Timing> timings) {
    const std::string form = form_name(p);
    Json json{{"transposed", p.transposed}, {"channels_last", p.channels_last}};
    Rates sum;
    for (std::size_t i = 0; i < passes.size(); ++i) {
      const bench::Timing& t = timings[i];
      Json pass{{"name", t.name}};
      if (t.us) {
        const Rates rates{*t.us, passes[i].operations, passes[i].bytes};
        sum = {sum.us + rates.us, sum.operations + rates.operations, sum.bytes + rates.bytes};
        pass.update(add_rates(form, t.name, rates, fmt::format("{:.1e}", t.relative_error), ""));
        pass["relative_error"] = t.relative_error;
      } else {
        failure_ = fmt::format("{} of the form \"{}\" failed: {}", t.name, form, t.note);
        row(form, t.name, "-", "-", "-", "-", t.note);
        pass["note"] = t.note;
      }
      json["passes"].push_back(std::move(pass));
    }
    if (failure_.empty()) json["sum"] = add_sum(form, sum);
    report_.json["results"].push_back(std::move(json));
  }

  void require_success() const {
    if (!failure_.empty()) fail(Status::runtime_failed, "{}", failure_);
  }

 private:
  struct Rates {
    double us = 0, operations = 0, bytes = 0;
  };

  // These two add a row to the text, and return it as JSON.
  Json add_rates(std::string_view form, std::string_view name, const Rates& x,
                 std::string_view error, std::string_view note) {
    const double tflops = x.operations / x.us * 1e-6, rate = x.bytes / x.us * 1e-3;
    row(form, name, fmt::format("{:.2f}", x.us), fmt::format("{:.4g}", tflops),
        fmt::format("{:.1f}", rate), error, note);
    return {{"us", x.us}, {"tflops", tflops}, {"gb_per_s", rate}};
  }

  Json add_sum(std::string_view form, const Rates& sum) {
    const double speed = first_us_.value_or(sum.us) / sum.us;
    Json json = add_rates(form, "sum", sum, "",
                          first_us_ ? fmt::format("{:.3f}x the first form's speed", speed) : "");
    json["relative_speed"] = speed;
    if (!first_us_) first_us_ = sum.us;
    return json;
  }

  void row(const auto&... cells) {
    std::string line = fmt::format("{:<25} {:<8} {:>10} {:>9} {:>7} {:>8}  {}", cells...);
    report_.text += line.erase(line.find_last_not_of(' ') + 1) + '\n';
  }

  Report& report_;
  std::optional<double> first_us_;
  std::string failure_;
};

}  // namespace

void bench_conv_command(const Flags& flags, Report& report) {
  const std::vector<ConvJob> forms = forms_of(make_conv_job(flags), flags.conv.all_forms);
  if (forms.front().batch == 0)
    reject("the batch is 0, so there is nothing to time. Give 1 or more.");

  const Context context(flags.context);
  const auto device = harness::open_device(context.target());
  Options options = flags.options;
  if (!device->is_gpu() && options.max_threads == 0) options.max_threads = usable_cores();
  run_in_parallel(std::ssize(forms),
                  [&](std::int64_t i) { context.precompile_conv(forms[i].problem, options); });

  std::vector<bench::ConvPass> passes;
  std::vector<bench::Contender> field;
  for (const ConvJob& job : forms) {
    const int copies = device->is_gpu() ? 0 : kFewestSets * static_cast<int>(forms.size());
    harness::ConvSetup setup = make_setup(flags, job, copies);
    // A chip draws less power on whole numbers, and may then run faster.
    setup.whole_numbers = false;
    const Conv conv = context.compile_conv(job.problem, options);
    const auto workload = std::make_shared<harness::ConvWorkload>(
        *device, job.problem, conv.workspace_bytes(), std::move(setup));
    for (const bench::ConvPass& pass : bench::conv_passes(conv, workload)) {
      passes.push_back(pass);
      field.push_back(pass.contender);
    }
  }
  report.add_problem(context, forms.front().problem);
  report.add_device(*device, options.max_threads);

  const std::vector<bench::Timing> timings = bench::race(*device, field);
  const std::size_t each = passes.size() / forms.size();
  Table table(report);
  for (std::size_t i = 0; i < forms.size(); ++i) {
    table.add_form(forms[i].problem, std::span(passes).subspan(i * each, each),
                   std::span(timings).subspan(i * each, each));
  }
  table.require_success();
}

}  // namespace gemmsmith::cli
