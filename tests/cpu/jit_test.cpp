// From IR to object files, for CPUs that need not be this one. The device tests check results.
#include <elf.h>

#include "compile/builder.h"
#include "cpu/fixture.h"
#include "emit/cpu/emit.h"
#include "ops/norm/cpu_emit.h"
#include "ops/quantize/cpu_emit.h"
#include "support/scratch.h"

namespace gemmsmith::cpu {
namespace {

template <class T>
T read_at(const std::string& bytes, std::size_t offset) {
  T value{};
  bytes.copy(reinterpret_cast<char*>(&value), sizeof value, offset);
  return value;
}

std::vector<std::string> undefined_symbols(const std::string& object) {
  const auto header = read_at<Elf64_Ehdr>(object, 0);
  const auto section = [&](std::size_t i) {
    return read_at<Elf64_Shdr>(object, header.e_shoff + i * header.e_shentsize);
  };
  std::vector<std::string> names;
  for (std::size_t i = 0; i < header.e_shnum; ++i) {
    const Elf64_Shdr table = section(i);
    if (table.sh_type != SHT_SYMTAB) continue;
    for (std::size_t at = table.sh_entsize; at < table.sh_size; at += table.sh_entsize) {
      const auto symbol = read_at<Elf64_Sym>(object, table.sh_offset + at);
      if (symbol.st_shndx != SHN_UNDEF) continue;
      names.emplace_back(&object.at(section(table.sh_link).sh_offset + symbol.st_name));
    }
  }
  return names;
}

TEST_CASE("The IR for each kind of vector builds for its own CPU and calls no library") {
  skip_without_llvm();
  for (const Isa& isa : kIsas) {
    for (const Problem& given : each_kind(2, 1000, 3000)) {
      const Matmul problem = lower(given);
      for (const bool swap : {false, true}) {
        const Options options{.schedule = {.swap = swap}};
        const KernelSpec spec = plan(problem, options, machine_with(isa)).front().spec;
        INFO(label(spec));
        const Binary binary =
            compile_with_llvm({"kernel", emit(spec), plain_architecture(isa), {}});
        CHECK_THAT(undefined_symbols(binary.bytes),
                   Catch::Matchers::Equals(std::vector<std::string>{}));
        if (isa.triple.empty()) continue;
        CHECK(read_at<Elf64_Ehdr>(binary.bytes, 0).e_machine ==
              (isa.name == kNeon.name ? EM_AARCH64 : EM_X86_64));
      }
    }
  }
}

TEST_CASE("A quantiser's IR builds for each kind of vector and calls no library") {
  skip_without_llvm();
  for (const Isa& isa : kIsas) {
    for (const auto& [x, q] : {std::pair{f16, int8}, std::pair{bf16, e4m3fnuz}}) {
      const Source source{"quantizer", emit_quantizer(isa, x, q), plain_architecture(isa), {}};
      INFO(isa.name);
      CHECK(undefined_symbols(compile_with_llvm(source).bytes).empty());
    }
  }
}

TEST_CASE("A norm's IR builds for each kind of vector and calls no library") {
  skip_without_llvm();
  const NormProblem p{
      .x = f16, .y = bf16, .centered = true, .weight = f32, .bias = f16, .residual = true};
  for (const Isa& isa : kIsas) {
    const Source source{"norm", emit_norm(isa, p), plain_architecture(isa), {}};
    INFO(isa.name);
    CHECK(undefined_symbols(compile_with_llvm(source).bytes).empty());
  }
}

TEST_CASE("IR that does not compile gives LLVM's log") {
  skip_without_llvm();
  const Source broken{"broken", "define void @f() { frobnicate }", host_architecture(), {}};
  CHECK_ERROR(compile_with_llvm(broken), Status::compile_failed, "broken", "frobnicate");
}

TEST_CASE("An object file that does not load or lacks a function gives an error") {
  skip_without_llvm();
  CHECK_ERROR(LoadedObject({"not an object file", "", ""}), Status::runtime_failed,
              "could not load");
  const Source other{"other", "define void @f() { ret void }", host_architecture(), {}};
  const LoadedObject object(compile_with_llvm(other));
  CHECK_ERROR(object.entry_points({}), Status::runtime_failed, "could not link pack_a");
}

TEST_CASE("A cached object file serves only a CPU with the same features") {
  skip_without_llvm();
  const test::ScratchDirectory cache;
  const ContextOptions where{.target = "cpu", .cache_dir = cache.path()};
  const test::ScopedVariable native("GEMMSMITH_CPU_ISA", std::nullopt);
  const Problem problem{.m = 1, .n = 8, .k = 8, .a = f32};
  const Context context(where);
  context.precompile(problem);
  REQUIRE(context.counters().compiled == 1);

  const auto compiles = [&](const std::string& architecture) {
    Builder builder(where);
    const Source source{"cpu_streamed_f32_f32", context.emit(problem), architecture, {}};
    builder.build({&source, 1}, [](const Source&) { return Binary{"object", "none", ""}; });
    return builder.counters().compiled == 1;
  };
  const std::string host = host_architecture();
  CHECK(!compiles(host));
  std::string one_feature_fewer = host;
  one_feature_fewer.at(host.rfind('+')) = '-';
  CHECK(compiles(one_feature_fewer));
}

}  // namespace
}  // namespace gemmsmith::cpu
