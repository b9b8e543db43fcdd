// Serves Llama 3.1 8B's MLP in FP8 from two threads, each with one graph for each batch size.
// Nothing compiles here: every kernel comes from a cache that was filled with no GPU.
//
//   gemmsmith precompile --model config.json --target sm_90a --dtype e4m3 --scaling row
//                        --swiglu --cache-dir kernels
//   serving kernels
#include <cuda_runtime_api.h>

#include <array>
#include <cstdint>
#include <future>
#include <gemmsmith/gemmsmith.hpp>
#include <iostream>
#include <map>
#include <memory>
#include <random>
#include <stdexcept>
#include <vector>

namespace gs = gemmsmith;

namespace {

constexpr std::int64_t kHidden = 4096, kInner = 14336;
constexpr std::array<std::int64_t, 4> kBatchSizes{1, 4, 16, 64};
constexpr std::int64_t kMostTokens = kBatchSizes.back();

using Buffer = std::shared_ptr<void>;
/// Rows of bf16.
using Tokens = std::vector<std::uint16_t>;

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

Buffer allocate(std::size_t bytes) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, bytes));
  return {memory, cudaFree};
}

template <class T>
Buffer upload(const std::vector<T>& values) {
  Buffer buffer = allocate(values.size() * sizeof(T));
  check(cudaMemcpy(buffer.get(), values.data(), values.size() * sizeof(T), cudaMemcpyDefault));
  return buffer;
}

/// Stands in for a checkpoint or a request: the bits of `ones`, and any of those in `free`.
template <class T>
std::vector<T> random_bits(std::int64_t count, T ones, T free) {
  std::minstd_rand random(count);
  std::vector<T> values(count);
  for (T& value : values) value = ones | (random() >> 8 & free);
  return values;
}

/// Quantises its input by rows, and multiplies. Threads may share it.
struct Layer {
  Layer(const gs::Context& context, std::int64_t n, std::int64_t k, const char* epilogue)
      : quantizer(context.compile_quantizer({.m = gs::up_to(kMostTokens), .k = k})),
        gemm(context.compile({.m = gs::up_to(kMostTokens),
                              .n = n,
                              .k = k,
                              .a = gs::e4m3,
                              .scaling = gs::Scaling::row,
                              .epilogue = epilogue},
                             {.static_weights = true})),
        weight(upload(random_bits<std::uint8_t>(n * k, 0, 0xBF))),
        scales(upload(std::vector(n, 0.02F))) {}

  gs::Quantizer quantizer;
  gs::Gemm gemm;
  Buffer weight, scales;
};

/// One thread's stream, activations and graphs.
class Worker {
 public:
  Worker(const Layer& up, const Layer& down) {
    check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
    for (const std::int64_t m : kBatchSizes) {
      cudaGraph_t graph = nullptr;
      check(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeThreadLocal));
      launch(up, m, x_, inner_);
      launch(down, m, inner_, y_);
      check(cudaStreamEndCapture(stream_, &graph));
      check(cudaGraphInstantiate(&graphs_[m], graph, 0));
      check(cudaGraphDestroy(graph));
    }
  }
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() {
    for (const auto& [m, graph] : graphs_) cudaGraphExecDestroy(graph);
    cudaStreamDestroy(stream_);
  }

  /// Takes the smallest graph that holds the request.
  Tokens serve(Tokens tokens) {
    const std::size_t bytes = tokens.size() * 2;
    check(cudaMemcpyAsync(x_.get(), tokens.data(), bytes, cudaMemcpyDefault, stream_));
    check(cudaGraphLaunch(graphs_.lower_bound(std::ssize(tokens) / kHidden)->second, stream_));
    check(cudaMemcpyAsync(tokens.data(), y_.get(), bytes, cudaMemcpyDefault, stream_));
    check(cudaStreamSynchronize(stream_));
    return tokens;
  }

 private:
  void launch(const Layer& layer, std::int64_t m, const Buffer& in, const Buffer& out) const {
    layer.quantizer.launch({.m = m, .x = in.get(), .q = q_.get(), .scale = scales_.get()}, stream_);
    layer.gemm.launch({.m = m,
                       .a = q_.get(),
                       .b = layer.weight.get(),
                       .d = out.get(),
                       .scale_a = scales_.get(),
                       .scale_b = layer.scales.get()},
                      stream_);
  }

  cudaStream_t stream_ = nullptr;
  Buffer x_ = allocate(kMostTokens * kHidden * 2), y_ = allocate(kMostTokens * kHidden * 2);
  Buffer inner_ = allocate(kMostTokens * kInner * 2);
  Buffer q_ = allocate(kMostTokens * kInner), scales_ = allocate(kMostTokens * sizeof(float));
  std::map<std::int64_t, cudaGraphExec_t> graphs_;
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw std::runtime_error("usage: serving CACHE_DIRECTORY");
  const gs::Context context(
      {.target = "sm_90a", .cache_layers = {argv[1]}, .on_miss = gs::OnMiss::fail});
  const Layer up(context, 2 * kInner, kHidden, "silu(gate) * up");
  const Layer down(context, kHidden, kInner, "");
  check(cudaDeviceSynchronize());  // The weights are static from here on.

  const auto serve_all = [&] {
    Worker worker(up, down);
    std::vector<Tokens> replies;
    for (std::int64_t m = 1; m <= kMostTokens; ++m) {
      replies.push_back(worker.serve(random_bits<std::uint16_t>(m * kHidden, 0x3F00, 0x80FF)));
    }
    return replies;
  };
  auto first = std::async(std::launch::async, serve_all);
  auto second = std::async(std::launch::async, serve_all);
  if (first.get() != second.get()) throw std::runtime_error("The threads' replies differ.");

  const gs::Counters counters = context.counters();
  std::cout << "Two threads gave the same bits for " << kMostTokens << " requests, with "
            << counters.cached << " kernels from the cache and " << counters.compiled
            << " compiled.\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
