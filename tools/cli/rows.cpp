// The quantiser or the norm that the flags and the files describe between them.
#include "cli/fact.h"
#include "cli/fields.h"
#include "cli/job.h"

namespace gemmsmith::cli {
namespace {

// With x's sizes and type, and a given scale.
template <class Struct>
Struct problem_of(const Flags& flags) {
  auto p = fields_of<Struct>(flags);
  Fact<std::int64_t> k("k");
  k.learn(size_flag(flags, "--k"), "--k");
  const bool has_m = flags.texts.contains("--m") || flags.texts.contains("--max-m");
  if (const auto x = open_tensor(flags, "x")) {
    const Shape& shape = x->tensor.shape;
    if (shape.size() != 2) reject("{} is no matrix. Give it 2 dimensions.", x->label());
    p.x = settle_type(&*x, value_of<Type>(flags, "--dtype"), "--dtype").value();
    k.learn(shape[1], x->label());
    if (!has_m) p.m = shape[0];
  } else if (!has_m) {
    reject("m is not given. Pass --m, or --x FILE.");
  }
  p.k = k.required("--k, or --x FILE");
  p.given_scale = p.given_scale || open_tensor(flags, "scale");
  if (p.given_scale && !flags.texts.contains("--granularity")) p.granularity = Granularity::tensor;
  return p;
}

// A file brings its own type, unless `flag` says otherwise.
void settle_vector(const Flags& flags, const char* tensor, const char* flag,
                   std::optional<Type>& type) {
  if (const auto x = open_tensor(flags, tensor)) type = settle_type(&*x, type, flag);
}

}  // namespace

Job quantizer_job(const Flags& flags) {
  return job_for({.problem = problem_of<QuantizerProblem>(flags), .options = flags.options}, flags);
}

Job norm_job(const Flags& flags) {
  auto p = problem_of<NormProblem>(flags);
  settle_vector(flags, "weight", "--weight-dtype", p.weight);
  settle_vector(flags, "bias", "--bias-dtype", p.bias);
  p.residual = p.residual || open_tensor(flags, "residual");
  return job_for({.problem = p, .options = flags.options}, flags);
}

}  // namespace gemmsmith::cli
