#include "emit/cpu/emit.h"

#include <fmt/format.h>

#include <utility>

#include "emit/cpu/parts.h"

namespace gemmsmith::cpu {
namespace {

// In the order of `Word`.
constexpr std::array kWords{"one element, as f32", "two elements that follow in K, as int16",
                            "two bf16 that follow in K", "four int8 that follow in K"};

std::string comments(const KernelSpec& spec) {
  const Matmul& p = spec.problem;
  return fmt::format(
      "; gemmsmith: {} x {} -> {}, with B {}, for {} vectors.\n"
      "; A word is {}. Strides count bytes.\n",
      name(p.a.type), p.packing ? name(p.packing->code) : name(p.b.type), name(p.d.type),
      spec.path == Path::packed ? "packed" : "streamed", spec.isa.name,
      kWords.at(static_cast<std::size_t>(spec.word)));
}

}  // namespace

ir::Module make_module(const Isa& isa, std::string comments) {
  if (!isa.triple.empty()) comments += fmt::format("target triple = \"{}\"\n", isa.triple);
  // Without "no-builtins", LLVM turns loops into calls of memcpy.
  std::string attributes = R"(nounwind "no-builtins")";
  if (!isa.features.empty()) attributes += fmt::format(R"( "target-features"="{}")", isa.features);
  return {std::move(comments), std::move(attributes)};
}

std::string emit(const KernelSpec& spec) {
  ir::Module module = make_module(spec.isa, comments(spec));
  if (!spec.a_in_place) emit_pack(module, spec, Role::a);
  if (spec.path == Path::packed) emit_pack(module, spec, Role::b);
  emit_multiply(module, spec);
  emit_finish(module, spec);
  return module.text();
}

}  // namespace gemmsmith::cpu
