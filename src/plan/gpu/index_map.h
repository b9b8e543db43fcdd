// Where index i lies, when i counts through several dimensions of a tensor at once.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <vector>

namespace gemmsmith::gpu {

struct Digit {
  /// 0 for the batch, which has no end and comes last.
  std::int64_t extent;
  std::int64_t stride;
};

class IndexMap {
 public:
  /// The fastest digit comes first. Those that continue one another are merged.
  IndexMap(std::initializer_list<Digit> digits = {});

  /// This map's digits, and then those of `slower`.
  [[nodiscard]] IndexMap then(const IndexMap& slower) const;

  [[nodiscard]] const std::vector<Digit>& digits() const { return digits_; }
  [[nodiscard]] Digit fastest() const { return digits_.empty() ? Digit{1, 1} : digits_.front(); }
  /// Not counting the batch.
  [[nodiscard]] std::int64_t size() const;
  /// The indices that are neighbours in memory.
  [[nodiscard]] std::int64_t run() const;
  /// The power of two, up to `most`, below which an index's bits contribute independently.
  [[nodiscard]] int additive(int most) const;

 private:
  void append(Digit digit);

  std::vector<Digit> digits_;
};

/// The most neighbours along `along` that are aligned as one, wherever `other` puts them.
/// It is a power of two, up to `most`.
int widest_run(const IndexMap& along, const IndexMap& other, int most);

}  // namespace gemmsmith::gpu
