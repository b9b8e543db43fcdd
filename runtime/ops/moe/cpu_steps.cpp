// Routes, sorts and sums on a CPU.
#include <fmt/format.h>

#include <array>
#include <numeric>

#include "cpu/launcher.h"
#include "emit/cpu/elements.h"
#include "emit/cpu/parts.h"
#include "ops/moe/cpu_route.h"
#include "ops/moe/problem.h"
#include "ops/moe/steps.h"
#include "ops/quantize/cpu_cells.h"

namespace gemmsmith::moe {
namespace {

using cpu::Block, cpu::Cells, cpu::Count, cpu::Isa, cpu::LoadedObject;
namespace ir = cpu::ir;

std::string emit_sums(const Isa& isa, Type type) {
  using ir::Value;
  ir::Module module = cpu::make_module(
      isa, fmt::format("; gemmsmith: adds up rows of {}, for {} vectors.\n", name(type), isa.name));
  const auto define = [&](const char* name, const char* comment, const auto& body) {
    ir::Function f(
        module, name, comment,
        {{ir::kPointer, "sums"}, {ir::kPointer, "x"}, {ir::kI64, "count"}, {ir::kFloat, "weight"}});
    cpu::for_each_vector(
        f, "column", f.parameter("count"), isa.lanes, [&](const Value& i, const Count& count) {
          const Value sums = f.parameter("sums") + i * 4, x = f.parameter("x") + i * size_of(type);
          body(sums, x, splat(f.parameter("weight"), isa.lanes), count);
        });
    f.finish();
  };
  define("add", "Adds x times the weight to the sums.",
         [&](const Value& sums, const Value& x, const Value& weight, const Count& count) {
           const Value before = cpu::load_floats(isa, f32, sums, count);
           cpu::store_elements(isa, f32,
                               multiply_add(cpu::load_floats(isa, type, x, count), weight, before),
                               sums, count);
         });
  define("store", "Rounds the sums into x.",
         [&](const Value& sums, const Value& x, const Value&, const Count& count) {
           cpu::store_elements(isa, type, cpu::load_floats(isa, f32, sums, count), x, count);
         });
  return module.text();
}

// Code that adds elements of one type to FP32 sums, and rounds those to it. It never moves.
class Adder {
 public:
  Adder(Parts& parts, Type type, const char* job) : size_(size_of(type)) {
    parts.add_cpu_kernel({.reason = "Adds up rows in FP32.", .name = job},
                         cpu::source_for(*parts.cpu(), fmt::format("cpu_sums_{}", name(type)),
                                         emit_sums(parts.cpu()->isa, type)),
                         [this](std::shared_ptr<const LoadedObject> object) {
                           object_ = std::move(object);
                           object_->bind(add_, "add");
                           object_->bind(store_, "store");
                         });
  }

  // `first` counts the elements of x.
  void add(std::span<float> sums, const void* x, std::int64_t first, float weight = 1) const {
    add_(sums.data(), static_cast<const std::byte*>(x) + first * size_, std::ssize(sums), weight);
  }
  void store(std::span<float> sums, void* x, std::int64_t first) const {
    store_(sums.data(), static_cast<std::byte*>(x) + first * size_, std::ssize(sums), 1);
  }

 private:
  using Function = void(float* sums, const void* x, std::int64_t count, float weight);

  int size_;
  std::shared_ptr<const LoadedObject> object_;
  Function *add_ = nullptr, *store_ = nullptr;
};

class CpuSteps final : public Steps {
 public:
  CpuSteps(Parts& parts, const MoeProblem& p, const Options& options)
      : p_(p), max_threads_(cpu::thread_limit(options, *parts.cpu())), rows_(parts, p.x, "sum") {
    if (p.routing) logits_.emplace(parts, p.routing->logits, "route");
  }

  void route(const Params& x, Stream stream) const override {
    cpu::require_no_stream(stream);
    const std::int64_t experts = routed_experts(p_);
    for_each_token(x.tokens, experts * p_.picks, [&](std::int64_t token) {
      std::array<float, kMaxRoutedExperts> all_logits{};
      std::array<int, kMaxPicks> all_ids{};
      const std::span logits = std::span(all_logits).first(experts);
      const std::span ids = std::span(all_ids).first(p_.picks);
      const std::int64_t pair = token * p_.picks;
      logits_.value().add(logits, x.logits, token * experts);
      route_token(p_.routing.value(), logits, x.routing_bias, ids, x.weights + pair);
      if (p_.ids == int32) std::ranges::copy(ids, static_cast<std::int32_t*>(x.ids) + pair);
      if (p_.ids == int64) std::ranges::copy(ids, static_cast<std::int64_t*>(x.ids) + pair);
    });
  }

  // Until it is placed, a pair holds its expert, and `ends` holds each expert's next row.
  void sort(const Params& x, Stream stream) const override {
    cpu::require_no_stream(stream);
    const std::span ends(x.ends, p_.experts);
    const auto pairs = static_cast<int>(x.tokens * p_.picks);
    std::ranges::fill(ends, 0);
    for (int pair = 0; pair < pairs; ++pair) {
      const int expert = x.row_of_pair[pair] = local_expert(x, pair);
      if (expert >= 0) ++ends[expert];
    }
    std::exclusive_scan(ends.begin(), ends.end(), ends.begin(), 0);
    for (int pair = 0; pair < pairs; ++pair) {
      int& row = x.row_of_pair[pair];
      if (row < 0) continue;
      row = ends[row]++;
      x.token_of_row[row] = static_cast<int>(pair / p_.picks);
      if (p_.weighs_input) x.weight_of_row[row] = x.weights[pair];
    }
  }

  void sum(const Params& x, Stream /*stream*/) const override {
    constexpr std::int64_t kRun = 1024;
    for_each_token(x.tokens, p_.hidden * p_.picks, [&](std::int64_t token) {
      for (std::int64_t column = 0; column < p_.hidden; column += kRun) {
        std::array<float, kRun> run{};
        const std::span sums = std::span(run).first(std::min(kRun, p_.hidden - column));
        for (std::int64_t pair = token * p_.picks; pair < (token + 1) * p_.picks; ++pair) {
          const int row = x.row_of_pair[pair];
          if (row < 0) continue;
          rows_.add(sums, x.rows, row * p_.hidden + column, p_.weighs_input ? 1 : x.weights[pair]);
        }
        if (p_.shared) rows_.add(sums, x.shared, token * x.y_stride + column);
        rows_.store(sums, x.y, token * x.y_stride + column);
      }
    });
  }

 private:
  // Or -1.
  [[nodiscard]] int local_expert(const Params& x, int pair) const {
    std::int64_t id = p_.ids == int32 ? static_cast<const std::int32_t*>(x.ids)[pair]
                                      : static_cast<const std::int64_t*>(x.ids)[pair];
    if (p_.all_experts > 0) id = id >= 0 && id < p_.all_experts ? x.expert_map[id] : -1;
    return id >= 0 && id < p_.experts ? static_cast<int>(id) : -1;
  }

  // Each takes about as long as quantising this many `elements`.
  void for_each_token(int tokens, std::int64_t elements, const auto& work) const {
    Cells(Granularity::row, tokens, elements, max_threads_)
        .share_out([&](const Block&, std::int64_t token, std::int64_t) { work(token); });
  }

  const MoeProblem& p_;
  int max_threads_;
  Adder rows_;
  std::optional<Adder> logits_;
};

}  // namespace

std::unique_ptr<Steps> cpu_steps(Parts& parts, const MoeProblem& problem, const Options& options) {
  return std::make_unique<CpuSteps>(parts, problem, options);
}

}  // namespace gemmsmith::moe
