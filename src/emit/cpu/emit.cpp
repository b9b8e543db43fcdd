#include "emit/cpu/emit.h"

#include <fmt/format.h>

#include "emit/cpu/parts.h"

namespace gemmsmith::cpu {
namespace {

std::string preamble(const KernelSpec& spec) {
  const Problem& p = spec.problem;
  std::string text = fmt::format(
      "; gemmsmith: {} x {} -> {}, scaling {}, with B {}, for {} vectors.\n"
      "; A word is {}. Strides count bytes.\n",
      name(p.a), name(*p.b), name(*p.d), name(p.scaling),
      spec.path == Path::packed ? "packed" : "streamed", spec.isa.name,
      spec.per_word == 1 ? "one element, as f32" : "two elements that follow in K, as int16");
  if (!spec.isa.triple.empty()) text += fmt::format("target triple = \"{}\"\n", spec.isa.triple);
  return text;
}

std::string attributes(const Isa& isa) {
  // Without "no-builtins", LLVM turns loops into calls of memcpy.
  std::string text = R"(nounwind "no-builtins")";
  if (!isa.features.empty()) text += fmt::format(R"( "target-features"="{}")", isa.features);
  return text;
}

}  // namespace

std::string emit(const KernelSpec& spec) {
  ir::Module module(preamble(spec), attributes(spec.isa));
  if (!spec.a_in_place) emit_pack(module, spec, Role::a);
  if (spec.path == Path::packed) emit_pack(module, spec, Role::b);
  emit_multiply(module, spec);
  if (!spec.d_in_place) emit_finish(module, spec);
  return module.text();
}

}  // namespace gemmsmith::cpu
