#include "cli/requests.h"

#include <functional>
#include <map>
#include <numeric>
#include <utility>

#include "cli/checkpoint.h"
#include "cli/fields.h"
#include "cli/job.h"
#include "util/fail.h"

namespace gemmsmith::cli {
namespace {

model::Serving serving_of(const Flags& flags) {
  const auto p = fields_of<Problem>(flags);
  if (p.a_layout.transposed || p.b_layout.transposed || p.c_layout.transposed ||
      p.d_layout.transposed || p.bias_layout.transposed || p.scale_d_layout.transposed ||
      !p.operands.empty()) {
    reject("with --model, --transpose takes scale-a and scale-b. Use a manifest for the others.");
  }
  model::Serving s = flags.deploy.serving;
  s.dtype = value_of<Type>(flags, "--dtype");
  s.out_dtype = p.d;
  s.bias_dtype = p.bias;
  s.scaling = value_of<Scaling>(flags, "--scaling");
  s.fast_accum = p.fast_accum;
  s.gather = p.gather;
  s.scatter = p.scatter;
  s.transposed_scale_a = p.scale_a_layout.transposed;
  s.transposed_scale_b = p.scale_b_layout.transposed;
  s.options = flags.options;
  return s;
}

// People often fetch a model's small files alone, so a checkpoint that cannot be read is no error.
model::Weights weights_in(const std::filesystem::path& folder) {
  model::Weights weights;
  if (checkpoint_files_in(folder).empty()) return weights;
  try {
    for (const auto& [name, x] : Checkpoint(folder).tensors()) {
      weights.headers[name] = {type_of(x.dtype), x.shape, std::ssize(x.bytes)};
    }
  } catch (const Error& error) {
    weights.flaw = error.what();
  }
  return weights;
}

}  // namespace

model::Model gather_requests(const Flags& flags, Report& report) {
  report.json["skipped"] = Json::array();
  if (flags.deploy.model) {
    const model::Files files(*flags.deploy.model);
    model::Model model = model::derive(files, weights_in(files.folder), serving_of(flags));
    for (const std::string& warning : model.warnings) flags.context.warn(warning);
    report_skipped(model.skipped, "", flags, report);
    return model;
  }
  if (flags.manifest) return {.requests = read_entries(flags)};
  if (flags.kind == Kind::gemm && !flags.texts.contains("--n") && flags.files.empty() &&
      flags.group_sizes.empty()) {
    reject(
        "nothing is given to work on. Pass --model, --manifest, or --n and --k with --m or "
        "--max-m.");
  }
  return {.requests = {{"problem", make_job(flags).request.problem, flags.options}}};
}

std::vector<Request> served_on(const std::string& target, std::vector<Request> requests,
                               const Flags& flags) {
  if (target != "cpu" && flags.manifest) {
    for (Request& request : requests) request.options.max_threads = 0;
  }
  if (!flags.deploy.model || target != "gfx942") return requests;
  const auto convert = [](auto& type) {
    if (type == e4m3) type = e4m3fnuz;
  };
  for (Request& request : requests) {
    if (auto* quantizer = std::get_if<QuantizerProblem>(&request.problem)) convert(quantizer->q);
    if (auto* gemm = std::get_if<Problem>(&request.problem)) {
      convert(gemm->a);
      convert(gemm->b);
      convert(gemm->d);
    }
  }
  return requests;
}

void report_skipped(const std::vector<model::Skipped>& skipped, const std::string& target,
                    const Flags& flags, Report& report) {
  std::map<std::string, std::vector<std::string>> by_reason;
  for (const auto& [name, reason, weights] : skipped) {
    by_reason[reason].push_back(name);
    Json& json = report.json["skipped"].emplace_back(Json{{"name", name}, {"reason", reason}});
    if (!target.empty()) json["target"] = target;
  }
  for (const auto& [reason, names] : by_reason) {
    flags.context.warn(fmt::format("skipped {}{}: {}", fmt::join(names, ", "),
                                   target.empty() ? "" : " for " + target, reason));
  }
}

Json listing_of(const Request& request) {
  Json json{{"name", request.name}};
  if (const auto* conv = std::get_if<ConvProblem>(&request.problem)) {
    const std::int64_t patch =
        std::reduce(conv->kernel.begin(), conv->kernel.end(), std::int64_t{1}, std::multiplies());
    json["n"] = conv->out_channels * (conv->transposed ? patch : 1);
    json["k"] = conv->in_channels * (conv->transposed ? 1 : patch);
  }
  json.update(json_of(request));
  return json;
}

}  // namespace gemmsmith::cli
