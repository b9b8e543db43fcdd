#include "util/expression.h"

#include <fmt/format.h>

#include <random>

#include "epilogue_fuzzer.h"
#include "problems.h"

namespace gemmsmith::test {
namespace {

// The tree with every operation as a call, such as "add(x, multiply(2, y[n]))".
std::string structure(std::string_view text) {
  const Expression tree = parse_expression(text);
  std::vector<std::string> parts;
  for (const Node& node : tree.nodes) {
    const auto [x, y] = node.arguments;
    parts.push_back(node.op == Op::constant ? fmt::to_string(node.constant)
                    : node.op == Op::symbol ? tree.symbols[node.symbol].spelling()
                    : arity(node.op) == 1
                        ? fmt::format("{}({})", name(node.op), parts[x])
                        : fmt::format("{}({}, {})", name(node.op), parts[x], parts[y]));
  }
  return parts.back();
}

std::string repeated(std::string_view part, int times) {
  std::string text;
  for (int i = 0; i < times; ++i) text += part;
  return text;
}

TEST_CASE("Operators bind as in arithmetic") {
  CHECK(structure("a + b * c") == "add(a, multiply(b, c))");
  CHECK(structure("a - b - c") == "subtract(subtract(a, b), c)");
  CHECK(structure("a / b * c") == "multiply(divide(a, b), c)");
  CHECK(structure("a / (b * c)") == "divide(a, multiply(b, c))");
  CHECK(structure("-a * b - -c") == "subtract(multiply(negate(a), b), negate(c))");
  CHECK(structure("clamp(a, -1, b + 2)") == "min(max(a, negate(1)), add(b, 2))");
  CHECK(structure("\tgelu ( a+b [ n ] )\r\n+ r[ m , n ]") == "add(gelu(add(a, b[n])), r[m,n])");
  CHECK(structure(".5 * 2. - 1e-3-2E+2") == "subtract(subtract(multiply(0.5, 2), 0.001), 200)");
  CHECK(structure("inf * nan + relu") == "add(multiply(inf, nan), relu)");
}

TEST_CASE("A fault in an expression is shown at its column") {
  const auto [text, column, complaint] = GENERATE(
      table<std::string, int, std::string>({{" ", 2, "expected a number, a name"},
                                            {"acc +", 6, "expected a number, a name"},
                                            {"acc ** 2", 6, "expected a number, a name"},
                                            {"acc acc", 5, "or the end"},
                                            {"acc)", 4, "or the end"},
                                            {"1.0f", 4, "or the end"},
                                            {std::string("acc\0+1", 6), 4, "or the end"},
                                            {"acc \xc3\x97 2", 5, "\n  acc ?? 2\n      ^"},
                                            {"(acc", 5, "expected \")\""},
                                            {"acc * 1e39", 7, "range of f32"},
                                            {"1 + exp(acc)", 5, "exp is no function"},
                                            {"min(acc)", 1, "min takes 2 arguments, but has 1"},
                                            {"relu(acc, 0)", 1, "relu takes 1 argument, but has 2"},
                                            {"clamp(acc, 0)", 1, "clamp takes 3"},
                                            {"x[k]", 3, "expected [m], [n] or [m,n]"},
                                            {"x[n,m]", 3, "expected [m], [n] or [m,n]"},
                                            {"x[m", 4, "expected \"]\""},
                                            {"x[m] + x[n]", 8, "x[n] was x[m] at column 1"}}));
  const std::string& faulty = text;
  CHECK_REJECTED(parse_expression(faulty), fmt::format("column {}: ", int{column}), complaint);
}

TEST_CASE("An expression is taken up to each limit and refused past it") {
  CHECK_NOTHROW(parse_expression("x" + repeated(" ", 1023)));
  CHECK_REJECTED(parse_expression("x" + repeated(" ", 1024)), "1025 bytes", "1024");
  CHECK_NOTHROW(parse_expression("x" + repeated("+x", 64)));
  CHECK_REJECTED(parse_expression("x" + repeated("+x", 65)), "column 130", "64 operations");
  for (const std::string opening : {"(", "relu(", "-"}) {
    const auto nest = [&](int depth) {
      return repeated(opening, depth) + "x" + repeated(opening == "-" ? "" : ")", depth);
    };
    CHECK_NOTHROW(parse_expression(nest(32)));
    CHECK_REJECTED(parse_expression(nest(33)), fmt::format("column {}:", 33 * opening.size()),
                   "32 levels");
  }
}

// A random tree, written with the fewest brackets and as `structure` writes it.
struct Sample {
  std::string text, structure;
  /// 0 for a sum, 1 for a product and 2 for a factor.
  int rank = 2;

  [[nodiscard]] std::string at_rank(int least) const {
    return rank < least ? "(" + text + ")" : text;
  }
};

Sample random_sample(std::mt19937& random, int depth) {
  if (depth == 0 || random() % 5 == 0) {
    const char* leaf = std::array{"acc", "s", "x[m]", "y[n]", "z[m,n]", "2", "0.25"}[random() % 7];
    return {leaf, leaf};
  }
  const Op op = Op(static_cast<int>(Op::negate) + random() % 13);
  const Sample x = random_sample(random, depth - 1);
  if (arity(op) == 1) {
    return {op == Op::negate ? "-" + x.at_rank(2) : fmt::format("{}({})", name(op), x.text),
            fmt::format("{}({})", name(op), x.structure)};
  }
  const Sample y = random_sample(random, depth - 1);
  const std::string structure = fmt::format("{}({}, {})", name(op), x.structure, y.structure);
  if (op >= Op::min) return {fmt::format("{}({},{})", name(op), x.text, y.text), structure};
  const int index = static_cast<int>(op) - static_cast<int>(Op::add), rank = index / 2;
  return {x.at_rank(rank) + "+-*/"[index] + y.at_rank(rank + 1), structure, rank};
}

TEST_CASE("Random trees survive being written and parsed, and damage to them is handled") {
  std::mt19937 random(7);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  for (int i = 0; i < 1000; ++i) {
    Sample sample = random_sample(random, 6);
    std::string& text = sample.text;
    REQUIRE(structure(text) == sample.structure);
    for (int damage = 0; damage < 4 && !text.empty(); ++damage) {
      CAPTURE(text);
      REQUIRE_NOTHROW(
          LLVMFuzzerTestOneInput(reinterpret_cast<const std::uint8_t*>(text.data()), text.size()));
      const std::size_t from = random() % text.size(), to = random() % text.size();
      const char other = random() % 4 == 0 ? static_cast<char>(random()) : text[from];
      const std::size_t removed = random() % 3;
      text.replace(to, removed, random() % 2, other);
    }
  }
}

}  // namespace
}  // namespace gemmsmith::test
