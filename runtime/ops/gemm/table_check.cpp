// The checking mode: the tables of a call that only the device normally reads.
#include <algorithm>
#include <utility>
#include <vector>

#include "core/validate.h"
#include "ops/gemm/product.h"
#include "util/fail.h"
#include "util/math.h"

namespace gemmsmith {
namespace {

class Checker {
 public:
  Checker(const Matmul& problem, const Call& call, const Launcher& launcher, Stream stream)
      : problem_(problem), call_(call), launcher_(launcher), stream_(stream) {}

  void experts() const {
    std::int64_t previous = 0;
    for (int i = 0; const std::int32_t end : read(call_.rows, call_.batch)) {
      if (end < previous || end > call_.m) {
        reject("ends[{}] is {}. Ends must not decrease or pass m, so it must be from {} to {}.", i,
               end, previous, call_.m);
      }
      previous = end;
      ++i;
    }
    if (problem_.gather)
      within("gather.index", read(call_.gather, previous), call_.sizes.a_rows - 1);
    if (problem_.scatter) scatter(read(call_.scatter, previous));
  }

  void masked() const { within("counts", read(call_.rows, call_.batch), call_.m); }

  void groups() const {
    for (int i = 0; const Group& group : read(call_.groups, call_.batch)) {
      if (const auto fault = find_fault(problem_, group)) reject("groups[{}]: {}", i, *fault);
      refuse_straddling_scales(problem_, fmt::format("groups[{}].n", i), group.n);
      ++i;
    }
  }

  void pointers() const {
    for (const Role role : roles_of(problem_)) {
      const View& view = call_.view(role);
      const Operand x = operand(problem_, role, call_.sizes);
      if (view.data == nullptr || x.empty()) continue;
      const auto* table = static_cast<const void* const*>(view.data);
      for (int i = 0; const void* address : read(table, call_.batch)) {
        if (address == nullptr || !is_aligned(address, size_of(x.type))) {
          reject("{}[{}] is {}. Pass an aligned {}.", x.name, i, address, x.shape());
        }
        ++i;
      }
    }
  }

 private:
  template <class T>
  std::vector<T> read(const T* device, std::int64_t count) const {
    std::vector<T> host(count);
    if (count > 0) launcher_.read(host.data(), device, host.size() * sizeof(T), stream_);
    return host;
  }

  static void within(std::string_view field, const std::vector<std::int32_t>& values,
                     std::int64_t most) {
    const auto bad = std::ranges::find_if(values, [&](auto x) { return x < 0 || x > most; });
    if (bad != values.end()) {
      reject("{}[{}] is {}. It must be from 0 to {}.", field, bad - values.begin(), *bad, most);
    }
  }

  void scatter(std::vector<std::int32_t> rows) const {
    within("scatter.index", rows, call_.sizes.d_rows - 1);
    std::ranges::sort(rows);
    if (const auto twice = std::ranges::adjacent_find(rows); twice != rows.end()) {
      reject("scatter.index names row {} twice. Give each row its own place in D.", *twice);
    }
  }

  const Matmul& problem_;
  const Call& call_;
  const Launcher& launcher_;
  Stream stream_;
};

}  // namespace

void check_tables(const Matmul& problem, const Call& call, const Launcher& launcher,
                  Stream stream) {
  const Checker checker(problem, call, launcher, stream);
  if (problem.ragged == Ragged::m_runs) checker.experts();
  if (problem.ragged == Ragged::m_counts) checker.masked();
  if (problem.addressing == Addressing::records) checker.groups();
  if (has_own_addresses(problem)) checker.pointers();
}

}  // namespace gemmsmith
