#include "epilogue_fuzzer.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <string>

#include "core/formula.h"
#include "gemmsmith/error.h"

namespace gemmsmith {
namespace {

void require(bool holds, const char* property) {
  if (!holds) throw std::logic_error(property);
}

void check_message(const Error& error, std::string_view text) {
  const std::string message = error.what();
  require(error.status() == Status::invalid_argument, "the fault is the argument's");
  require(std::ranges::all_of(message, [](char c) { return c == '\n' || (c >= ' ' && c <= '~'); }),
          "a message is printable");
  constexpr std::string_view kStart = "epilogue, column ";
  if (!message.starts_with(kStart)) return;
  const std::size_t column = std::stoul(message.substr(kStart.size()));
  require(column >= 1 && column <= text.size() + 1, "the column is in the text or just past it");
  require(message.ends_with('^') && std::ranges::count(message, '\n') == 2, "a caret follows");
  if (column > text.size() || text[column - 1] <= ' ' || text[column - 1] > '~') return;
  const std::size_t carets = message.rfind('\n'), excerpt = message.rfind('\n', carets - 1);
  require(message.at(excerpt + message.size() - 1 - carets) == text[column - 1],
          "the caret is under that column");
}

void check_tree(const Expression& tree, std::string_view text) {
  std::vector<int> uses(tree.nodes.size());
  int operations = 0;
  for (int i = 0; const Node& node : tree.nodes) {
    for (int j = 0; j < arity(node.op); ++j) {
      require(node.arguments[j] >= 0 && node.arguments[j] < i, "arguments come first");
      ++uses[node.arguments[j]];
    }
    require(std::isfinite(node.constant), "constants are finite");
    require(node.op != Op::symbol || node.symbol < std::ssize(tree.symbols), "symbols exist");
    operations += arity(node.op) > 0 ? 1 : 0;
    ++i;
  }
  require(operations <= kMaxOperations, "operations are limited");
  require(std::ranges::count(uses, 1) + 1 == std::ssize(uses), "it is one tree");
  for (const Symbol& symbol : tree.symbols) {
    require(text.substr(symbol.column - 1).starts_with(symbol.name), "a name is at its column");
    require(std::ranges::count(tree.symbols, symbol.name, &Symbol::name) == 1, "names differ");
  }
}

// Names that start with a capital are left undeclared.
void check_problem(const Expression& tree, std::string_view text) {
  Problem p{.m = 2, .n = 4, .k = 8, .epilogue = std::string(text)};
  for (const Symbol& symbol : tree.symbols) {
    const std::string spelling = symbol.spelling();
    const bool built_in = spelling == "acc" || spelling == "gate" || spelling == "up";
    if (!built_in && spelling.front() >= '_') p.operands.push_back({symbol.name});
  }
  p = validate(p);
  require(validate(p) == p, "validating again changes nothing");
  const Formula formula = formula_of(p);
  for (std::size_t i = 0; i < tree.symbols.size(); ++i) {
    const Variable& v = formula.variables.at(i);
    require(v.extent == tree.symbols[i].extent, "a variable has its symbol's extent");
    if (v.kind != Variable::Kind::operand) continue;
    require(p.operands.at(named_index(v.role)).name == tree.symbols[i].name, "a name is its own");
  }
}

}  // namespace
}  // namespace gemmsmith

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  try {
    const gemmsmith::Expression tree = gemmsmith::parse_expression(text);
    gemmsmith::check_tree(tree, text);
    gemmsmith::check_problem(tree, text);
  } catch (const gemmsmith::Error& error) {
    gemmsmith::check_message(error, text);
  }
  return 0;
}
