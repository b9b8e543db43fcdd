// Operations on values.
#include <fmt/ranges.h>

#include "emit/cpu/ir.h"

namespace gemmsmith::cpu::ir {
namespace {

Value binary(std::string_view instruction, const Value& x, const Operand& y, Type result) {
  return x.function->define(result.lanes == 0 ? "s" : "v", result,
                            fmt::format("{} {}, {}", instruction, x.text(), y.beside(x).name));
}

Value binary(std::string_view instruction, const Value& x, const Operand& y) {
  return binary(instruction, x, y, x.type);
}

Value compare(std::string_view instruction, const Value& x, const Operand& y) {
  return binary(instruction, x, y, kI1.vector(x.type.lanes));
}

std::string pointer_to(Type type, const Value& address) {
  const std::string pointer = type.text() + "*";
  const std::string cast = fmt::format("bitcast {} to {}", address.text(), pointer);
  return pointer + " " + address.function->define("p", kPointer, cast).name;
}

std::string lane_numbers(int lanes, const std::function<int(int)>& number) {
  std::vector<int> numbers(lanes);
  for (int i = 0; i < lanes; ++i) numbers[i] = number(i);
  return fmt::format("i32 {}", fmt::join(numbers, ", i32 "));
}

// Defines %mask, true in the first %count lanes, and %vector, the address as a pointer to `type`.
std::string mask_prologue(Type type) {
  return fmt::format(R"(  %narrow = trunc i64 %count to i32
  %one = insertelement {0} undef, i32 %narrow, i32 0
  %all = shufflevector {0} %one, {0} undef, {0} zeroinitializer
  %mask = icmp slt {0} <{1}>, %all
  %vector = bitcast i8* %address to {2}*)",
                     kI32.vector(type.lanes).text(), lane_numbers(type.lanes, std::identity{}),
                     type.text());
}

// Most CPUs mask only whole words, and LLVM then branches on each lane: too long to repeat.
std::string_view inlining(Type type) {
  return type.is_float() || type.element == kI32.element ? "alwaysinline" : "noinline";
}

}  // namespace

Value operator+(const Value& x, const Operand& y) {
  if (y.is(0)) return x;
  if (x.type.element != kPointer.element) return binary(x.type.is_float() ? "fadd" : "add", x, y);
  const Value bytes = y.as(*x.function, kI64);
  return x.function->define("p", kPointer,
                            fmt::format("getelementptr i8, {}, {}", x.text(), bytes.text()));
}

Value operator-(const Value& x, const Operand& y) {
  return binary(x.type.is_float() ? "fsub" : "sub", x, y);
}

Value operator*(const Value& x, const Operand& y) {
  return y.is(1) ? x : binary(x.type.is_float() ? "fmul" : "mul", x, y);
}

Value operator/(const Value& x, const Operand& y) {
  return y.is(1) ? x : binary(x.type.is_float() ? "fdiv" : "udiv", x, y);
}

Value operator%(const Value& x, const Operand& y) { return binary("urem", x, y); }
Value operator&(const Value& x, const Operand& y) { return binary("and", x, y); }
Value operator|(const Value& x, const Operand& y) { return binary("or", x, y); }
Value operator^(const Value& x, const Operand& y) { return binary("xor", x, y); }
Value operator<<(const Value& x, const Operand& y) { return binary("shl", x, y); }
Value operator>>(const Value& x, const Operand& y) { return binary("lshr", x, y); }
Value less(const Value& x, const Operand& y) {
  return compare(x.type.is_float() ? "fcmp olt" : "icmp slt", x, y);
}
Value greater(const Value& x, const Operand& y) {
  return compare(x.type.is_float() ? "fcmp ogt" : "icmp sgt", x, y);
}
Value equal(const Value& x, const Operand& y) { return compare("icmp eq", x, y); }
Value is_nan(const Value& x) { return compare("fcmp uno", x, 0); }

Value select(const Value& condition, const Value& yes, const Operand& no) {
  return yes.function->define(
      yes.type.lanes == 0 ? "s" : "v", yes.type,
      fmt::format("select {}, {}, {}", condition.text(), yes.text(), no.beside(yes).text()));
}

Value min(const Value& x, const Operand& y) { return select(less(x, y), x, y); }
Value max(const Value& x, const Operand& y) { return select(greater(x, y), x, y); }

Value multiply_add(const Value& x, const Operand& y, const Value& z) {
  return intrinsic("fmuladd." + x.type.suffix(), {x, y.beside(x), z});
}

Value intrinsic(std::string_view name, const Values& arguments) {
  const Value& first = arguments.front();
  const std::string callee = fmt::format("llvm.{}", name);
  std::vector<std::string> types;
  types.reserve(arguments.size());
  for (const Value& argument : arguments) types.push_back(argument.type.text());
  first.function->module().provide(
      callee, fmt::format("declare {} @{}({})", types.front(), callee, fmt::join(types, ", ")));
  return first.function->call(first.type, callee, arguments);
}

Value convert(std::string_view instruction, const Value& x, Type element) {
  const Type type = element.vector(x.type.lanes);
  return x.function->define("v", type,
                            fmt::format("{} {} to {}", instruction, x.text(), type.text()));
}

Value bitcast(const Value& x, Type type) {
  return x.function->define("v", type, fmt::format("bitcast {} to {}", x.text(), type.text()));
}

Value opaque(const Value& x) { return x.function->define("v", x.type, "freeze " + x.text()); }

Value splat(const Value& scalar, int lanes) {
  const Type type = scalar.type.vector(lanes);
  const Value one = scalar.function->define(
      "v", type, fmt::format("insertelement {} undef, {}, i32 0", type.text(), scalar.text()));
  return scalar.function->define("splat", type,
                                 fmt::format("shufflevector {}, {} undef, {} zeroinitializer",
                                             one.text(), type.text(), kI32.vector(lanes).text()));
}

Value join(const Values& scalars) {
  const Type type = scalars.front().type.vector(static_cast<int>(scalars.size()));
  Value vector{scalars.front().function, type, "undef"};
  for (int lane = 0; const Value& x : scalars) {
    vector = x.function->define(
        "v", type, fmt::format("insertelement {}, {}, i32 {}", vector.text(), x.text(), lane++));
  }
  return vector;
}

Value shuffle(const Value& x, const Value& y, int lanes, const std::function<int(int)>& source) {
  return x.function->define("v", x.type.vector(lanes),
                            fmt::format("shufflevector {}, {}, {} <{}>", x.text(), y.text(),
                                        kI32.vector(lanes).text(), lane_numbers(lanes, source)));
}

Value load(Type type, const Value& address) {
  return address.function->define(
      "load", type, fmt::format("load {}, {}, align 1", type.text(), pointer_to(type, address)));
}

void store(const Value& x, const Value& address) {
  x.function->statement(
      fmt::format("store {}, {}, align 1", x.text(), pointer_to(x.type, address)));
}

Value load_first(Type type, const Value& address, const Value& count) {
  const std::string name = "load_first." + type.suffix();
  address.function->module().provide(
      name, fmt::format(R"(define internal {0} @{1}(i8* %address, i64 %count) {2} #0 {{
{3}
  %x = call {0} @llvm.masked.load.{4}.p0{4}({0}* %vector, i32 1, {5} %mask, {0} zeroinitializer)
  ret {0} %x
}}
declare {0} @llvm.masked.load.{4}.p0{4}({0}*, i32, {5}, {0}))",
                        type.text(), name, inlining(type), mask_prologue(type), type.suffix(),
                        kI1.vector(type.lanes).text()));
  return address.function->call(type, name, {address, count});
}

void store_first(const Value& x, const Value& address, const Value& count) {
  const std::string name = "store_first." + x.type.suffix();
  x.function->module().provide(
      name, fmt::format(R"(define internal void @{1}({0} %x, i8* %address, i64 %count) {2} #0 {{
{3}
  call void @llvm.masked.store.{4}.p0{4}({0} %x, {0}* %vector, i32 1, {5} %mask)
  ret void
}}
declare void @llvm.masked.store.{4}.p0{4}({0}, {0}*, i32, {5}))",
                        x.type.text(), name, inlining(x.type), mask_prologue(x.type),
                        x.type.suffix(), kI1.vector(x.type.lanes).text()));
  x.function->call(kVoid, name, {x, address, count});
}

void prefetch(const Value& address, int level) {
  Function& f = *address.function;
  f.module().provide("llvm.prefetch", "declare void @llvm.prefetch.p0i8(i8*, i32, i32, i32)");
  f.statement(fmt::format("call void @llvm.prefetch.p0i8({}, i32 0, i32 {}, i32 1)", address.text(),
                          level == 1 ? 3 : 2));
}

}  // namespace gemmsmith::cpu::ir
