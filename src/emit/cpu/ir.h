// Writes LLVM IR as text, so that emitting needs no LLVM.
//
// Pointers are spelt `i8*`: LLVM 14 reads nothing else, and later versions read that too.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace gemmsmith::cpu::ir {

struct Type {
  std::string_view element;
  /// 0 for a scalar.
  int lanes = 0;

  [[nodiscard]] constexpr Type vector(int count) const { return {element, count}; }
  [[nodiscard]] bool is_float() const { return element == "float"; }
  [[nodiscard]] std::string text() const;
  /// As it appears in the name of an intrinsic, such as "v8f32".
  [[nodiscard]] std::string suffix() const;
};

inline constexpr Type kVoid{"void"}, kI1{"i1"}, kI8{"i8"}, kI16{"i16"}, kI32{"i32"}, kI64{"i64"};
inline constexpr Type kHalf{"half"}, kFloat{"float"}, kPointer{"i8*"};

class Function;

/// A register or a constant. An operation on it appends an instruction to its function.
struct Value {
  Function* function = nullptr;
  Type type;
  std::string name;

  [[nodiscard]] std::string text() const { return type.text() + " " + name; }
};

using Values = std::vector<Value>;

/// A value, or a number that takes the type of the value beside it.
class Operand {
 public:
  Operand(Value value) : value_(std::move(value)) {}
  template <class Number>
  requires std::is_arithmetic_v<Number> Operand(Number number)
      : number_(static_cast<double>(number)) {}

  [[nodiscard]] Value as(Function& function, Type type) const;
  [[nodiscard]] Value beside(const Value& other) const { return as(*other.function, other.type); }
  [[nodiscard]] bool is(double number) const {
    return value_.function == nullptr && number_ == number;
  }

 private:
  Value value_;
  double number_ = 0;
};

/// Adding to a pointer counts bytes. For integers, division and `>>` are unsigned, and comparisons
/// signed. A comparison with a NaN is false.
Value operator+(const Value& x, const Operand& y);
Value operator-(const Value& x, const Operand& y);
Value operator*(const Value& x, const Operand& y);
Value operator/(const Value& x, const Operand& y);
Value operator%(const Value& x, const Operand& y);
Value operator&(const Value& x, const Operand& y);
Value operator|(const Value& x, const Operand& y);
Value operator^(const Value& x, const Operand& y);
Value operator<<(const Value& x, const Operand& y);
Value operator>>(const Value& x, const Operand& y);
Value less(const Value& x, const Operand& y);
Value greater(const Value& x, const Operand& y);
Value equal(const Value& x, const Operand& y);
Value is_nan(const Value& x);
Value select(const Value& condition, const Value& yes, const Operand& no);
Value min(const Value& x, const Operand& y);
Value max(const Value& x, const Operand& y);
/// x * y + z, fused where the CPU can.
Value multiply_add(const Value& x, const Operand& y, const Value& z);
/// Calls `llvm.NAME`, whose result has its first argument's type.
Value intrinsic(std::string_view name, const Values& arguments);

/// `instruction` is a conversion such as "sext". Each lane becomes an `element`.
Value convert(std::string_view instruction, const Value& x, Type element);
Value bitcast(const Value& x, Type type);
/// The same value, of whose origin LLVM's loop optimiser knows nothing.
Value opaque(const Value& x);
Value splat(const Value& scalar, int lanes);
/// One lane for each of `scalars`.
Value join(const Values& scalars);
/// Lane i of the result is lane `source(i)` of x followed by y.
Value shuffle(const Value& x, const Value& y, int lanes, const std::function<int(int)>& source);

Value load(Type type, const Value& address);
void store(const Value& x, const Value& address);
/// These touch only the first `count` lanes. The others load as zeros.
Value load_first(Type type, const Value& address, const Value& count);
void store_first(const Value& x, const Value& address, const Value& count);
/// Into the first or the second level of the cache. Any address will do.
void prefetch(const Value& address, int level);

/// A file of functions.
class Module {
 public:
  /// `attributes` apply to every function.
  Module(std::string preamble, std::string attributes);

  /// Adds a helper function or a declaration, if there is none of that name.
  void provide(const std::string& name, std::string_view text);
  void append(std::string_view function) { functions_ += function; }
  [[nodiscard]] std::string text() const;

 private:
  std::string preamble_, attributes_, functions_;
  std::map<std::string, std::string> provided_;
};

struct Parameter {
  Type type;
  std::string_view name;
};

class Function {
 public:
  /// Takes the index and the values that the last turn gave, and gives those for the next.
  using Turn = std::function<Values(const Value& index, const Values& carried)>;

  Function(Module& module, std::string_view name, std::string_view comment,
           std::initializer_list<Parameter> parameters);
  Function(const Function&) = delete;
  Function& operator=(const Function&) = delete;

  [[nodiscard]] Module& module() const { return module_; }
  Value parameter(std::string_view name) const;
  Value constant(Type type, double number);

  /// Appends `%name.N = instruction`.
  Value define(std::string_view name, Type type, std::string_view instruction);
  void statement(std::string_view instruction);
  void comment(std::string_view text);
  Value call(Type result, std::string_view callee, const Values& arguments);

  /// Turns while the index is below `end`, and returns what the last turn gave.
  Values fold(std::string_view name, const Operand& begin, const Operand& end, std::int64_t step,
              const Values& initial, const Turn& turn);
  void loop(std::string_view name, const Operand& begin, const Operand& end, std::int64_t step,
            const std::function<void(const Value& index)>& turn);
  void when(const Value& condition, const std::function<void()>& body);
  void either(const Value& condition, const std::function<void()>& yes,
              const std::function<void()>& no);

  /// Adds the function to its module.
  void finish();

 private:
  std::string fresh(std::string_view name);
  void begin_block(const std::string& label);

  Module& module_;
  Values parameters_;
  std::string text_, block_ = "entry";
  int names_ = 0;
};

}  // namespace gemmsmith::cpu::ir
