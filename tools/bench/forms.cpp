// Times the forms of many products against each other, on equal work.
//   gemmsmith_forms [streams] [pointers] [experts] [groups]
#include <algorithm>
#include <array>
#include <cstdio>
#include <future>
#include <numeric>
#include <set>
#include <thread>

#include "bench/driver.h"
#include "bench/peers.h"
#include "core/fail.h"
#include "core/math.h"
#include "gemmsmith/context.h"
#include "harness/gpu.h"
#include "harness/random.h"

namespace gemmsmith::bench {
namespace {

struct Entry {
  std::string name;
  Problem problem;
  harness::Setup setup{};
};

struct Prepared {
  Gemm gemm;
  Inputs inputs;
};

class Forms {
 public:
  void streams() {
    constexpr int kCount = 16;
    const std::int64_t side = sized(256);
    const auto of = [side](Form form, std::int64_t m) {
      return Problem{.m = m, .n = side, .k = side, .a = int8, .form = form, .batch = kCount};
    };
    const Gemm single = context_.compile({.m = side, .n = side, .k = side, .a = int8});
    std::vector<Contender> field = enter({{"strided", of(Form::strided, side)},
                                          {"pointers", of(Form::pointers, side)},
                                          {"groups", of(Form::groups, side)},
                                          {"experts", of(Form::experts, kCount * side)},
                                          {"masked", of(Form::masked, side)}});
    const Inputs inputs = prepared_.front().inputs;
    field.push_back(
        one_by_one("separate launches", single, inputs, [](const Part& part, Stream on) {
          for (int i = 0; i < kCount; ++i) part(i, on);
        }));
    if (device_->is_gpu()) {
      field.push_back(one_by_one("16 streams", single, inputs, fan_out(*device_, kCount)));
    }
    show(fmt::format("{} int8 products of {} cubed", kCount, side), field, inputs);
  }

  void pointers() {
    for (const auto& [count, full_side] : {std::pair{512, 64}, {256, 256}, {16, 2048}}) {
      const std::int64_t side = sized(full_side);
      Problem strided{.m = side, .n = side, .k = side, .form = Form::strided, .batch = count};
      Problem pointers = strided;
      pointers.form = Form::pointers;
      const auto field = enter({{"strided", strided}, {"pointers", pointers}});
      show(fmt::format("{} bf16 products of {} cubed", count, side), field,
           prepared_.back().inputs);
    }
  }

  void experts() {
    for (const Type type : {bf16, e4m3}) {
      for (const std::int64_t rows : {256, 8192}) compare_experts(type, sized(rows));
    }
  }

  void groups() {
    compare_groups(64, {sized(32), sized(256)}, sized(16));
    compare_groups(16, {sized(512), sized(4096)}, sized(128));
  }

  [[nodiscard]] bool failed() const { return failed_; }

 private:
  // A CPU runs the same comparisons at an eighth of each size.
  [[nodiscard]] std::int64_t sized(std::int64_t size) const {
    return device_->is_gpu() ? size : size / 8;
  }

  // Expert i gets a share that falls as 1 / (i + 8), so the busiest has 5 times the idlest's rows.
  static std::vector<std::int32_t> route(std::int64_t rows, int experts) {
    std::vector<double> shares(experts);
    double total = 0;
    for (int i = 0; i < experts; ++i) shares[i] = total += 1.0 / (i + 8);
    harness::Random random{1};
    std::vector<std::int32_t> counts(experts);
    for (std::int64_t row = 0; row < rows; ++row) {
      ++counts[std::ranges::lower_bound(shares, random.real() * total) - shares.begin()];
    }
    return counts;
  }

  void compare_experts(Type type, std::int64_t rows) {
    constexpr int kExperts = 32;
    const std::vector<std::int32_t> counts = route(rows, kExperts);
    std::vector<std::int32_t> ends(kExperts);
    std::partial_sum(counts.begin(), counts.end(), ends.begin());

    const Problem packed{.m = rows,
                         .n = sized(7168),
                         .k = sized(2048),
                         .a = type,
                         .scaling = type == e4m3 ? Scaling::block : Scaling::none,
                         .form = Form::experts,
                         .batch = kExperts};
    Problem masked = packed, indexed = packed;
    masked.form = Form::masked;
    masked.m = round_up(std::ranges::max(counts), 128);
    indexed.gather = indexed.scatter = true;
    const auto field =
        enter({{"packed", packed, {.tables = {.ends = ends}}},
               {"masked", masked, {.expected_m = rows / kExperts, .tables = {.counts = counts}}},
               {"gather and scatter", indexed, {.tables = {.ends = ends}}}},
              {.static_weights = true});
    show(fmt::format("{} {} experts, n {}, k {}, {} rows ({} to {} each)", kExperts, name(type),
                     packed.n, packed.k, rows, std::ranges::min(counts), std::ranges::max(counts)),
         field);
  }

  void compare_groups(int count, Range sides, std::int64_t step) {
    harness::Random random{1};
    const auto side = [&] { return step * random.between(sides.min / step, sides.max / step); };
    harness::Setup setup{.expected_m = (sides.min + sides.max) / 2};
    for (int i = 0; i < count; ++i) setup.groups.push_back({.m = side(), .n = side(), .k = side()});
    const Problem problem{
        .m = sides.max, .n = sides.max, .k = sides.max, .form = Form::groups, .batch = count};
    std::vector<Contender> field = enter({{"groups", problem, setup}});
    const auto [gemm, inputs] = prepared_.front();
    // For a like comparison, if cuBLAS's call cannot be captured.
    field.push_back(ours("groups", gemm, inputs, true));
    show(fmt::format("{} bf16 groups, each of m, n and k from {} to {}", count, sides.min,
                     sides.max),
         field, inputs);
  }

  // Compiles, and fills the operands, for all entries at once.
  std::vector<Contender> enter(const std::vector<Entry>& entries, const Options& options = {}) {
    const auto prepare = [&](const Entry& entry) {
      if (auto* gpu = dynamic_cast<harness::Gpu*>(device_.get())) gpu->bind_thread();
      return Prepared{context_.compile(entry.problem, options),
                      std::make_shared<Rotation>(*device_, entry.problem, entry.setup)};
    };
    prepared_.clear();
    std::vector<std::future<Prepared>> futures;
    futures.reserve(entries.size());
    for (const Entry& entry : entries)
      futures.push_back(std::async(std::launch::async, prepare, entry));
    std::vector<Contender> field;
    for (std::size_t i = 0; i < entries.size(); ++i) {
      const auto& [gemm, inputs] = prepared_.emplace_back(futures[i].get());
      field.push_back(ours(entries[i].name, gemm, inputs));
    }
    return field;
  }

  // Launches `gemm`, which is for one product, on each of the batch's.
  static Contender one_by_one(std::string name, const Gemm& gemm, const Inputs& inputs,
                              const std::function<void(const Part&, Stream)>& spread) {
    std::vector<std::vector<Group>> sets(inputs->size());
    for (std::size_t i = 0; i < sets.size(); ++i) sets[i] = inputs->products(i);
    const auto launch = [=](std::size_t set, Stream stream) {
      const auto part = [&](int i, Stream on) {
        const Group& product = sets[set][i];
        gemm.launch({.a = product.a, .b = product.b, .d = product.d}, on);
      };
      spread(part, stream);
    };
    return {std::move(name), [=] { return std::vector<Variant>{{inputs, launch}}; }};
  }

  // The last column is each one's speed as a share of the first's.
  void show(const std::string& title, std::vector<Contender> field, const Inputs& for_peers = {}) {
    if (for_peers) {
      const int threads = static_cast<int>(std::thread::hardware_concurrency());
      std::ranges::copy(peers(for_peers, threads), std::back_inserter(field));
    }
    const std::vector<Timing> timings = race(*device_, field);
    fmt::print("\n{}, on {}\n", title, device_->name());
    for (const Timing& t : timings) {
      if (t.us) {
        fmt::print("  {:<20} {:>9.2f} us {:>6.3f}x  {}\n", t.name, *t.us,
                   timings.front().us.value_or(0) / *t.us, t.note);
      } else {
        fmt::print("  {:<20} left out: {}\n", t.name, t.note);
        if (!t.peer) failed_ = true;
      }
    }
    std::fflush(stdout);
  }

  Context context_;
  std::unique_ptr<harness::Device> device_ = harness::open_device(context_.target());
  /// For the entries last entered.
  std::vector<Prepared> prepared_;
  bool failed_ = false;
};

struct Section {
  std::string_view name;
  void (Forms::*run)();
};

constexpr auto kSections = std::to_array<Section>({{"streams", &Forms::streams},
                                                   {"pointers", &Forms::pointers},
                                                   {"experts", &Forms::experts},
                                                   {"groups", &Forms::groups}});

int run(const std::set<std::string_view>& chosen) {
  for (const std::string_view name : chosen) {
    if (std::ranges::count(kSections, name, &Section::name) == 0) {
      fmt::print(stderr, "usage: gemmsmith_forms [streams] [pointers] [experts] [groups]\n");
      return 2;
    }
  }
  int status = 0;
  for (const auto& [name, section] : kSections) {
    if (!chosen.empty() && !chosen.contains(name)) continue;
    try {
      Forms forms;
      (forms.*section)();
      if (forms.failed()) status = 1;
    } catch (const std::exception& error) {
      fmt::print(stderr, "gemmsmith_forms: {}: {}\n", name, error.what());
      status = 1;
    }
  }
  return status;
}

}  // namespace
}  // namespace gemmsmith::bench

int main(int argc, char** argv) { return gemmsmith::bench::run({argv + 1, argv + argc}); }
