#include <nlohmann/json.hpp>

#include "program.h"

namespace gemmsmith::cli {
namespace {

using Json = nlohmann::json;

TEST_CASE_METHOD(Program, "help and the version succeed, and info lists the cache") {
  CHECK(holds(run("--help").out, "explain"));
  CHECK(holds(run("run --help").out, "--group-sizes"));
  CHECK(run("--version").status == 0);
  const Json info = json("info --cache-dir elsewhere");
  CHECK(info["version"] == 1);
  CHECK(holds(info["components"].dump(), "elsewhere"));
}

TEST_CASE_METHOD(Program, "bad flags end with status 2, and name the fault") {
  refuses("", {"no command"});
  refuses("multiply", {"multiply"});
  refuses("run --m 4 --n 4", {"k is not given", "--k"});
  refuses("run --n 4 --k 4 --m -1", {"--m", "-1"});
  refuses("run --n 4 --k 4 --m 4.5", {"--m", "4.5", "whole number"});
  refuses("run --n 4 --k 4 --m 99999999999999999999", {"--m", "out of range"});
  refuses("run --n 4 --k 4 --m 4294967297", {"m is 4294967297"});
  refuses("run --n 4 --k 4 --m 1,2", {"only bench"});
  refuses("run --n 1000000 --k 1000000 --m 1000000", {"GB", "smaller"});
  refuses("bench --n 4 --k 4 --m 0", {"nothing to time"});
  const std::string small = "run --m 4 --n 4 --k 4 ";
  refuses(small + "--colour", {"--colour", "run --help"});
  refuses(small + "--dtype f64", {"f64", "bf16"});
  refuses(small + "--scaling row", {"bf16 takes no scales"});
  refuses(small + "--tile 128x256", {"MxNxK"});
  refuses(small + "--cluster 2x2", {"2x1 or 1x2"});
  refuses(small + "--stride a=3", {"stride is 3", "at least 4"});
  refuses(small + "--stride 8", {"OPERAND=N"});
  refuses(small + "--transpose w", {"\"w\"", "scale-a"});
  refuses(small + "--max-m 3", {"m is 4", "--max-m is 3"});
  refuses(small + "--group-sizes 1,,3", {"--group-sizes"});
  refuses(small + "--group-sizes 5,-1", {"--group-sizes has -1"});
  refuses(small + "--group-sizes 5,1 --form masked", {"m = 5", "m is 4"});
  refuses(small + "--target tpu", {"tpu"});
}

TEST_CASE_METHOD(Program, "with --json an error is JSON too") {
  const Outcome outcome = run("run --m x --json");
  CHECK(outcome.status == 2);
  CHECK(holds(Json::parse(outcome.out)["error"].get<std::string>(), "--m"));
}

TEST_CASE_METHOD(Program, "run checks random operands in every form") {
  require_cpu();
  // Each has 8 rows in use, of 5 columns.
  const std::string flags = GENERATE(
      "--m 8 --dtype f32 --transpose a --beta 0.5 --bias-dtype bf16 --threads 1",
      "--m 8 --dtype e4m3 --b-dtype e5m2 --scaling block --transpose scale-a --max-m 64",
      "--m 4 --dtype int8 --batch 2 --max-batch 4 --batch-stride b=0",
      "--m 2 --dtype fp16 --batch 2 --inner-batch 2 --inner-stride a=0 --batch-stride b=0",
      "--m 4 --batch 2 --form pointers", "--group-sizes 3,0,5 --gather --scatter",
      "--m 16 --group-sizes 3,0,5 --form masked", "--group-sizes 3x5x7,5x5x130 --form groups");
  CAPTURE(flags);
  const Json check = json("run --target cpu --check --n 5 --k 130 " + flags)["check"];
  CHECK(check["passed"] == true);
  CHECK(check["checked"] == 40);
}

TEST_CASE_METHOD(Program, "a second run compiles nothing, and the seed fixes the result") {
  require_cpu();
  const std::string flags = "--m 9 --n 7 --k 33 --cache-dir fresh";
  CHECK(json("run --target cpu " + flags)["compiled"] > 0);
  const Json second = json("run --target cpu " + flags);
  CHECK(second["compiled"] == 0);
  CHECK(second["cached"] > 0);
  const std::vector<double> first = result(flags, {9, 7});
  CHECK(result(flags, {9, 7}) == first);
  CHECK(result(flags + " --seed 2", {9, 7}) != first);
  CHECK(result("--m 0 --n 7 --k 33", {0, 7}).empty());
}

TEST_CASE_METHOD(Program, "explain and emit need no GPU") {
  const std::string problem = " --target sm_90a --n 4096 --k 4096 ";
  const Json schedule =
      json("explain" + problem +
           "--m 4096 --tile 128x128x64 --stages 3 --cluster 1x2 --no-persistent")["kernels"][0]
                                                                                 ["schedule"];
  CHECK(schedule["tile"] == Json{128, 128, 64});
  CHECK(schedule["stages"] == 3);
  CHECK(schedule["cluster"] == 2);
  CHECK(schedule["cluster_axis"] == "n");
  CHECK(schedule["persistent"] == false);
  refuses("explain" + problem + "--m 4096 --tile 128x256x64 --stages 6", {"shared memory"});

  const Json range = json("explain" + problem + "--max-m 4096");
  int serving = 0;
  for (const Json& kernel : range["kernels"]) {
    for (const Json& served : kernel["serves"]) serving += served[0] <= 100 && served[1] >= 100;
  }
  CHECK(serving == 1);

  const Outcome emitted = run("emit" + problem + "--m 4096");
  CHECK(holds(emitted.out, "wgmma"));
  CHECK(json("emit" + problem + "--m 4096")["source"] == emitted.out);
}

TEST_CASE_METHOD(Program, "the schedule that explain prints asks for the same kernel") {
  const std::string target = GENERATE("sm_90a", "cpu");
  if (target == "cpu") require_cpu();
  const std::string explain = "explain --m 48 --n 2048 --k 4096 --target " + target;
  const std::string text = run(explain).out;
  const std::size_t begin = text.find(" --tile");
  REQUIRE(begin != std::string::npos);
  const std::string flags = text.substr(begin, text.find('\n', begin) - begin);
  CHECK(json(explain + flags)["kernels"][0]["schedule"] == json(explain)["kernels"][0]["schedule"]);
}

TEST_CASE_METHOD(Program, "bench has a row for each M and each schedule") {
  require_cpu();
  const std::string bench = "bench --target cpu --n 32 --k 32 --dtype f32 --threads 1 ";
  const Json results = json(bench + "--m 4,32")["results"];
  REQUIRE(results.size() == 2);
  CHECK(results[1]["m"] == 32);
  const Json& timings = results[1]["timings"];
  CHECK(timings[0]["us"] > 0);
  CHECK(timings[0]["relative_error"] < 1e-6);
  CHECK(timings[1]["name"] == "OpenBLAS");

  CHECK(json(bench + "--m 32 --sweep 1")["results"][0]["timings"][0].contains("estimated_us"));
  CHECK(json(bench + "--m 32 --host")["host"]["kernels"] > 0);
}

TEST_CASE_METHOD(Program, "bench gives oneDNN the operands as they lie, and checks its result") {
  require_cpu();
  // Without VNNI, its sums of two int8 products saturate.
  const std::string flags = GENERATE("int8 --k 1", "f32 --k 24 --transpose a --transpose b",
                                     "f32 --k 24 --stride d=48 --bias-dtype f32 --static-weights");
  const Json peer =
      json("bench --target cpu --m 9 --n 40 --threads 1 --dtype " + flags)["results"][0]["timings"]
          .back();
  REQUIRE(peer["name"] == "oneDNN");
  const auto note = peer["note"].get<std::string>();
  if (holds(note, "Install oneDNN")) test::skip(note);
  CAPTURE(flags, note);
  CHECK(peer["us"] > 0);
  CHECK(peer["relative_error"] < 1e-6);
  CHECK(holds(note, "the plain product") == holds(flags, "--bias"));
}

}  // namespace
}  // namespace gemmsmith::cli
