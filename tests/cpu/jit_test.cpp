// From IR to object files, for CPUs that need not be this one. The device tests check results.
#include <elf.h>

#include <set>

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

Elf64_Shdr section(const std::string& object, std::size_t i) {
  const auto header = read_at<Elf64_Ehdr>(object, 0);
  return read_at<Elf64_Shdr>(object, header.e_shoff + i * header.e_shentsize);
}

// Calls `visit` with each entry of each section of one type, and with that section.
template <class Entry>
void for_each_entry(const std::string& object, Elf64_Word type, const auto& visit) {
  for (std::size_t i = 0; i < read_at<Elf64_Ehdr>(object, 0).e_shnum; ++i) {
    const Elf64_Shdr table = section(object, i);
    for (std::size_t at = 0; table.sh_type == type && at < table.sh_size; at += table.sh_entsize) {
      visit(read_at<Entry>(object, table.sh_offset + at), table);
    }
  }
}

// It calls no library, and reaches its constants by whole addresses, however far away they lie.
void check_runs_anywhere(const std::string& object) {
  std::string undefined;
  for_each_entry<Elf64_Sym>(object, SHT_SYMTAB, [&](const auto& symbol, const auto& table) {
    if (symbol.st_shndx != SHN_UNDEF) return;
    undefined += &object.at(section(object, table.sh_link).sh_offset + symbol.st_name);
  });
  CHECK(undefined.empty());

  std::set<Elf64_Xword> near;
  for_each_entry<Elf64_Rela>(object, SHT_RELA, [&](const auto& relocation, const auto&) {
    near.insert(ELF64_R_TYPE(relocation.r_info));
  });
  for (const Elf64_Xword whole :
       {R_X86_64_64, R_AARCH64_ABS64, R_AARCH64_MOVW_UABS_G0_NC, R_AARCH64_MOVW_UABS_G1_NC,
        R_AARCH64_MOVW_UABS_G2_NC, R_AARCH64_MOVW_UABS_G3}) {
    near.erase(whole);
  }
  CAPTURE(near);
  CHECK(near.empty());
}

TEST_CASE("The IR for each kind of vector builds for its own CPU and runs anywhere") {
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
        check_runs_anywhere(binary.bytes);
        if (isa.triple.empty()) continue;
        CHECK(read_at<Elf64_Ehdr>(binary.bytes, 0).e_machine ==
              (isa.name == kNeon.name ? EM_AARCH64 : EM_X86_64));
      }
    }
  }
}

TEST_CASE("A quantiser's IR builds for each kind of vector and runs anywhere") {
  skip_without_llvm();
  for (const Isa& isa : kIsas) {
    for (const auto& [x, q] : {std::pair{f16, int8}, std::pair{bf16, e4m3fnuz}}) {
      const Source source{"quantizer", emit_quantizer(isa, x, q), plain_architecture(isa), {}};
      INFO(isa.name);
      check_runs_anywhere(compile_with_llvm(source).bytes);
    }
  }
}

TEST_CASE("A norm's IR builds for each kind of vector and runs anywhere") {
  skip_without_llvm();
  const NormProblem p{
      .x = f16, .y = bf16, .centered = true, .weight = f32, .bias = f16, .residual = true};
  for (const Isa& isa : kIsas) {
    const Source source{"norm", emit_norm(isa, p), plain_architecture(isa), {}};
    INFO(isa.name);
    check_runs_anywhere(compile_with_llvm(source).bytes);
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
    Source source = source_for(host_machine(), "cpu_streamed_f32_f32", context.emit(problem));
    source.architecture = architecture;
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
