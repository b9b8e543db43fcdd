// Operands from files. The expected values are worked out from the definition, not by the harness.
#include <cmath>
#include <nlohmann/json.hpp>

#include "program.h"

namespace gemmsmith::cli {
namespace {

void save_small(const Program& program) {
  program.save("f", {{"a", tensor(bf16, {2, 3}, {1, 2, 3, 4, 5, 6})},
                     {"at", tensor(bf16, {3, 2}, {1, 4, 2, 5, 3, 6})},
                     {"b", tensor(bf16, {2, 3}, {1, 0, -1, 2, 1, 0})},
                     {"bt", tensor(bf16, {3, 2}, {1, 2, 0, 1, -1, 0})},
                     {"c", tensor(f32, {2, 2}, {10, 20, 30, 40})},
                     {"bias", tensor(f16, {2}, {0.5, -1})},
                     {"as", tensor(bf16, {2, 1, 3}, {1, 2, 3, 4, 5, 6})},
                     {"bs", tensor(bf16, {2, 1, 3}, {1, 0, -1, 2, 1, 0})},
                     {"a4", tensor(bf16, {2, 1, 1, 3}, {1, 2, 3, 4, 5, 6})},
                     {"b4", tensor(bf16, {1, 2, 1, 3}, {1, 0, -1, 2, 1, 0})},
                     {"half", tensor(f16, {2, 3})}});
}

// A and B are all ones, with two blocks of K.
void save_fp8(const Program& program) {
  program.save("q", {{"a", tensor(e4m3, {2, 192})},
                     {"b", tensor(e4m3, {3, 192})},
                     {"experts", tensor(e4m3, {2, 1, 192})},
                     {"scalar", tensor(f32, {}, {2})},
                     {"one", tensor(bf16, {1}, {0.25})},
                     {"m", tensor(f32, {2}, {1, 3})},
                     {"m1", tensor(f16, {2, 1}, {1, 3})},
                     {"1n", tensor(f32, {1, 3}, {1, 2, 4})},
                     {"mk", tensor(f32, {2, 2}, {1, 2, 3, 4})},
                     {"1k", tensor(f32, {1, 2}, {1, 0.5})},
                     {"nk", tensor(f32, {3, 2}, {1, 0, 0, 1, 1, 1})},
                     {"bytes", tensor(int8, {1})}});
}

TEST_CASE_METHOD(Program, "files give the operands, in any layout") {
  save_small(*this);
  const Values product{-2, 4, -2, 13};
  CHECK(result("--a f:a --b f:b", {2, 2}) == product);
  CHECK(result("--a f:a --b f:bt --transpose b", {2, 2}) == product);
  CHECK(result("--a f:at --b f:bt --transpose a,b --stride a=7,d=5", {2, 2}) == product);
  CHECK(result("--a f:a --b f:b --max-m 100 --n 2 --dtype bf16", {2, 2}) == product);
  CHECK(result("--a f:a --b f:b --bias f:bias", {2, 2}) == Values{-1.5, 3, -1.5, 12});
  CHECK(result("--a f:a --b f:b --c f:c --alpha 2 --beta -1", {2, 2}) ==
        Values{-14, -12, -34, -14});
}

TEST_CASE_METHOD(Program, "files give batches and experts") {
  save_small(*this);
  CHECK(result("--a f:as --b f:bs", {2, 1, 1}) == Values{-2, 13});
  CHECK(result("--a f:as --b f:bs --form pointers", {2, 1, 1}) == Values{-2, 13});
  CHECK(result("--a f:as --b f:b --bias f:bias", {2, 1, 2}) == Values{-1.5, 3, -1.5, 12});
  CHECK(result("--a f:a --b f:bs", {2, 2, 1}) == Values{-2, -2, 4, 13});
  CHECK(result("--a f:a4 --b f:b4", {2, 2, 1, 1}) == Values{-2, 4, -2, 13});
  CHECK(result("--a f:a --b f:bs --group-sizes 1,1", {2, 1}) == Values{-2, 13});
  CHECK(result("--a f:a --b f:bs --group-sizes 0,2", {2, 1}) == Values{4, 13});
}

TEST_CASE_METHOD(Program, "the scales' shapes give the scaling") {
  save_fp8(*this);
  const auto scaled = [this](const std::string& a, const std::string& b) {
    return result("--a q:a --b q:b --out-dtype f32 --scale-a q:" + a + " --scale-b q:" + b, {2, 3});
  };
  CHECK(scaled("scalar", "one") == Values(6, 96));
  CHECK(scaled("m", "1n") == Values{192, 384, 768, 576, 1152, 2304});
  CHECK(scaled("m1", "one") == Values{48, 48, 48, 144, 144, 144});
  CHECK(scaled("one", "1n") == Values{48, 96, 192, 48, 96, 192});
  CHECK(scaled("mk", "1k") == Values{192, 192, 192, 512, 512, 512});
  CHECK(scaled("mk", "nk") == Values{128, 128, 256, 384, 256, 640});

  const std::string experts = "--a q:a --b q:experts --group-sizes 1,1 --scale-a q:one --scale-b ";
  CHECK(result(experts + "q:m", {2, 1}) == Values{48, 144});
  CHECK(result(experts + "q:scalar", {2, 1}) == Values{96, 96});
  CHECK(json("run --target cpu --check --m 5 --b q:b --scale-b q:1k")["problem"]["scaling"] ==
        "block");
}

TEST_CASE_METHOD(Program, "a missing or misshapen scale gets the shape expected") {
  save_fp8(*this);
  const std::string both = "run --a q:a --b q:b ";
  refuses(both + "--scaling block", {"--scale-a is missing", "[2, 2]"});
  refuses(both + "--scale-a q:mk", {"--scale-b is missing", "[1, 2]"});
  refuses(both + "--scaling row --scale-a q:m --scale-b q:m",
          {"--scale-b (F32 [2])", "Expected [3]"});
  refuses(both + "--scale-a q:mk --scale-b q:1n", {"no scaling fits", "[2, 2] and [1, 2]"});
  refuses(both + "--scaling none --scale-a q:m", {"--scaling is none"});
  refuses(both + "--scale-a q:bytes --scale-b q:one", {"I8", "float"});
}

TEST_CASE_METHOD(Program, "files and flags that disagree are refused") {
  save_small(*this);
  refuses("run --a f:a --b f:b --m 3", {"m is 3 in --m, but 2 in --a (BF16 [2, 3])"});
  refuses("run --a f:a --b f:bt", {"k is 3", "--transpose b"});
  refuses("run --a f:a --b f:b --dtype f16", {"--dtype is f16", "holds bf16"});
  refuses("run --a f:a --b f:half", {"a is bf16 but b is f16"});
  refuses("run --a f:a --b f:b --batch 3", {"3 in --batch"});
  refuses("run --a f:as --b f:bs --batch 3", {"3 in --batch", "2 in --a"});
  refuses("run --a f:a --b f:bs --group-sizes 1,2", {"3 in the sum of --group-sizes"});
  refuses("run --a f:a --b f:bs --group-sizes 1,1,0", {"3 in --group-sizes", "2 in --b"});
  refuses("run --a f:a --b f:b --group-sizes 1,1", {"[experts, n, k]"});
  refuses("run --a f:a --b f:at --transpose b --bias f:a", {"--bias", "Expected [2]"});
  refuses("run --a f:a --b f:b --c f:a", {"--c", "Expected [2, 2]"});
  refuses("run --a f:bias --n 4", {"no matrix"});
  refuses("run --b f:b", {"m is not given"});

  const std::string whole = test::read_text(path("f"));
  test::write_text(path("cut"), whole.substr(0, whole.size() - 1));
  refuses("run --a cut:a --n 4", {"cut", "truncated"});
}

TEST_CASE_METHOD(Program, "a scale may be a power of two in one byte") {
  const auto exponents = [](const Shape& shape, std::vector<double> bytes) {
    Tensor x = tensor(int8, shape, std::move(bytes));
    x.dtype = "F8_E8M0";
    return x;
  };
  save("q", {{"a", tensor(e4m3, {1, 1})},
             {"b", tensor(e4m3, {3, 1})},
             {"one", exponents({1}, {127})},
             {"n", exponents({3}, {1, 126, -2})},
             {"nan", exponents({1}, {-1})}});
  const std::string scaled = "--a q:a --b q:b --out-dtype f32 --scale-a q:one --scale-b q:";
  CHECK(result(scaled + "n", {1, 3}) == Values{0x1p-126, 0.5, 0x1p127});
  CHECK(std::isnan(result(scaled + "nan", {1, 3}).at(0)));
}

TEST_CASE_METHOD(Program, "run --out destroys no input, nor an old result when it fails") {
  save_small(*this);
  const std::string before = test::read_text(path("f"));
  std::filesystem::create_symlink("f", path("link"));
  std::filesystem::create_hard_link(path("f"), path("twin"));
  refuses("run --a f:a --b f:b --out ./f", {"--out would replace", "--a"});
  refuses("run --a f:a --b f:b --out link", {"--out would replace"});
  refuses("run --a f:a --b f:b --out twin", {"--out would replace"});
  refuses("run --a f:a --b f:b --out missing/../f", {"cannot write"});
  refuses("run --m 1 --n 1 --k 1 --target cpu --stages 0 --out f", {"stages is 0"});
  refuses("run --a f:a --b f:b --out missing/d", {"cannot write missing/d"});
  refuses("run --a f:a --b f:b --out .", {"folder"});
  CHECK(test::read_text(path("f")) == before);
}

TEST_CASE_METHOD(Program, "no output replaces an operand, a tuning file, a record or an entry") {
  const std::string writer = GENERATE("run --out ", "precompile --dry-run --write-manifest ");
  const std::string sizes = " --target cpu --m 2 --n 2 --k 3 ";
  save_small(*this);
  for (const char* flag :
       {"a", "b", "c", "scale-a", "scale-b", "scale-d", "bias", "x", "weight", "dy"}) {
    refuses(writer + "f --" + flag + " f:a", {"would replace f", std::string("--") + flag});
  }
  refuses(writer + "f --operand r=f:c", {"--operand r"});

  std::filesystem::create_directories(path("layer/v1"));
  for (const char* file : {"t.json", "layer/tuning.json"}) {
    test::write_text(path(file), R"({"version": 1, "tuned": []})");
  }
  refuses(writer + "t.json --tuning ./t.json" + sizes, {"--tuning"});
  refuses(writer + "layer/tuning.json --cache-layer layer" + sizes, {"part of the cache"});
  refuses(writer + "layer/v1/entry --cache-dir layer" + sizes, {"part of the cache"});
  const test::ScopedVariable tuning("GEMMSMITH_TUNING", "t.json"),
      record("GEMMSMITH_RECORD", "new");
  refuses(writer + "t.json" + sizes, {"GEMMSMITH_TUNING"});
  refuses(writer + "./new" + sizes, {"GEMMSMITH_RECORD"});
}

}  // namespace
}  // namespace gemmsmith::cli
