// The expected values are worked out from the definition, not by the harness.
#include <nlohmann/json.hpp>

#include "harness/elements.h"
#include "program.h"

namespace gemmsmith::cli {
namespace {

// The product is {-2, 4, -2, 13}.
const std::string kProduct = "--a f:a --b f:b --out-dtype f32 --epilogue ";

void save_small(const Program& program) {
  program.save("f", {{"a", tensor(bf16, {2, 3}, {1, 2, 3, 4, 5, 6})},
                     {"b", tensor(bf16, {2, 3}, {1, 0, -1, 2, 1, 0})},
                     {"b4", tensor(bf16, {4, 3}, {1, 0, 0, 0, 1, 0, 0, 0, 1, 1, 1, 1})},
                     {"bs", tensor(bf16, {2, 1, 3}, {1, 0, -1, 2, 1, 0})},
                     {"matrix", tensor(f32, {2, 2}, {10, 20, 30, 40})},
                     {"vector", tensor(f16, {2}, {0.5, -1})},
                     {"column", tensor(e4m3, {2, 1}, {3, 5})},
                     {"scalar", tensor(f32, {}, {2})},
                     {"bytes", tensor(int8, {2})}});
}

TEST_CASE_METHOD(Program, "an epilogue reads operands of every extent from files") {
  save_small(*this);
  CHECK(result(kProduct + "relu(acc)*s+x[m]+r[m,n] --operand s=f:scalar --operand x=f:column "
                          "--operand r=f:matrix --stride r=5,x=2",
               {2, 2}) == Values{13, 31, 35, 71});
  CHECK(result(kProduct + "gate[m]*acc+beta[n] --operand gate=f:column --operand beta=f:vector",
               {2, 2}) == Values{-5.5, 11, -9.5, 64});
  CHECK(result(kProduct + "acc-c[m,n] --c f:matrix", {2, 2}) == Values{-12, -16, -32, -27});
  CHECK(result(kProduct + "alpha*acc+beta*c[m,n] --c f:matrix --alpha 2 --beta -1", {2, 2}) ==
        Values{-14, -12, -34, -14});
  CHECK(result("--a f:a --b f:bs --epilogue acc*s+x[m] --operand s=f:vector --operand x=f:column",
               {2, 2, 1}) == Values{2, 4, -1, -8});
  CHECK(
      result("--a f:a --b f:bs --group-sizes 1,1 --epilogue acc*w[m]+bias[n] --operand w=f:vector "
             "--bias f:column",
             {2, 1}) == Values{2, -8});
}

TEST_CASE_METHOD(Program, "with an epilogue only the expression uses the bias") {
  save_small(*this);
  CHECK(result(kProduct + "acc+bias[n] --bias f:vector", {2, 2}) == Values{-1.5, 3, -1.5, 12});
  CHECK(result(kProduct + "acc*bias[m] --bias f:vector", {2, 2}) == Values{-1, 2, 2, -13});
  CHECK(result("--a f:a --b f:b --operand bias=f:vector", {2, 2}) == Values{-1.5, 3, -1.5, 12});
  CHECK(result(kProduct + "-acc --bias f:vector", {2, 2}) == Values{2, -4, 2, -13});
  CHECK(holds(run("explain " + kProduct + "acc --bias f:vector").err, "warning: a bias is given"));
}

TEST_CASE_METHOD(Program, "a gated result is half as wide") {
  save_small(*this);
  const std::string gated = "--a f:a --b f:b4 --epilogue gate*up-x[n] --operand x=f:vector";
  CHECK(result(gated, {2, 2}) == Values{2.5, 13, 23.5, 76});
  CHECK(result(gated + " --gating interleaved", {2, 2}) == Values{1.5, 19, 19.5, 91});
}

TEST_CASE_METHOD(Program, "an FP8 result comes with its scales") {
  save_small(*this);
  const auto scales = [this](const std::string& arguments, const Shape& shape) {
    REQUIRE(json("run --target cpu --check --out o " + arguments)["check"]["passed"] == true);
    const Tensors tensors = read_safetensors(path("o"));
    CHECK(tensors.at("d").dtype == "F8_E4M3");
    CHECK(tensors.at("scale_d").shape == shape);
    return harness::decode_all(f32, tensors.at("scale_d").bytes);
  };
  const std::string product = "--a f:a --b f:b ";
  CHECK(result(product + "--out-dtype e4m3 --scale-d f:scalar", {2, 2}) == Values{-1, 2, -1, 6.5});
  CHECK(scales(product + "--scale-d f:scalar", {1}) == Values{2});
  CHECK(scales(product + "--out-scaling block --epilogue 448*acc", {2, 1}) == Values{4, 13});
  CHECK(scales("--m 3 --n 600 --k 8 --batch 4 --out-scaling block_1x128 --transpose scale-d "
               "--epilogue silu(gate)*up+random[m,n]",
               {4, 3, 3})
            .size() == 36);
}

TEST_CASE_METHOD(Program, "every command takes an epilogue with random operands") {
  const std::string problem = " --m 8 --n 16 --k 16 --epilogue gelu(acc+secret[n])+r[m,n] ";
  for (const char* target : {"cpu", "sm_90a"}) {
    const std::string flags = problem + "--operand-dtype r=f16 --target " + target;
    CHECK(holds(run("explain" + flags).out, "gelu(acc+secret[n])"));
    const Outcome emitted = run("emit" + flags);
    CHECK((emitted.status == 0 && !holds(emitted.out, "secret")));
  }
  require_cpu();
  const nlohmann::json timed = json("bench --target cpu --threads 1" + problem);
  CHECK(timed["problem"]["operands"]["r"] == "bf16");
  const nlohmann::json& timings = timed["results"][0]["timings"];
  CHECK(timings[0]["us"] > 0);
  if (timings[1].contains("us")) CHECK(holds(timings[1].value("note", ""), "without the epilogue"));
}

TEST_CASE_METHOD(Program, "a faulty epilogue or operand is refused") {
  save_small(*this);
  const std::string start = "run " + kProduct;
  refuses(start + "gelu(acc", {"column 9", "expected \")\""});
  refuses(start + "acc+x[n] --operand y=f:vector", {"--operand y", "no --epilogue has"});
  refuses(start + "acc --operand acc=f:scalar", {"--operand acc"});
  refuses(start + "acc+x[n] --operand x=f:matrix", {"--operand x", "Expected [2]"});
  refuses(start + "acc+x[n] --operand x=f:bytes", {"--operand x", "float"});
  refuses(start + "acc+x[n] --operand f:vector", {"NAME=FILE"});
  refuses(start + "acc+x[n] --operand x=f:vector --operand x=f:vector", {"both give x"});
  refuses(start + "acc+x[n] --operand-dtype x=int8", {"x is int8"});
  refuses(start + "acc+p+q+r+s+t+u+v+w+x", {"column 21", "8 operands"});
  refuses(start + "acc --gating halves", {"no gate or up"});
  refuses(start + "acc --out-scaling block", {"FP8"});
  refuses("run --a f:a --b f:b --out-scaling block --scale-d f:scalar", {"--scale-d", "tensor"});
  refuses("run --a f:a --b f:b --operand x=f:vector", {"--operand x"});
  refuses("run --m 2 --n 3 --k 4 --epilogue gate*up", {"n is 3", "even"});
}

}  // namespace
}  // namespace gemmsmith::cli
