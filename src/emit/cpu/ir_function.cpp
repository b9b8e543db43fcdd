// Modules, functions and control flow.
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "emit/cpu/ir.h"
#include "util/fail.h"

namespace gemmsmith::cpu::ir {
namespace {

std::string list(const Values& values) {
  std::vector<std::string> texts;
  for (const Value& value : values) texts.push_back(value.text());
  return fmt::format("{}", fmt::join(texts, ", "));
}

// LLVM reads a decimal float only if it is exact, and otherwise wants the bits of a double.
std::string literal(Type type, double number) {
  if (!type.is_float()) return fmt::format("{}", static_cast<std::int64_t>(number));
  constexpr double kLargestPlain = 1 << 24;
  if (std::abs(number) <= kLargestPlain && number == std::trunc(number)) {
    return fmt::format("{:.1f}", number);
  }
  return fmt::format("0x{:016X}", std::bit_cast<std::uint64_t>(double{static_cast<float>(number)}));
}

}  // namespace

std::string Type::text() const {
  return lanes == 0 ? std::string(element) : fmt::format("<{} x {}>", lanes, element);
}

std::string Type::suffix() const {
  const std::string_view scalar = is_float() ? "f32" : element;
  return lanes == 0 ? std::string(scalar) : fmt::format("v{}{}", lanes, scalar);
}

Value Operand::as(Function& function, Type type) const {
  return value_.function != nullptr ? value_ : function.constant(type, number_);
}

Module::Module(std::string preamble, std::string attributes)
    : preamble_(std::move(preamble)), attributes_(std::move(attributes)) {}

void Module::provide(const std::string& name, std::string_view text) {
  provided_.try_emplace(name, text);
}

std::string Module::text() const {
  std::string text = preamble_ + functions_;
  for (const auto& [name, definition] : provided_) text += fmt::format("\n{}\n", definition);
  return text + fmt::format("\nattributes #0 = {{ {} }}\n", attributes_);
}

Function::Function(Module& module, std::string_view name, std::string_view comment,
                   std::initializer_list<Parameter> parameters)
    : module_(module) {
  for (const Parameter& parameter : parameters) {
    parameters_.push_back({this, parameter.type, fmt::format("%{}", parameter.name)});
  }
  text_ =
      fmt::format("\n; {}\ndefine void @{}({}) #0 {{\nentry:\n", comment, name, list(parameters_));
}

Value Function::parameter(std::string_view name) const {
  const auto found = std::ranges::find(parameters_, fmt::format("%{}", name), &Value::name);
  if (found == parameters_.end()) fail(Status::compile_failed, "No parameter is named {}.", name);
  return *found;
}

Value Function::constant(Type type, double number) {
  const std::string scalar = literal(type, number);
  if (type.lanes == 0) return {this, type, scalar};
  if (std::bit_cast<std::uint64_t>(number) == 0) return {this, type, "zeroinitializer"};
  return {this, type,
          fmt::format("<{}>", list(Values(type.lanes, {this, {type.element}, scalar})))};
}

Value Function::define(std::string_view name, Type type, std::string_view instruction) {
  Value value{this, type, fmt::format("%{}", fresh(name))};
  statement(fmt::format("{} = {}", value.name, instruction));
  return value;
}

void Function::statement(std::string_view instruction) {
  text_ += fmt::format("  {}\n", instruction);
}

void Function::comment(std::string_view text) { statement(fmt::format("; {}", text)); }

Value Function::call(Type result, std::string_view callee, const Values& arguments) {
  const std::string text = fmt::format("call {} @{}({})", result.text(), callee, list(arguments));
  if (result.element != kVoid.element) return define("v", result, text);
  statement(text);
  return {};
}

Values Function::fold(std::string_view name, const Operand& begin, const Operand& end,
                      std::int64_t step, const Values& initial, const Turn& turn) {
  const std::string label = fresh(name);
  const Value index{this, kI64, fmt::format("%{}", label)};
  const Value first = begin.as(*this, kI64);
  Values carried;
  for (const Value& value : initial)
    carried.push_back({this, value.type, fmt::format("%{}", fresh("sum"))});

  const std::string before = block_;
  statement(fmt::format("br label %{}.test", label));
  begin_block(label + ".test");
  const std::size_t phis_at = text_.size();
  statement(
      fmt::format("br {0}, label %{1}.turn, label %{1}.done", less(index, end).text(), label));
  begin_block(label + ".turn");
  const Values next = turn(index, carried);
  const Value next_index = index + step;
  statement(fmt::format("br label %{}.test", label));

  const auto phi = [&](const Value& value, const Value& entering, const Value& returning) {
    return fmt::format("  {} = phi {} [ {}, %{} ], [ {}, %{} ]\n", value.name, value.type.text(),
                       entering.name, before, returning.name, block_);
  };
  std::string phis = phi(index, first, next_index);
  for (std::size_t i = 0; i < carried.size(); ++i) phis += phi(carried[i], initial[i], next[i]);
  text_.insert(phis_at, phis);
  begin_block(label + ".done");
  return carried;
}

void Function::loop(std::string_view name, const Operand& begin, const Operand& end,
                    std::int64_t step, const std::function<void(const Value&)>& turn) {
  fold(name, begin, end, step, {}, [&](const Value& index, const Values&) {
    turn(index);
    return Values{};
  });
}

void Function::when(const Value& condition, const std::function<void()>& body) {
  const std::string label = fresh("if");
  statement(fmt::format("br {0}, label %{1}.then, label %{1}.done", condition.text(), label));
  begin_block(label + ".then");
  body();
  statement(fmt::format("br label %{}.done", label));
  begin_block(label + ".done");
}

void Function::either(const Value& condition, const std::function<void()>& yes,
                      const std::function<void()>& no) {
  const std::string label = fresh("if");
  statement(fmt::format("br {0}, label %{1}.then, label %{1}.else", condition.text(), label));
  for (const auto& [suffix, body] : {std::pair{".then", &yes}, std::pair{".else", &no}}) {
    begin_block(label + suffix);
    (*body)();
    statement(fmt::format("br label %{}.done", label));
  }
  begin_block(label + ".done");
}

void Function::finish() { module_.append(text_ + "  ret void\n}\n"); }

std::string Function::fresh(std::string_view name) { return fmt::format("{}.{}", name, ++names_); }

void Function::begin_block(const std::string& label) {
  text_ += label + ":\n";
  block_ = label;
}

}  // namespace gemmsmith::cpu::ir
