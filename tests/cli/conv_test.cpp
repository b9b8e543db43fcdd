// The expected values are worked out from the definition, not by the harness.
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

#include "harness/elements.h"
#include "program.h"

namespace gemmsmith::cli {
namespace {

const std::string kLayer = " --target cpu --in-channels 3 --out-channels 5 --size 6x9 --kernel 2x4";

void save_layer(const Program& program) {
  program.save("f", {{"x", tensor(f32, {1, 2, 5}, {1, 2, 3, 4, 5, 6, 7, 8, 9, 10})},
                     {"last", tensor(f32, {1, 5, 2}, {1, 6, 2, 7, 3, 8, 4, 9, 5, 10})},
                     {"w", tensor(f32, {1, 2, 2}, {1, -1, 2, 0})},
                     {"w_last", tensor(f32, {1, 2, 2}, {1, 2, -1, 0})},
                     {"b", tensor(f32, {1}, {0.5})},
                     {"b2", tensor(f32, {2}, {10, 20})},
                     {"dy", tensor(f32, {1, 1, 2}, {1, 2})},
                     {"half", tensor(f16, {1, 2, 2})}});
}

std::map<std::string, Values> results(const Program& program, const std::string& arguments) {
  program.require_cpu();
  CHECK(program.json("run --target cpu --check --out out " + arguments)["check"]["passed"] == true);
  std::map<std::string, Values> found;
  for (const auto& [key, x] : read_safetensors(program.path("out"))) {
    found[key] = harness::decode_all(f32, x.bytes);
  }
  return found;
}

TEST_CASE_METHOD(Program, "run takes a convolution's tensors from files") {
  save_layer(*this);
  const auto plain = results(*this, "--x f:x --weight f:w --bias f:b --dy f:dy");
  CHECK(plain.at("y") == Values{11.5, 15.5});
  CHECK(plain.at("dx") == Values{1, -1, 2, -2, 0, 2, 0, 4, 0, 0});
  CHECK(plain.at("dweight") == Values{7, 10, 22, 25});
  CHECK(plain.at("dbias") == Values{3});
  CHECK(results(*this, "--x f:last --weight f:w --channels-last").at("y") == Values{11, 15});
  const auto last = results(*this, "--x f:x --weight f:w_last --dy f:dy --weight-channels-last");
  CHECK(last.at("y") == Values{11, 15});
  CHECK(last.at("dweight") == Values{7, 22, 10, 25});
  CHECK(results(*this, "--x f:dy --weight f:w --bias f:b2 --transposed").at("y") ==
        Values{11, 9, 12, 8, 22, 20, 24, 20});
  CHECK(read_safetensors(path("out")).at("y").shape == Shape{1, 2, 4});
}

TEST_CASE_METHOD(Program, "on a CPU a convolution's bits do not depend on the threads") {
  const std::string layer =
      "--batch 3 --in-channels 7 --out-channels 300 --size 40x44 --kernel 2x2 --dtype f32 "
      "--with-bias --gradients";
  CHECK((results(*this, layer + " --threads 1") == results(*this, layer + " --threads 29")));
}

TEST_CASE_METHOD(Program, "a wrong convolution is bad input") {
  save_layer(*this);
  refuses("run --kernel 2x2", {"in_channels is not given"});
  refuses("run --padding 1" + kLayer, {"padding is [1]"});
  refuses("run --conv-stride 1x1" + kLayer, {"stride is [1, 1]"});
  refuses("run --stages 3" + kLayer, {"schedule"});
  refuses("run --alpha 2" + kLayer, {"--alpha applies to a GEMM"});
  refuses("bench --host" + kLayer, {"--host applies to a GEMM"});
  refuses("bench --batch 0" + kLayer, {"nothing to time"});
  refuses("run --batch 1000000000" + kLayer, {"GB"});
  refuses("run --x f:last --weight f:w", {"in_channels is 5", "--channels-last"});
  refuses("run --x f:x --weight f:half", {"F32 in --x", "F16 in --weight"});
  refuses("run --x f:x --weight f:w --bias f:b2", {"--bias", "must be [1]"});
  refuses("run --x f:b --weight f:w", {"3, 4 or 5 dimensions"});
  refuses("run --x f:x --weight f:w --out f", {"would replace"});
  refuses("bench --x f:x --weight f:w --all-forms", {"a file fixes the form"});
}

TEST_CASE_METHOD(Program, "bench times each pass of each form of a convolution") {
  require_cpu();
  const auto forms = json("bench --all-forms --dtype f32" + kLayer)["results"];
  REQUIRE(forms.size() == 4);
  for (std::size_t i = 0; i < forms.size(); ++i) {
    CHECK(forms[i]["transposed"] == (i % 2 == 1));
    CHECK(forms[i]["channels_last"] == (i >= 2));
  }

  const auto form = json("bench --gradients --with-bias --dtype f32" + kLayer)["results"].at(0);
  double us = 0;
  for (const auto& pass : form["passes"]) us += pass["us"].get<double>();
  CHECK(form["passes"].size() == 4);
  CHECK(form["sum"]["us"] == us);
  // x, the weight and y or their gradients three times, the bias twice, and dy once more.
  const double bytes = form["sum"]["gb_per_s"].get<double>() * us * 1e3;
  CHECK(std::lround(bytes) == 4 * (3 * (162 + 120 + 30) + 2 * 5 + 30));
}

}  // namespace
}  // namespace gemmsmith::cli
