// The other end is python/gemmsmith/transformers/_inventory.py.
#include "model/inventory.h"
#include "util/environment.h"
#include "util/fail.h"
#include "util/process.h"

namespace gemmsmith::model {
namespace {

constexpr std::size_t kMaxEntries = 1 << 20;

// The working directory may be a downloaded model's, whose Python files must not be imported.
constexpr const char* kProgram =
    "import sys; sys.path[:] = filter(None, sys.path); "
    "import gemmsmith.transformers as t; t._print_inventory()";

std::vector<std::int64_t> sizes(const Config& object, const char* key) {
  std::vector<std::int64_t> all;
  for (const JsonValue& x : object.list({key}, kMaxEntries)) all.push_back(x.integer(1, kMaxSize));
  return all;
}

Matrix matrix_of(const Config& x) {
  Matrix matrix{.path = x.need({"path"}).text(),
                .n = x.size({"n"}),
                .k = x.size({"k"}),
                .bias = x.flag({"bias"}),
                .experts = x.count({"experts"}),
                .transposed = x.flag({"transposed"}),
                .is_head = x.flag({"is_head"}),
                .keeps_f32 = x.flag({"keeps_f32"}),
                .head_size = x.count({"head_size"})};
  for (const JsonValue& alias : x.list({"aliases"}, kMaxEntries))
    matrix.aliases.push_back(alias.text());
  return matrix;
}

Patches patches_of(const Config& x) {
  return {x.need({"path"}).text(),
          {.in_channels = x.size({"in_channels"}),
           .out_channels = x.size({"out_channels"}),
           .size = sizes(x, "size"),
           .kernel = sizes(x, "kernel"),
           .bias = x.flag({"bias"})}};
}

std::string_view last_line(std::string_view text) {
  text = text.substr(0, text.find_last_not_of('\n') + 1);
  return text.substr(text.rfind('\n') + 1);
}

}  // namespace

Inventory ask_transformers(const JsonValue& config) {
  const std::string python = path_variable("GEMMSMITH_PYTHON");
  if (python.empty()) fail(Status::unsupported, "GEMMSMITH_PYTHON names no Python to ask.");
  const Outcome outcome = run_program({python, "-c", kProgram}, config.dump());
  if (!outcome.failure.empty()) {
    fail(Status::unsupported, "{:.300} ({}).", last_line(outcome.errors), outcome.failure);
  }

  const Config answer({JsonValue::parse("Transformers' answer", outcome.output)});
  Inventory inventory{.source = answer.need({"source"}).text(), .picks = answer.count({"picks"})};
  for (const JsonValue& x : answer.list({"matrices"}, kMaxEntries)) {
    inventory.matrices.push_back(matrix_of(Config({x})));
  }
  for (const JsonValue& x : answer.list({"patches"}, kMaxEntries)) {
    inventory.patches.push_back(patches_of(Config({x})));
  }
  for (const JsonValue& x : answer.list({"others"}, kMaxEntries)) {
    const Config other({x});
    inventory.others.push_back({other.need({"path"}).text(), other.need({"reason"}).text(),
                                other.need({"weights"}).real()});
  }
  return inventory;
}

}  // namespace gemmsmith::model
