#include <cstdlib>

#include "bench/peers.h"
#include "util/fail.h"
#include "util/shared_library.h"

namespace gemmsmith::bench {
namespace {

constexpr int kRowMajor = 101, kAsStored = 111, kTransposed = 112;

struct OpenBlas {
  OpenBlas() {
    // It reads these as it loads. Left over from elsewhere, the first two can halve its speed.
    unsetenv("OPENBLAS_CORETYPE");
    unsetenv("OPENBLAS_L2_SIZE");
    // Idle workers spin for 2^22 cycles: through the gap between two calls, but not two turns.
    setenv("OPENBLAS_THREAD_TIMEOUT", "22", 1);
    const SharedLibrary library({"libopenblas.so.0", "libopenblas.so"}, "Install libopenblas-dev.");
    library.bind(sgemm, "cblas_sgemm");
    library.bind(set_threads, "openblas_set_num_threads");
    library.bind(threads, "openblas_get_num_threads");
    library.bind(core, "openblas_get_corename");
  }

  void (*sgemm)(int order, int a_operation, int b_operation, int m, int n, int k, float alpha,
                const void* a, int a_stride, const void* b, int b_stride, float beta, void* c,
                int c_stride) = nullptr;
  void (*set_threads)(int) = nullptr;
  int (*threads)() = nullptr;
  const char* (*core)() = nullptr;
};

Problem plain_f32(const Problem& p) {
  return {.m = p.m,
          .n = p.n,
          .k = p.k,
          .a = f32,
          .b = f32,
          .d = f32,
          .alpha = p.alpha,
          .form = p.form,
          .batch = p.batch,
          .inner_batch = p.inner_batch,
          .a_layout = p.a_layout,
          .b_layout = p.b_layout,
          .d_layout = p.d_layout};
}

std::vector<Variant> variants(const Inputs& given, int threads) {
  static const OpenBlas blas;
  blas.set_threads(threads);
  const Inputs inputs = restated(given, plain_f32(given->problem()));
  std::vector<std::vector<Group>> sets(inputs->size());
  for (std::size_t i = 0; i < sets.size(); ++i) sets[i] = inputs->products(i);

  const auto launch = [sets, &p = inputs->problem()](std::size_t set, Stream) {
    const auto narrow = [](std::int64_t size) { return static_cast<int>(size); };
    for (const Group& g : sets[set]) {
      blas.sgemm(kRowMajor, p.a_layout.transposed ? kTransposed : kAsStored,
                 p.b_layout.transposed ? kAsStored : kTransposed, narrow(g.m), narrow(g.n),
                 narrow(g.k), p.alpha, g.a, narrow(g.a_stride), g.b, narrow(g.b_stride), 0, g.d,
                 narrow(g.d_stride));
    }
  };
  const std::string note = fmt::format("core {}, threads {}{}", blas.core(), blas.threads(),
                                       inputs == given ? "" : ", the plain product in f32");
  return {{inputs, launch, note}};
}

}  // namespace

Contender openblas(const Inputs& inputs, int threads) {
  return {"OpenBLAS", [=] { return variants(inputs, threads); }, true};
}

}  // namespace gemmsmith::bench
