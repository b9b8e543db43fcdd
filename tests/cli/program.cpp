#include "program.h"

#include <functional>
#include <nlohmann/json.hpp>
#include <numeric>

#include "cli/values.h"
#include "harness/elements.h"
#include "util/process.h"

namespace gemmsmith::cli {

Tensor tensor(Type type, const Shape& shape, Values values) {
  if (values.empty()) {
    values.assign(std::reduce(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies()), 1);
  }
  const auto bytes = std::make_shared<harness::Bytes>(harness::encode_all(type, values));
  return {dtype_of(type), shape, *bytes, bytes};
}

Outcome Program::run(std::string_view arguments) const {
  std::vector<std::string> words{"env", "-C", folder_.path(), GEMMSMITH_PROGRAM};
  for (const std::string_view word : split(arguments, ' ')) {
    if (!word.empty()) words.emplace_back(word);
  }
  const test::ScopedVariable cache("GEMMSMITH_CACHE_DIR", path("cache").string());
  const auto [failure, out, err] = run_program(words);
  INFO(failure);
  REQUIRE((failure.empty() || failure.starts_with("exit status ")));
  return {failure.empty() ? 0 : std::stoi(failure.substr(failure.rfind(' '))), out, err};
}

nlohmann::json Program::json(const std::string& arguments) const {
  const Outcome outcome = run(arguments + " --json");
  INFO(arguments << "\n" << outcome.err);
  REQUIRE(outcome.status == 0);
  return nlohmann::json::parse(outcome.out);
}

void Program::refuses(const std::string& arguments,
                      std::initializer_list<std::string_view> parts) const {
  const Outcome outcome = run(arguments);
  INFO(arguments << "\n" << outcome.err);
  CHECK(outcome.status == 2);
  CHECK(outcome.out.empty());
  for (const std::string_view part : parts) {
    INFO(part);
    CHECK(holds(outcome.err, part));
  }
}

void Program::save(const std::string& file, const Tensors& tensors) const {
  write_safetensors(path(file), tensors);
}

Values Program::result(const std::string& arguments, const Shape& shape) const {
  require_cpu();
  INFO(arguments);
  CHECK(json("run --target cpu --check --out result " + arguments)["check"]["passed"] == true);
  const Tensor d = read_safetensors(path("result")).at("d");
  CHECK(d.shape == shape);
  return harness::decode_all(type_of(d.dtype).value(), d.bytes);
}

void Program::require_cpu() const {
  static const Outcome trial = run("run --target cpu --m 1 --n 1 --k 1 --cache-dir trial");
  if (holds(trial.err, "LLVM")) test::skip(trial.err);
}

std::filesystem::path Program::path(const std::string& file) const { return folder_.path() / file; }

}  // namespace gemmsmith::cli
