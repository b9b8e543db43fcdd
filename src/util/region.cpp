#include "util/region.h"

#include <algorithm>
#include <numeric>
#include <span>

#include "util/math.h"

namespace gemmsmith {
namespace {

// Views of one tensor take a few steps for each axis.
constexpr int kMostSteps = 1024;

// Looks for an index along each axis, such that the offsets add up to a value in a window.
class Search {
 public:
  Search(const Region& x, const Region& y) {
    for (const Region* region : {&x, &y}) {
      for (const Region::Axis& axis : region->axes) add(axis);
    }
  }

  bool reaches(std::int64_t low, std::int64_t high) {
    // Steps no longer than the window cannot jump over it, so they only widen it.
    std::span<Term> terms(terms_.data(), size_);
    for (; !terms.empty() && terms.front().stride <= high - low + 1; terms = terms.subspan(1)) {
      low -= terms.front().stride * terms.front().last;
    }
    std::int64_t reach = 0, divisor = 0;
    for (Term& term : terms) {
      term.reach_below = reach;
      term.divisor = divisor = std::gcd(divisor, term.stride);
      reach += term.stride * term.last;
    }
    return descend(terms, low, high);
  }

 private:
  struct Term {
    std::int64_t stride, last;
    /// The most that the smaller terms add up to, and what divides any sum of them and this one.
    std::int64_t reach_below = 0, divisor = 0;
  };

  // Keeps the terms in the order of their strides, and each stride once.
  void add(const Region::Axis& axis) {
    if (axis.count == 1 || axis.stride == 0) return;
    std::size_t i = 0;
    while (i < size_ && terms_[i].stride < axis.stride) ++i;
    if (i == size_ || terms_[i].stride != axis.stride) {
      for (std::size_t j = size_++; j > i; --j) terms_[j] = terms_[j - 1];
      terms_[i] = {axis.stride, 0};
    }
    terms_[i].last += axis.count - 1;
  }

  // NOLINTNEXTLINE(misc-no-recursion): once for each term.
  bool descend(std::span<const Term> terms, std::int64_t low, std::int64_t high) {
    if (high < 0) return false;
    if (low <= 0) return true;
    if (terms.empty()) return false;
    const auto& [stride, last, reach_below, divisor] = terms.back();
    if (round_up(low, divisor) > high) return false;
    const std::int64_t first = ceil_div(std::max<std::int64_t>(low - reach_below, 0), stride);
    for (std::int64_t i = std::min(high / stride, last); i >= first && steps_ < kMostSteps; --i) {
      ++steps_;
      if (descend(terms.first(terms.size() - 1), low - i * stride, high - i * stride)) return true;
    }
    return false;
  }

  std::array<Term, 6> terms_{};
  std::size_t size_ = 0;
  int steps_ = 0;
};

}  // namespace

std::int64_t Region::span() const {
  std::int64_t bytes = length;
  for (const auto& [count, stride] : axes) {
    if (length == 0 || count == 0) return 0;
    bytes += (count - 1) * stride;
  }
  return bytes;
}

bool certainly_overlap(const Region& x, const Region& y) {
  const std::int64_t x_span = x.span(), y_span = y.span();
  if (x_span == 0 || y_span == 0 || !spans_meet(x.data, x_span, y.data, y_span)) return false;
  // A shared byte lies some way after x's first and some way before y's last, which add up to this.
  const std::int64_t distance = reinterpret_cast<std::intptr_t>(y.data) -
                                reinterpret_cast<std::intptr_t>(x.data) + y_span - 1;
  return Search(x, y).reaches(distance - (x.length - 1) - (y.length - 1), distance);
}

}  // namespace gemmsmith
