// Comparing a convolution's results with the direct one's, element by element. Of a result past
// 32 MiB it reads that much, in pieces from its start to its end, and in those it finds any element
// that was not written.
#include <algorithm>
#include <cmath>

#include "harness/conv_reference.h"
#include "harness/kinds.h"
#include "util/math.h"
#include "util/parallel.h"

namespace gemmsmith::harness {
namespace {

constexpr std::int64_t kPieceBytes = 1 << 19, kMostPieces = 64;
// A multiply-add of this reference spends this much of a budget. The most take a core two seconds.
constexpr double kMultiplyAddCost = 50, kMostMultiplyAdds = 2e8;
// Finding, rounding and tallying an element costs about as much as this many multiply-adds.
constexpr std::int64_t kElementCost = 64;
// The least that is compared, however long each sum is.
constexpr std::int64_t kFewestElements = 16;
// Multiply-adds that are worth a thread.
constexpr std::int64_t kGrain = 1 << 16;

// Some pieces of a result, laid end to end.
class Excerpt {
 public:
  Excerpt(const Workload& workload, Slot role) : size_(size_of(workload.placement(role).type)) {
    const Matrix& whole = workload.placement(role).of(0);
    const std::int64_t bytes = whole.rows * whole.columns * size_;
    pieces_ = even_sample(ceil_div(bytes, kPieceBytes), kMostPieces);
    bytes_.reserve(pieces_.size() * kPieceBytes);
    for (const std::int64_t piece : pieces_) {
      const std::int64_t first = piece * kPieceBytes;
      const std::int64_t count = std::min(kPieceBytes, bytes - first);
      bytes_.resize(bytes_.size() + count);
      workload.device().download(std::span(bytes_).last(count), workload.address(role) + first);
    }
  }

  [[nodiscard]] std::int64_t elements() const { return std::ssize(bytes_) / size_; }
  [[nodiscard]] const std::byte* stored(std::int64_t i) const { return &bytes_[i * size_]; }
  /// In the whole result.
  [[nodiscard]] std::int64_t offset(std::int64_t i) const {
    const std::int64_t per_piece = kPieceBytes / size_;
    return pieces_[i / per_piece] * per_piece + i % per_piece;
  }

  /// An even sample of `count` elements, and as many of those that were never written.
  [[nodiscard]] std::vector<std::int64_t> choose(std::int64_t count) const {
    const std::vector<std::int64_t> sample = even_sample(elements(), count);
    std::vector<std::int64_t> unwritten, chosen;
    for (std::int64_t i = 0, end = elements(); i < end && std::ssize(unwritten) < count; ++i) {
      if (is_poison(stored(i), size_)) unwritten.push_back(i);
    }
    std::ranges::set_union(sample, unwritten, std::back_inserter(chosen));
    return chosen;
  }

 private:
  std::int64_t size_;
  std::vector<std::int64_t> pieces_;
  Bytes bytes_;
};

std::array<std::string_view, 3> axes_of(const ConvProblem& problem, Slot result) {
  if (result == ConvRole::dbias) return {"channel"};
  if (result != ConvRole::dweight) return {"sample", "channel", "position"};
  if (problem.transposed) return {"input", "output", "tap"};
  return {"output", "input", "tap"};
}

}  // namespace

Report check(const ConvProblem& problem, const Workload& workload, Slot result, double budget) {
  const Type type = problem.type;
  const double max_multiply_adds = std::min(budget / kMultiplyAddCost, kMostMultiplyAdds);
  const ConvReference reference(workload, result);
  const Excerpt excerpt(workload, result);
  const std::int64_t cost = reference.cost() + kElementCost;
  const std::int64_t affordable = std::llround(max_multiply_adds / static_cast<double>(cost));
  const std::vector<std::int64_t> chosen = excerpt.choose(std::max(affordable, kFewestElements));

  std::vector<Element> elements(chosen.size());
  const auto compare = [&](std::int64_t i) {
    const ConvReference::Index at = reference.index(excerpt.offset(chosen[i]));
    const std::int64_t position =
        (at[2] * reference.sizes()[3] + at[3]) * reference.sizes()[4] + at[4];
    const Estimate expected = reference.at(at);
    const double got = decode(type, excerpt.stored(chosen[i]));
    elements[i] = {at[0], at[1], position, got, expected.value, expected.error};
  };
  run_in_parallel(std::ssize(chosen), compare, kGrain / cost);
  Tally tally;
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    tally.add(elements[i], type, excerpt.stored(chosen[i]));
  }

  Report report = tally.report();
  report.axes = axes_of(problem, result);
  count_strays_in_bands(report, workload.device(), workload.memory(result).data(),
                        workload.placement(result), kOutputPoison);
  return report;
}

}  // namespace gemmsmith::harness
