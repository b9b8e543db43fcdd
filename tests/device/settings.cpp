#include "device/settings.h"

#include <charconv>
#include <cstdlib>
#include <string_view>

#include "util/fail.h"

namespace gemmsmith::test {
namespace {

std::int64_t number(const char* variable, std::int64_t otherwise) {
  const char* found = std::getenv(variable);
  if (found == nullptr) return otherwise;
  const std::string_view text = found;
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc{} || end != text.end() || value < 0) {
    reject("{} is \"{}\". Give a whole number from 0.", variable, text);
  }
  return value;
}

Settings read_settings() {
  Settings s;
  if (const char* target = std::getenv("GEMMSMITH_TEST_TARGET")) s.target = target;
  s.seed = number("GEMMSMITH_TEST_SEED", s.seed);
  s.first = number("GEMMSMITH_TEST_FIRST", s.first);
  s.count = number("GEMMSMITH_TEST_COUNT", s.count);
  s.convolutions = number("GEMMSMITH_TEST_CONVOLUTIONS", s.convolutions);
  s.epilogues = number("GEMMSMITH_TEST_EPILOGUES", s.epilogues);
  s.packed_every = number("GEMMSMITH_TEST_PACKED_EVERY", s.packed_every);
  s.quantizers = number("GEMMSMITH_TEST_QUANTIZERS", s.quantizers);
  s.norms = number("GEMMSMITH_TEST_NORMS", s.norms);
  s.layers = number("GEMMSMITH_TEST_LAYERS", s.layers);
  s.patience = number("GEMMSMITH_TEST_PATIENCE", s.patience);
  s.precompile = number("GEMMSMITH_TEST_PRECOMPILE", 0) != 0;
  s.sanitize = number("GEMMSMITH_TEST_SANITIZE", 0) != 0;
  s.neighbour = number("GEMMSMITH_TEST_NEIGHBOUR", 0) != 0 && s.target.starts_with("sm_");
  s.verbose = number("GEMMSMITH_TEST_VERBOSE", 0) != 0;
  return s;
}

}  // namespace

Type multiplied(Type type) {
  const std::string& target = settings().target;
  if (!is_fp8(type) || target == "cpu") return type;
  return target == "gfx90a" ? int8 : target == "gfx942" ? e4m3fnuz : type == e4m3fnuz ? e4m3 : type;
}

const Settings& settings() {
  static const Settings read = read_settings();
  return read;
}

}  // namespace gemmsmith::test
