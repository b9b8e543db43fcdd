#include "device/random_epilogue.h"

#include <fmt/format.h>

#include <array>
#include <string>

namespace gemmsmith::test {
namespace {

// Each draw is a statement of its own, since arguments are evaluated in no fixed order.
class Writer {
 public:
  Writer(harness::Random& random, Problem& problem) : random_(random), p_(problem) {}

  // Up to `depth` operations around `core`, all of which depend on it.
  std::string around(std::string core, std::int64_t depth) {
    for (; depth > 0; --depth) core = random_.chance(0.4) ? activate(core) : combine(core);
    return core;
  }

 private:
  std::string activate(const std::string& x) {
    return fmt::format(
        "{}({})", random_.pick({"-", "relu", "gelu", "gelu_tanh", "silu", "sigmoid", "tanh"}), x);
  }

  std::string combine(std::string x) {
    std::string y = leaf();
    if (random_.chance(0.2)) y = activate(y);
    if (random_.chance(0.08)) return fmt::format("clamp({}, -1.5, 2 + {})", x, y);
    if (random_.chance(0.3)) std::swap(x, y);
    if (random_.chance(0.15)) return fmt::format("{}({}, {})", random_.pick({"min", "max"}), x, y);
    if (random_.chance(0.12)) return fmt::format("({} / (1.25 + tanh({})))", x, y);
    return fmt::format("({} {} {})", x, random_.pick({'+', '+', '-', '*'}), y);
  }

  std::string leaf() {
    constexpr std::array kIndices{"", "[m]", "[n]", "[m,n]"};
    if (random_.chance(0.2)) return random_.pick({"0.5", "2", "1e-1", "0.75"});
    if (p_.operands.empty() || (p_.operands.size() < kMaxOperands && random_.chance(0.85))) {
      using enum Extent;
      p_.operands.push_back({.name = fmt::format("x{}", p_.operands.size()),
                             .type = random_.pick({f32, bf16, bf16, f16}),
                             .extent = random_.pick({scalar, m, n, n, matrix, matrix})});
    }
    const NamedOperand& x = p_.operands.back();
    return x.name + kIndices.at(static_cast<std::size_t>(x.extent.value()));
  }

  harness::Random& random_;
  Problem& p_;
};

}  // namespace

void add_random_epilogue(harness::Random& random, Problem& p, float shrink) {
  Writer writer(random, p);
  const auto product = [&](std::string_view name) {
    return writer.around(fmt::format("({} * {})", name, shrink), random.between(0, 2));
  };
  p.gating = random.pick({Gating::none, Gating::none, Gating::halves, Gating::interleaved});
  std::string core = product(p.gating == Gating::none ? "acc" : "gate");
  if (p.gating != Gating::none) core = fmt::format("(silu({}) * {})", core, product("up"));
  p.epilogue = writer.around(core, random.between(0, 5));
  if (p.alpha != 1) p.epilogue = "alpha * " + p.epilogue;
  if (p.beta != 0) p.epilogue += " + beta * c[m,n]";
  if (p.bias) p.epilogue += " - bias[n]";
}

}  // namespace gemmsmith::test
