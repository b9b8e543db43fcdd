#include "util/expression.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "util/fail.h"
#include "util/text.h"

namespace gemmsmith {
namespace {

// In the order of the enumeration.
constexpr auto kOpNames = std::to_array<std::string_view>(
    {"constant", "symbol", "negate", "relu", "gelu", "gelu_tanh", "silu", "sigmoid", "tanh", "add",
     "subtract", "multiply", "divide", "min", "max"});
constexpr std::array kFunctions{Op::min,       Op::max,  Op::relu,    Op::gelu,
                                Op::gelu_tanh, Op::silu, Op::sigmoid, Op::tanh};

// <cctype> would answer for the host program's locale.
bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }
bool is_space(char c) { return c == ' ' || c == '\t' || c == '\n' || c == '\r'; }

// Each rule returns the index of the node that it has added.
class Parser {
 public:
  explicit Parser(std::string_view text) : text_(text) {}

  Expression parse() && {
    sum();
    if (skip_spaces() < text_.size()) complain(at_, "expected +, -, *, / or the end.");
    return std::move(tree_);
  }

 private:
  using Rule = int (Parser::*)();

  int sum() { return chain(&Parser::product, {'+', Op::add}, {'-', Op::subtract}); }
  int product() { return chain(&Parser::factor, {'*', Op::multiply}, {'/', Op::divide}); }

  int chain(Rule term, std::pair<char, Op> first, std::pair<char, Op> second) {
    int left = (this->*term)();
    while (peek() == first.first || peek() == second.first) {
      const std::size_t where = at_++;
      const int right = (this->*term)();
      left = apply(where, text_[where] == first.first ? first.second : second.second, left, right);
    }
    return left;
  }

  int nested(Rule rule) {
    if (++depth_ > kMaxNesting) {
      complain(at_ - 1, fmt::format("nesting is limited to {} levels.", kMaxNesting));
    }
    const int node = (this->*rule)();
    --depth_;
    return node;
  }

  int factor() {
    const std::size_t where = skip_spaces();
    if (accept('-')) return apply(where, Op::negate, nested(&Parser::factor));
    if (accept('(')) {
      const int node = nested(&Parser::sum);
      expect(')');
      return node;
    }
    if (is_digit(peek()) || peek() == '.') return number();
    if (!is_letter(peek())) complain(where, "expected a number, a name or \"(\".");
    const std::string_view identifier = word();
    return accept('(') ? call(where, identifier) : symbol(where, identifier);
  }

  int number() {
    float value = 0;
    const auto [end, error] = std::from_chars(&text_[at_], text_.data() + text_.size(), value);
    if (error != std::errc{}) complain(at_, "expected a number within the range of f32.");
    at_ = end - text_.data();
    return add({.op = Op::constant, .constant = value});
  }

  int call(std::size_t where, std::string_view function) {
    const auto* op = std::ranges::find(kFunctions, function, [](Op each) { return name(each); });
    const bool clamps = function == "clamp";
    if (op == kFunctions.end() && !clamps) {
      complain(where, fmt::format("{} is no function. Use min, max, clamp, relu, gelu, gelu_tanh, "
                                  "silu, sigmoid or tanh.",
                                  function));
    }
    std::vector<int> given{nested(&Parser::sum)};
    while (accept(',')) given.push_back(nested(&Parser::sum));
    expect(')');
    if (const int wanted = clamps ? 3 : arity(*op); std::ssize(given) != wanted) {
      complain(where, fmt::format("{} takes {} argument{}, but has {}.", function, wanted,
                                  wanted > 1 ? "s" : "", given.size()));
    }
    if (clamps) return apply(where, Op::min, apply(where, Op::max, given[0], given[1]), given[2]);
    return apply(where, *op, given.front(), given.back());
  }

  int symbol(std::size_t where, std::string_view identifier) {
    const Symbol use{std::string(identifier), index(), static_cast<int>(where + 1)};
    auto known = std::ranges::find(tree_.symbols, use.name, &Symbol::name);
    if (known == tree_.symbols.end()) known = tree_.symbols.insert(known, use);
    if (known->extent != use.extent) {
      complain(where, fmt::format("{} was {} at column {}. Index a name in one way.",
                                  use.spelling(), known->spelling(), known->column));
    }
    return add({.op = Op::symbol, .symbol = static_cast<int>(known - tree_.symbols.begin())});
  }

  Extent index() {
    if (!accept('[')) return Extent::scalar;
    const std::size_t where = skip_spaces();
    std::string axes(word());
    if (accept(',')) axes.append(",").append(word());
    if (axes != "m" && axes != "n" && axes != "m,n") complain(where, "expected [m], [n] or [m,n].");
    expect(']');
    return axes == "m" ? Extent::m : axes == "n" ? Extent::n : Extent::matrix;
  }

  int apply(std::size_t where, Op op, int x, int y = 0) {
    if (++operations_ > kMaxOperations) {
      complain(where, fmt::format("an epilogue is limited to {} operations.", kMaxOperations));
    }
    return add({.op = op, .arguments = {x, y}});
  }

  int add(const Node& node) {
    tree_.nodes.push_back(node);
    return static_cast<int>(tree_.nodes.size() - 1);
  }

  std::size_t skip_spaces() {
    while (at_ < text_.size() && is_space(text_[at_])) ++at_;
    return at_;
  }
  char peek() { return skip_spaces() < text_.size() ? text_[at_] : '\0'; }
  bool accept(char c) {
    const bool found = peek() == c;
    at_ += found ? 1 : 0;
    return found;
  }
  void expect(char c) {
    if (!accept(c)) complain(at_, fmt::format("expected \"{}\".", c));
  }
  std::string_view word() {
    const std::size_t first = skip_spaces();
    while (at_ < text_.size() && (is_letter(text_[at_]) || is_digit(text_[at_]))) ++at_;
    return text_.substr(first, at_ - first);
  }

  [[noreturn]] void complain(std::size_t where, std::string_view complaint) const {
    reject_at(text_, static_cast<int>(where + 1), complaint);
  }

  std::string_view text_;
  std::size_t at_ = 0;
  int depth_ = 0, operations_ = 0;
  Expression tree_;
};

}  // namespace

std::string_view name(Op op) { return kOpNames.at(static_cast<std::size_t>(op)); }

std::string Symbol::spelling() const {
  constexpr std::array kIndices{"", "[m]", "[n]", "[m,n]"};
  return name + kIndices.at(static_cast<std::size_t>(extent));
}

Expression parse_expression(std::string_view text) {
  if (text.size() > kMaxExpressionBytes) {
    reject("epilogue has {} bytes. Keep it to {}.", text.size(), kMaxExpressionBytes);
  }
  return Parser(text).parse();
}

void reject_at(std::string_view text, int column, std::string_view complaint) {
  constexpr int kMargin = 40;
  const int first = std::max(column - 1 - kMargin, 0);
  const std::string excerpt = printable(text.substr(first, std::size_t{2} * kMargin));
  reject("epilogue, column {}: {}\n  {}\n  {:>{}}", column, complaint, excerpt, '^',
         column - first);
}

}  // namespace gemmsmith
