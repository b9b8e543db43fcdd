#include "format/manifest.h"

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <thread>

#include "cpu/fixture.h"
#include "gemmsmith/context.h"
#include "support/scratch.h"
#include "util/json.h"

namespace gemmsmith::test {
namespace {

constexpr Status kBad = Status::invalid_argument;

std::vector<Request> read(const std::string& text) {
  const ScratchDirectory folder;
  write_text(folder.path() / "m.json", text);
  return read_manifest(folder.path() / "m.json");
}

std::vector<Request> read_one(std::string_view members) {
  return read(fmt::format(R"({{"version": 1, "problems": [{{{}}}]}})", members));
}

// Between them they have every key of version 1, which every later release must read.
const std::string kSample = R"json({"version": 1, "problems": [
  {"name": "all \"é\"", "m": [2, 9], "n": 256, "k": 128, "a": "e4m3", "b": "e5m2", "d": "f16", "scaling": "row", "fast_accum": true, "alpha": 0.1, "beta": -2.0, "bias": "f32", "form": "strided", "batch": [1, 3], "inner_batch": 2, "a_layout": {"transposed": true}, "b_layout": {"stride": 144, "batch_stride": 0, "inner_stride": 0}, "c_layout": {"stride": 257}, "d_layout": {"stride": 258}, "scale_a_layout": {"batch_stride": 0}, "scale_b_layout": {"inner_stride": 0}, "bias_layout": {"batch_stride": 512}, "schedule": {"tile": [64, 128, 256], "stages": 3, "cluster": 2, "cluster_axis": "n", "split_k": 4, "tma": true, "persistent": false, "swap": true, "device_maps": false}, "static_weights": true, "dependent_launch": false, "batch_invariant": true, "max_sms": 100, "max_threads": 7},
  {"m": 5, "n": 512, "k": 64, "epilogue": "silu(gate) * up + R[m,n]", "operands": [{"name": "R", "type": "bf16", "layout": {"stride": 300}, "extent": "matrix"}], "gating": "interleaved", "d_scaling": "block_1x128", "form": "experts", "batch": 4, "gather": true, "scatter": true, "scale_d_layout": {"transposed": true}},
  {"kind": "conv", "batch": [0, 8], "in_channels": 3, "out_channels": 16, "size": [32, 28], "kernel": [4, 2], "transposed": true, "channels_last": true, "type": "tf32", "bias": true, "gradients": true, "stride": [4, 2], "padding": [0, 0], "dilation": [1, 1]},
  {"kind": "quantizer", "m": [0, 64], "k": 96, "x": "f32", "q": "int8", "granularity": "tensor", "given_scale": true, "x_layout": {"stride": 100}, "q_layout": {"stride": 112}},
  {"kind": "quantizer", "m": 1, "k": 256, "granularity": "block_1x128", "scale_layout": {"transposed": true}, "power_of_two": true},
  {"kind": "norm", "m": [0, 8], "k": 64, "centered": true, "eps": 1e-06, "weight": "f32", "weight_offset": 1.0, "residual": true, "granularity": "row", "sum_layout": {"stride": 72}},
  {"kind": "chain", "norm": {"m": 1, "k": 64}, "product": {"m": 1, "n": 8, "k": 64}},
  {"kind": "moe", "m": [0, 8], "picks": 2, "experts": 4, "hidden": 64, "width": 32, "ids": "int64", "routing": {"scoring": "sigmoid"}}
]}
)json";

std::vector<Request> sample() {
  return {
      {"all \"é\"",
       Problem{.m = {2, 9},
               .n = 256,
               .k = 128,
               .a = e4m3,
               .b = e5m2,
               .d = f16,
               .scaling = Scaling::row,
               .fast_accum = true,
               .alpha = 0.1F,
               .beta = -2,
               .bias = f32,
               .form = Form::strided,
               .batch = {1, 3},
               .inner_batch = 2,
               .a_layout = {true},
               .b_layout = {false, 144, 0, 0},
               .c_layout = {.stride = 257},
               .d_layout = {.stride = 258},
               .scale_a_layout = {.batch_stride = 0},
               .scale_b_layout = {.inner_stride = 0},
               .bias_layout = {.batch_stride = 512}},
       {{Tile{64, 128, 256}, 3, 2, Axis::n, 4, true, false, true, false},
        true,
        false,
        true,
        100,
        7}},
      {"", Problem{.m = 5,
                   .n = 512,
                   .k = 64,
                   .epilogue = "silu(gate) * up + R[m,n]",
                   .operands = {{"R", bf16, {.stride = 300}, Extent::matrix}},
                   .gating = Gating::interleaved,
                   .d_scaling = Granularity::block_1x128,
                   .form = Form::experts,
                   .batch = 4,
                   .gather = true,
                   .scatter = true,
                   .scale_d_layout = {true}}},
      {"", ConvProblem{up_to(8),
                       3,
                       16,
                       {32, 28},
                       {4, 2},
                       true,
                       true,
                       tf32,
                       true,
                       true,
                       {4, 2},
                       {0, 0},
                       {1, 1}}},
      {"",
       QuantizerProblem{
           up_to(64), 96, f32, int8, Granularity::tensor, true, {.stride = 100}, {.stride = 112}}},
      {"", QuantizerProblem{.m = 1,
                            .k = 256,
                            .granularity = Granularity::block_1x128,
                            .scale_layout = {true},
                            .power_of_two = true}},
      {"", NormProblem{.m = up_to(8),
                       .k = 64,
                       .centered = true,
                       .eps = 1e-6F,
                       .weight = f32,
                       .weight_offset = 1,
                       .residual = true,
                       .granularity = Granularity::row,
                       .sum_layout = {.stride = 72}}},
      {"",
       ChainProblem{.norm = NormProblem{.m = 1, .k = 64}, .product = {.m = 1, .n = 8, .k = 64}}},
      {"", MoeProblem{.m = up_to(8),
                      .picks = 2,
                      .experts = 4,
                      .hidden = 64,
                      .width = 32,
                      .ids = int64,
                      .routing = Routing{Scoring::sigmoid}}}};
}

TEST_CASE("A manifest of version 1 is read and written with every field") {
  CHECK(read(kSample) == sample());
  CHECK(to_manifest(sample()) == kSample);
  CHECK(read(to_manifest({})).empty());
}

TEST_CASE("A manifest survives a byte-order mark, CRLF, comments and letter case") {
  const std::vector<Request> requests = read(
      "\xEF\xBB\xBF// Layers\r\n{\"Version\": 1, /* all */ \"PROBLEMS\": [\r\n"
      "{\"Kind\": \"GEMM\", \"M\": [0, 16], \"N\": 64.0, \"K\": 1.28e2, \"A\": "
      "\"Float8_E4M3fn\",\r\n"
      "\"Scaling\": \"Row\", \"bias\": null, \"Schedule\": {\"Split_K\": 2}}]} // End");
  CHECK(requests ==
        std::vector<Request>{
            {"",
             Problem{.m = up_to(16), .n = 64, .k = 128, .a = e4m3, .scaling = Scaling::row},
             {.schedule = {.split_k = 2}}}});
}

TEST_CASE("A manifest may come through a pipe") {
  std::array<int, 2> ends{};
  REQUIRE(pipe(ends.data()) == 0);
  CHECK(write(ends[1], kSample.data(), kSample.size()) == std::ssize(kSample));
  close(ends[1]);
  CHECK(read_manifest(fmt::format("/dev/fd/{}", ends[0])) == sample());
  close(ends[0]);
}

TEST_CASE("A wrong manifest is refused with the place, the value and a remedy") {
  const std::string sizes = R"("m": 1, "n": 8, "k": 8, )";
  CHECK_ERROR(read_one(sizes + R"("statc_wieghts": true)"), kBad, "m.json: problems[0]",
              "\"statc_wieghts\"", "Did you mean \"static_weights\"?");
  CHECK_ERROR(read_one(sizes + R"("dtype": "f16")"), kBad, "Did you mean \"a\"?");
  CHECK_ERROR(read_one(sizes + R"("zzzzzzzz": null)"), kBad, "Use one of: name, kind, m, n");
  CHECK_ERROR(read_one(sizes + R"("schedule": {"stage": 2})"), kBad, "problems[0].schedule",
              "\"stages\"?");
  CHECK_ERROR(read_one(sizes + R"("scaling": "blok")"), kBad, "scaling is \"blok\"", "\"block\"?");
  CHECK_ERROR(read_one(sizes + R"("kind": "quantiser")"), kBad, "\"quantizer\"?");
  CHECK_ERROR(read_one(sizes + R"("scaling": "row")"), kBad, "problems[0]: scaling is row");
  CHECK_ERROR(read_one(sizes + R"("gather": 1)"), kBad, "gather is 1", "true or false");
  CHECK_ERROR(read_one(sizes + R"("alpha": 1e39)"), kBad, "alpha is 1e+39");
  CHECK_ERROR(read_one(sizes + R"("n": 9)"), kBad, "\"n\" twice");
  CHECK_ERROR(read_one(sizes + R"("N": 9)"), kBad, "both \"N\" and \"n\"");
  CHECK_ERROR(read_one(sizes), kBad, "not valid JSON", "line 1");
  CHECK_ERROR(read_one(R"("m": 1, "n": 8)"), kBad, "lacks the key \"k\"");
  CHECK_ERROR(read_one(R"("m": 1, "n": 8, "kk": 8)"), kBad, "Did you mean \"k\"?");
  for (const char* n : {"-1", "8.5", "1e30", "\"8\"", "[8]", "true"}) {
    CHECK_ERROR(read_one(fmt::format(R"("m": 1, "k": 8, "n": {})", n)), kBad, "].n is", "whole");
  }
  CHECK_ERROR(read_one(R"("m": [9, 1], "n": 8, "k": 8)"), kBad, "m is [9,1]", "smaller bound");
  CHECK_ERROR(read_one(R"("m": [1, 16, 256], "n": 8, "k": 8)"), kBad, "such as [0, 8192]");
  CHECK_ERROR(read(R"({"version": 2, "layers": []})"), kBad, "version is 2", "newer gemmsmith");
  CHECK_ERROR(read(R"({"problems": []})"), kBad, "lacks the key \"version\"");
  CHECK_ERROR(read("[]"), kBad, "Give an object");
  CHECK_ERROR(read(""), kBad, "not valid JSON");
  CHECK_ERROR(read(std::string("\xFF\xFE{\0}\0", 6)), kBad, "UTF-16");
  CHECK_ERROR(read_manifest("/no/such/file"), kBad, "cannot read /no/such/file");
}

TEST_CASE("A manifest past a limit is refused") {
  CHECK_ERROR(read(std::string(100'000, '[')), kBad, "32 levels");
  CHECK_ERROR(read(std::string(kMaxJsonBytes, ' ') + "{}"), kBad, "16 MiB");
  std::string problems;
  for (std::size_t i = 0; i < kMaxRequests; ++i) problems += "},{";
  CHECK_ERROR(read_one(problems), kBad, "16385 entries", "limit is 16384");
}

TEST_CASE("Writers that share a manifest lose nothing, and repeat nothing") {
  const ScratchDirectory folder;
  const auto file = folder.path() / "m.json";
  constexpr int kWriters = 4, kEach = 8;
  std::vector<std::jthread> writers;
  writers.reserve(kWriters);
  for (int writer = 0; writer < kWriters; ++writer) {
    writers.emplace_back([&file, writer] {
      for (int n = 0; n < kEach; ++n) {
        record(file, {.problem = Problem{.m = writer, .n = n, .k = 8}});
        record(file,
               {.problem = Problem{.m = 99,
                                   .n = n,
                                   .k = 8,
                                   .d = writer % 2 != 0 ? std::optional(bf16) : std::nullopt}});
      }
    });
  }
  writers.clear();
  CHECK(read_manifest(file).size() == std::size_t{kWriters + 1} * kEach);
}

TEST_CASE("What a context records fills a cache that serves it") {
  cpu::skip_without_llvm();
  const ScratchDirectory folder;
  const auto file = folder.path() / "m.json";
  const auto serve = [](const Context& context) {
    (void)context.compile({.m = up_to(4), .n = 8, .k = 8, .a = f32}, {.max_threads = 1});
    (void)context.compile_conv(
        {.in_channels = 2, .out_channels = 4, .size = {8}, .kernel = {2}, .type = f32});
    (void)context.compile_quantizer({.m = 3, .k = 16});
  };
  {
    const ScopedVariable variable("GEMMSMITH_RECORD", file);
    const Context recording({.target = "cpu", .cache_dir = folder.path() / "first"});
    serve(recording);
    serve(recording);
    CHECK_THROWS(recording.compile({.m = 1, .n = 8, .k = 8}, {.max_sms = 1}));
  }
  const std::vector<Request> requests = read_manifest(file);
  CHECK(requests.size() == 3);
  ContextOptions options{.target = "cpu", .cache_dir = folder.path() / "second"};
  CHECK(Context(options).precompile_all(requests).kernels > 0);
  options.on_miss = OnMiss::fail;
  CHECK_NOTHROW(serve(Context(options)));
}

TEST_CASE("Recording leaves another file alone, and warns once") {
  cpu::skip_without_llvm();
  const ScratchDirectory folder;
  write_text(folder.path() / "notes", "mine");
  const auto file = folder.path() / GENERATE("notes", "absent/m.json", ".");
  std::vector<std::string> warnings;
  const Context context({.target = "cpu",
                         .cache_dir = folder.path() / "cache",
                         .warn = [&](std::string_view text) { warnings.emplace_back(text); },
                         .record = file});
  for (int i = 0; i < 2; ++i) (void)context.compile_quantizer({.m = i, .k = 8});
  REQUIRE(warnings.size() == 1);
  CHECK(warnings[0].starts_with("Problems go unrecorded"));
  CHECK(read_text(folder.path() / "notes") == "mine");
}

}  // namespace
}  // namespace gemmsmith::test
