#include "program.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <functional>
#include <nlohmann/json.hpp>
#include <numeric>

#include "cli/values.h"
#include "harness/elements.h"

namespace gemmsmith::cli {

Tensor tensor(Type type, const Shape& shape, std::vector<double> values) {
  if (values.empty()) {
    values.assign(std::reduce(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies()), 1);
  }
  const auto bytes = std::make_shared<harness::Bytes>(harness::encode_all(type, values));
  return {dtype_of(type), shape, *bytes, bytes};
}

Outcome Program::run(std::string_view arguments) const {
  std::vector<std::string> words{GEMMSMITH_PROGRAM};
  for (const std::string_view word : split(arguments, ' ')) {
    if (!word.empty()) words.emplace_back(word);
  }
  std::vector<char*> argv(words.size() + 1);
  for (std::size_t i = 0; i < words.size(); ++i) argv[i] = words[i].data();

  const test::ScopedVariable cache("GEMMSMITH_CACHE_DIR", path("cache").string());
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addchdir_np(&actions, folder_.path().c_str());
  posix_spawn_file_actions_addopen(&actions, 1, "stdout", O_WRONLY | O_CREAT | O_TRUNC, 0600);
  posix_spawn_file_actions_addopen(&actions, 2, "stderr", O_WRONLY | O_CREAT | O_TRUNC, 0600);
  pid_t child = 0;
  const int error = posix_spawn(&child, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  REQUIRE(error == 0);

  int status = 0;
  REQUIRE(waitpid(child, &status, 0) == child);
  REQUIRE(WIFEXITED(status));
  return {WEXITSTATUS(status), test::read_text(path("stdout")), test::read_text(path("stderr"))};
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

std::vector<double> Program::result(const std::string& arguments, const Shape& shape) const {
  require_cpu();
  INFO(arguments);
  CHECK(json("run --target cpu --check --out result " + arguments)["check"]["passed"] == true);
  const Tensor d = read_safetensors(path("result")).at("d");
  CHECK(d.shape == shape);
  return harness::decode_all(type_of(d.dtype).value(), d.bytes);
}

void Program::require_cpu() const {
  static const Outcome trial = run("run --target cpu --m 1 --n 1 --k 1 --dtype f32");
  if (holds(trial.err, "LLVM")) test::skip(trial.err);
}

std::filesystem::path Program::path(const std::string& file) const { return folder_.path() / file; }

}  // namespace gemmsmith::cli
