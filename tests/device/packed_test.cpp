// Packed weights. The sweep takes them through every form, epilogue and schedule.
#include <cmath>

#include "device/problems.h"
#include "device/random_case.h"
#include "device/runner.h"
#include "gemmsmith/fields.h"
#include "harness/random_weights.h"
#include "support/catch.h"

namespace gemmsmith::test {
namespace {

using harness::encode_all;
using harness::Random;
using harness::RandomWeights;
using harness::StoredMatrix;

constexpr Packing kWithZeros{Code::int4, 32, ScaleType::f16, true};

Bytes packed_on_host(const StoredWeights& weights) {
  Bytes packed(inspect(weights).bytes);
  pack(weights, packed.data());
  return packed;
}

// Each row's weight in that column, times the one element of A. The others are zeros.
std::vector<double> weights_at(int column, const StoredMatrix& stored, Type a, Type d = f32,
                               double x = 1, const Options& options = {}) {
  const StoredWeights weights = stored.weights();
  std::vector<double> row(stored.k);
  row[column] = x;
  Case c{
      {.m = 1, .n = stored.n, .k = stored.k, .a = a, .d = d, .packing = inspect(weights).packing},
      options};
  c.setup.values = {{Role::a, encode_all(a, row)}, {Role::b, packed_on_host(weights)}};
  precompile<Problem>({c});
  const Gemm gemm = compile(c);
  Workload workload = make_workload(c);
  run_watched(describe(c), work_of(gemm, workload));
  return harness::decode_all(d, workload.read(Role::d));
}

// Rows of 128 zeros, with scales of all zero bits.
StoredMatrix blank(const Packing& packing, std::int64_t n) {
  StoredMatrix x = RandomWeights(packing, {1}).stored(n, 128);
  std::ranges::fill(x.codes, std::byte{});
  std::ranges::fill(x.scales, std::byte{});
  return x;
}

bool is_same(double x, double y) { return std::isnan(x) ? std::isnan(y) : x == y; }

TEST_CASE("packed: every code is decoded exactly") {
  const Code code = GENERATE(Code::int8, Code::e4m3, Code::e5m2);
  const Type type = code == Code::int8 ? int8 : code == Code::e4m3 ? e4m3 : e5m2;
  StoredMatrix stored = blank({code, 128, ScaleType::f32}, 256);
  stored.scales = encode_all(f32, std::vector(256, 1.0));
  for (int i = 0; i < 256; ++i) stored.codes[i * 128] = static_cast<std::byte>(i);
  for (const Type a : {bf16, f16}) {
    for (int i = 0; const double got : weights_at(0, stored, a)) {
      CAPTURE(name(code), name(a), i, got);
      CHECK(is_same(got, harness::decode(type, &stored.codes[128 * i++])));
    }
  }
}

TEST_CASE("packed: the ends of E8M0 are 2^-127 and NaN") {
  StoredMatrix stored = blank(kMxfp4, 4);
  for (int row = 0; const int byte : {0, 134, 254, 255}) {
    stored.codes[row * 64] = std::byte{2};
    stored.scales[4 * row++] = static_cast<std::byte>(byte);
  }
  for (const Type a : {bf16, f16}) {
    const std::vector<double> got = weights_at(0, stored, a);
    CHECK(std::vector(got.begin(), got.end() - 1) == std::vector{0x1p-127, 128.0, 0x1p127});
    CHECK(std::isnan(got.back()));
  }
}

constexpr std::array kFp4{0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0};

TEST_CASE("packed: every scale of MXFP4 multiplies its own group exactly") {
  const int group = GENERATE(0, 1, 2, 3);
  StoredMatrix stored = blank(kMxfp4, 16 * 252);
  for (int row = 0; row < stored.n; ++row) {
    stored.codes[row * 64 + group * 16] = static_cast<std::byte>(row / 252);
    for (int i = 0; i < 4; ++i) {
      stored.scales[row * 4 + i] = static_cast<std::byte>(i == group ? row % 252 + 1 : 120 + 3 * i);
    }
  }
  int wrong = 0;
  for (int row = 0; const double got : weights_at(32 * group, stored, bf16)) {
    const int code = row / 252, exponent = row++ % 252 + 1 - 127;
    wrong += got == std::ldexp(code < 8 ? kFp4[code] : -kFp4[code - 8], exponent) ? 0 : 1;
  }
  CHECK(wrong == 0);
}

TEST_CASE("packed: every scale of NVFP4 multiplies every code exactly") {
  StoredMatrix stored = blank(kNvfp4, 16 * 128);
  stored.overall = encode_all(f32, std::array{1.0});
  for (int row = 0; row < stored.n; ++row) {
    stored.codes[row * 64] = static_cast<std::byte>(row % 16);
    stored.scales[row * 8] = static_cast<std::byte>(row / 16);
  }
  for (const Type a : {bf16, f16}) {
    int wrong = 0;
    for (int row = 0; const double got : weights_at(0, stored, a)) {
      const double value = kFp4[row % 8] * (row % 16 < 8 ? 1 : -1);
      wrong += is_same(got, value * harness::decode(e4m3, &stored.scales[8 * row++])) ? 0 : 1;
    }
    CHECK(wrong == 0);
  }
}

TEST_CASE("Only a high tile rounds an int4 times its scale, and not with batch_invariant") {
  if (!on_hopper()) skip("the target is not sm_90a");
  StoredMatrix stored = blank(Packing{}, 1);
  stored.codes[0] = std::byte{8 + 7};
  harness::encode(bf16, 255, stored.scales.data());
  const auto weight = [&](int rows, bool invariant) {
    const Options options{.schedule = {.tile = Tile{rows, 128, 128}}, .batch_invariant = invariant};
    return weights_at(0, stored, bf16, f32, /*x=*/1, options).at(0);
  };
  const std::vector got{weight(64, false), weight(72, false), weight(72, true)};
  CHECK(got == std::vector<double>{1785, 1784, 1785});
}

TEST_CASE("packed: for FP8 tokens, MXFP4's scales in a chunk may lie 2^26 apart") {
  StoredMatrix stored = blank(kMxfp4, 16 * 27);
  for (int row = 0; row < stored.n; ++row) {
    stored.codes[row * 64] = static_cast<std::byte>(row % 16);
    stored.scales[row * 4] = std::byte{127};
    stored.scales[row * 4 + 1 + row % 3] = static_cast<std::byte>(127 + row / 16);
  }
  int wrong = 0;
  for (int row = 0; const double got : weights_at(0, stored, e4m3)) {
    wrong += got == kFp4[row % 8] * (row % 16 < 8 ? 1 : -1) ? 0 : 1;
    ++row;
  }
  CHECK(wrong == 0);
}

TEST_CASE("packed: an overall scale comes before the result is rounded") {
  StoredMatrix stored = blank(kNvfp4, 1);
  stored.codes[0] = std::byte{6};
  harness::encode(e4m3, 40, stored.scales.data());
  stored.overall = encode_all(f32, std::array{1e-3});
  const std::vector<double> got = weights_at(0, stored, f16, f16, /*x=*/625);
  CHECK(got == std::vector{100.0});
}

TEST_CASE("packed: K may end within a group, and N within a tile", "[sanitize]") {
  std::vector<Case> cases;
  for (const Packing& packing : {Packing{}, kWithZeros, kMxfp4, kNvfp4}) {
    cases.push_back({{.m = 3, .n = 70, .k = 192, .packing = packing}});
    cases.push_back({gated({.m = 20, .n = 166, .k = 300, .packing = packing}, Gating::halves)});
  }
  expect_right(cases);
}

TEST_CASE("Each of Hopper's packed tiles finds its rows, and ends within a step", "[sanitize]") {
  if (!on_hopper()) skip("the target is not sm_90a");
  const Packing packing = GENERATE(Packing{}, kWithZeros, kMxfp4);
  Problem plain{.m = 70, .n = 640, .k = 1360, .packing = packing};
  plain.scaling = GENERATE(Scaling::none, Scaling::block_1x128);
  plain.a = plain.scaling == Scaling::none ? bf16 : e4m3;
  std::vector<Case> cases;
  for (const Problem& p :
       {plain, gated(plain, Gating::halves), gated(plain, Gating::interleaved)}) {
    for (const Tile tile : {Tile{8, 128, 512}, {24, 256, 256}, {128, 128, 128}}) {
      const int split = tile.m == 24 ? 3 : 1;
      cases.push_back({p, {.schedule = {.tile = tile, .split_k = split}, .static_weights = true}});
    }
  }
  expect_right(cases);
}

TEST_CASE("packed: one compile serves every M, with the same bits for a row") {
  const Packing packing = GENERATE(kWithZeros, kNvfp4);
  Case c{{.m = up_to(40), .n = 100, .k = 700, .packing = packing}, {.batch_invariant = true}};
  precompile<Problem>({c});
  const Gemm gemm = compile(c);
  Bytes first_row;
  for (const int m : {1, 7, 40}) {
    c.setup.m = m;
    Workload workload = make_workload(c);
    expect_right(gemm, workload);
    const Bytes d = workload.read(Role::d);
    if (m == 1) first_row = d;
    CHECK(std::equal(first_row.begin(), first_row.end(), d.begin()));
  }
}

TEST_CASE("packed: a chain takes it, with or without a quantiser") {
  const Problem wide{.m = 1, .n = 96, .k = 256, .packing = kMxfp4};
  Problem narrow = wide;
  narrow.a = e4m3;
  narrow.scaling = Scaling::row;
  expect_right<ChainProblem>(
      {{{.norm = NormProblem{.m = 1, .k = 256}, .product = wide}},
       {{.quantizer = QuantizerProblem{.m = 1, .k = 256}, .product = narrow}}});
}

// A copy in the device's memory, `offset` bytes past the start of a buffer of just that size.
const void* upload(std::vector<harness::Buffer>& buffers, const void* data, const StoredMatrix& x,
                   int offset) {
  for (const Bytes* bytes : {&x.codes, &x.scales, &x.zeros, &x.overall}) {
    if (bytes->data() != data) continue;
    std::byte* to = buffers.emplace_back(device().allocate(offset + bytes->size())).get() + offset;
    device().upload(to, *bytes);
    return to;
  }
  return nullptr;
}

TEST_CASE("packed: a device joins shards as the host does, and loses nothing", "[sanitize]") {
  precompile<Problem>({{{.m = 1, .n = 1, .k = 1, .packing = Packing{}}}});
  for (std::uint64_t seed = 0; seed < 24; ++seed) {
    Random random{seed};
    const Packing packing = random_packing(random);
    const int ranks = random.pick({1, 1, 2, 3}),
              rank = static_cast<int>(random.between(0, ranks - 1));
    const std::int64_t k = ranks > 1 ? ranks * 32 * random.between(3, 7) : random.between(129, 400);
    const std::array<RandomWeights, 2> drawn{{{packing, {seed, 1}}, {packing, {seed, 2}}}};
    const std::array stored{drawn[0].stored(2 * random.between(1, 50), k),
                            drawn[1].stored(random.between(1, 90), k)};
    StoredWeights weights = stored[0].weights();
    weights.layers.push_back(stored[1].weights().layers[0]);
    weights.layers[0].outputs = {1, 2};
    weights.inputs = {rank, ranks};
    const PackedInfo info = inspect(weights);
    CAPTURE(seed, to_string(packing), to_string(info.packing), info.n, k, rank, ranks);

    const Bytes packed = packed_on_host(weights);
    std::vector<float> values(info.n * info.k), wanted;
    unpack(info.packing, info.n, info.k, packed.data(), values);
    std::vector<double> row(k);
    for (const int layer : {0, 1}) {
      for (std::int64_t i = layer == 0 ? stored[0].n / 2 : 0; i < stored[layer].n; ++i) {
        drawn[layer].read(i, 0, row);
        wanted.insert(wanted.end(), row.begin() + rank * info.k, row.begin() + (rank + 1) * info.k);
      }
    }
    CHECK((values == wanted));

    std::vector<harness::Buffer> buffers;
    for (const int layer : {0, 1}) {
      for (StoredTensor& x : weights.layers[layer].tensors) {
        x.data = upload(buffers, x.data, stored[layer], random.pick({0, 0, 1}));
      }
    }
    constexpr std::size_t kBand = 256;
    Bytes result(kBand + packed.size() + kBand, std::byte{0xa5}), expected = result;
    std::ranges::copy(packed, expected.begin() + kBand);
    const harness::Buffer memory = device().allocate(result.size());
    device().upload(memory.get(), result);
    context().pack(weights, memory.get() + kBand);
    device().synchronize();
    device().download(result, memory.get());
    CHECK((result == expected));
  }
}

}  // namespace
}  // namespace gemmsmith::test
