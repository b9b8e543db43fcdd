#include "plan/hopper/cost.h"

#include <algorithm>
#include <cmath>

#include "core/types.h"

namespace gemmsmith::hopper {

Estimate estimate(const Problem& p, const Options& options, const KernelSpec& s, std::int64_t m,
                  int sms) {
  const Choice& c = s.choice;
  if (options.max_sms > 0) sms = std::min(sms, options.max_sms);
  const double products = double(p.batch.max * p.inner_batch);
  double tiles_m = products * std::ceil(double(m) / s.span_m()), weights = products,
         rows = products * m;
  if (p.form == Form::experts) {
    const double mean = m / products;
    weights = products * (1 - std::exp(-mean));
    tiles_m = std::max(weights, weights * 0.5 + double(m) / s.span_m());
    rows = m;
  }
  const int cb = s.cluster_blocks();
  const double tiles = tiles_m * std::ceil(double(p.n) / s.span_n());
  const double slots = std::max(1, (cb <= 2 ? sms : sms * 10 / 11) / cb);
  const double waves = std::ceil(tiles / slots);
  const double steps = std::ceil(std::max(1.0, std::ceil(double(p.k) / c.tile.k)) / c.split_k);
  const double slabs = s.consumers * s.slabs, right = s.right().rows;
  double chunk = std::max(
      {slabs * right * 2, slabs * (64 + right) + (s.a.rows + s.b.rows) * 0.5,
       (s.a.rows / (s.a.sharers > 1 ? 1.5 : 1) + s.b.rows / (s.b.sharers > 1 ? 1.5 : 1)) * 2.6});
  if (s.scratch) chunk = std::max(chunk, s.slabs * (right * 2.6 + 120) / std::sqrt(s.scratch));
  if (s.a.threads_may_load()) chunk += s.a.rows * 0.5;
  if (s.b.threads_may_load()) chunk += s.b.rows * 0.5;
  const double tile = steps * (chunk * s.chunks + 30 + (c.stages < 4 ? 60 : 0)) +
                      (s.held_patches ? 2 : 6) * right * s.slabs +
                      (c.persistent ? 300 : 1500.0 / s.blocks_per_sm);
  const double compute = waves * tile / 1600;
  const double bytes = (rows + weights * p.n) * p.k * size_of(p.a) + rows * p.n * size_of(*p.d);
  const double memory = bytes / std::min(3.0e6, tiles * cb / waves * 30e3);
  const double total = std::pow(std::pow(compute, 4) + std::pow(memory, 4), 0.25) + 1.2 +
                       (c.split_k > 1 ? 0.2 + c.tile.m * c.tile.n / 12000.0 : 0);
  return {total, tiles * cb, std::min(tiles, slots) * cb,
          compute > memory ? "the tensor cores" : "memory"};
}

}  // namespace gemmsmith::hopper
