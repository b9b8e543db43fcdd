#include "emit/cpu/codes.h"

#include <algorithm>
#include <bit>

#include "emit/cpu/elements.h"

namespace gemmsmith::cpu {
namespace {

using ir::kFloat;
using ir::kI16;
using ir::kI32;
using ir::kI8;
using ir::Value;
using ir::Values;

// An f16 with the sign, exponent and mantissa of an FP4.
constexpr float kFp4Deficit = 1 << 14;

Type byte_type(Code code) { return code == Code::int8 ? int8 : code == Code::e4m3 ? e4m3 : e5m2; }

}  // namespace

int element_of_word(const KernelSpec& spec, int i) {
  const Packing& packing = spec.problem.packing.value();
  const int lanes = spec.isa.lanes, run = run_depth(spec);
  const int first = i - i % run, vector = i % run / lanes, lane = i % lanes;
  // An int4 vector has one nibble of each word. Two of FP4 have one of each half of a word.
  const int place = packing.code == Code::int4   ? first + 8 * lane + vector
                    : packing.code == Code::e2m1 ? first + 4 * (i % (2 * lanes)) + vector / 2
                                                 : i;
  return PackedForm(packing).element_at(place);
}

float word_deficit(const Packing& x) {
  const float of_scale = x.scale == ScaleType::e4m3 ? word_deficit(e4m3) : 1;
  if (x.code == Code::int4) return of_scale;
  return of_scale * (x.code == Code::e2m1 ? kFp4Deficit : word_deficit(byte_type(x.code)));
}

PackedRows::PackedRows(const KernelSpec& spec, const Value& tile, const Value& slab_stride,
                       const Values& rows)
    : spec_(spec), packing_(spec.problem.packing.value()), form_(packing_) {
  for (const Value& row : rows) {
    const Value own = tile + row / PackedForm::kRows * slab_stride, i = row % PackedForm::kRows;
    rows_.push_back({own + i * form_.row_bytes,
                     own + form_.scales_at + i * (form_.groups * form_.scale_bytes),
                     own + form_.zeros_at + i * form_.groups});
  }
}

void PackedRows::decode(const Value& k, const std::function<void(int, const Values&)>& use) const {
  const Value tile = k / PackedForm::kDepth * form_.tile_bytes;
  const bool is_whole = run_depth(spec_) == PackedForm::kDepth;
  const Value codes = is_whole ? tile : tile + k % PackedForm::kDepth * form_.bits / 8;
  std::vector<Row> runs;
  runs.reserve(rows_.size());
  for (const Row& row : rows_) runs.push_back(load_run(row, tile, codes));
  for (int v = 0; v < kRunVectors; ++v) {
    Values words;
    for (const Row& run : runs) words.push_back(values_of(run, v) * spread(run.scales, v));
    use(v * spec_.isa.lanes, words);
  }
}

// Codes of 8 bits stay in memory until their vector's turn.
PackedRows::Row PackedRows::load_run(const Row& at, const Value& tile, const Value& codes) const {
  const Value scales = load_scales(at.scales + tile), start = at.codes + codes;
  return {form_.bits == 4 ? load(kI32.vector(spec_.isa.lanes), start) : start, scales,
          packing_.zero_points ? convert("uitofp", load_groups(kI8, at.zeros + tile), kFloat)
                               : tile.function->constant(scales.type, 8)};
}

// The groups repeat, up to the fewest lanes that any CPU converts at once.
Value PackedRows::load_groups(ir::Type element, const Value& address) const {
  const Value x = load(element.vector(form_.groups), address);
  return shuffle(x, x, std::max(form_.groups, 4), [&](int i) { return i % form_.groups; });
}

Value PackedRows::load_scales(const Value& address) const {
  const ScaleType type = packing_.scale;
  if (type == ScaleType::f32) return load_groups(kFloat, address);
  if (type == ScaleType::e4m3) return to_float(spec_.isa, e4m3, load_groups(kI8, address));
  if (type != ScaleType::e8m0) {
    return to_float(spec_.isa, type == ScaleType::f16 ? f16 : bf16, load_groups(kI16, address));
  }
  // At either end, the top bit of the mantissa gives 2^-127 or a NaN.
  const Value exponent = convert("zext", load_groups(kI8, address), kI32), bits = exponent << 23;
  return as_float(select(less((exponent + 1) & 255, 2), bits | 1 << 22, bits));
}

// Every run of a chunk has its groups in the same lanes.
Value PackedRows::spread(const Value& by_group, int vector) const {
  const int lanes = spec_.isa.lanes;
  return shuffle(by_group, by_group, lanes, [&](int lane) {
    return element_of_word(spec_, vector * lanes + lane) / packing_.group;
  });
}

Value PackedRows::values_of(const Row& run, int vector) const {
  const int lanes = spec_.isa.lanes;
  if (packing_.code == Code::int4) {
    // A nibble needs no shift: under the right exponent, its bits in the mantissa count ones.
    const int shift = 4 * (vector % 4);
    const auto base = static_cast<float>(1 << (23 - shift));
    const Value half = vector < 4 ? run.codes : run.codes >> 16;
    const Value biased = as_float((half & 15 << shift) | std::bit_cast<int>(base));
    return biased - (spread(run.zeros, vector) + base);
  }
  if (packing_.code == Code::e2m1) {
    const Value top = bitcast(run.codes, kI16.vector(2 * lanes)) << (12 - 4 * (vector / 2));
    const Value halves = (top & -0x8000) | ((top >> 3) & 0x0e00);
    const auto own = [&](int lane) { return vector % 2 * lanes + lane; };
    return to_float(spec_.isa, f16, shuffle(halves, halves, lanes, own));
  }
  return load_floats(spec_.isa, byte_type(packing_.code), run.codes + vector * lanes, std::nullopt);
}

}  // namespace gemmsmith::cpu
