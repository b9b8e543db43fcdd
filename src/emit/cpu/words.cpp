#include "emit/cpu/words.h"

namespace gemmsmith::cpu {
namespace {

using ir::kI16;
using ir::kI32;
using ir::kI8;
using ir::Value;
using ir::Values;

Value as_words(const KernelSpec& spec, Type type, const Value& raw) {
  if (spec.word == Word::f32) return to_float(spec.isa, type, raw);
  return bitcast(spec.word == Word::two_int16 ? convert("sext", raw, kI16) : raw,
                 kI32.vector(raw.type.lanes / spec.per_word()));
}

// The first lane of each of `rows`, then the second of each, and so on. They are a power of two.
Value interleave(Values rows) {
  const int count = static_cast<int>(rows.size()), lanes = rows[0].type.lanes;
  for (std::size_t left = rows.size(); left > 1; left /= 2) {
    for (std::size_t i = 0; i < left / 2; ++i) {
      rows[i] = shuffle(rows[2 * i], rows[2 * i + 1], 2 * rows[2 * i].type.lanes, std::identity{});
    }
  }
  return shuffle(rows[0], rows[0], count * lanes,
                 [&](int i) { return i % count * lanes + i / count; });
}

// The `count` integers of each word, each in a lane of its own.
Value widen(std::string_view instruction, const Value& words, int count) {
  const ir::Type element = count == 2 ? kI16 : kI8;
  return convert(instruction, bitcast(words, element.vector(count * words.type.lanes)), kI32);
}

Value add_products(const Value& sum, Value products) {
  while (products.type.lanes > sum.type.lanes) {
    products = add_neighbours(products, products, products.type.lanes / 2);
  }
  return sum + products;
}

Value flushed(const Value& bits) {
  return as_float(select(greater(bits & kInfinityBits, 0), bits, 0));
}

// As vdpbf16ps is defined: the later element first, and every subnormal number a zero.
Value emulate_bf16(Value sum, const Value& a, const Value& b) {
  for (const int shift : {0, 16}) {
    const auto element = [&](const Value& words) { return flushed((words << shift) & ~0xFFFF); };
    const Value x = element(a);
    sum = flushed(as_bits(multiply_add(x, element(b), sum)));
  }
  return sum;
}

}  // namespace

ir::Type word_vector(const KernelSpec& spec) {
  return (spec.word == Word::f32 ? ir::kFloat : kI32).vector(spec.isa.lanes);
}

ir::Type sum_vector(const KernelSpec& spec) {
  return spec.word == Word::two_bf16 ? ir::kFloat.vector(spec.isa.lanes) : word_vector(spec);
}

Value load_along_k(const KernelSpec& spec, Type type, const Value& address, const Count& count,
                   int vectors) {
  const int elements = vectors * spec.isa.lanes * spec.per_word();
  return as_words(spec, type, load_raw(type, elements, address, count));
}

Value load_across_rows(const KernelSpec& spec, Type type, const Value& address, const Value& stride,
                       const Count& count, const Count& depth) {
  const auto row = [&](const Value& start) { return load_raw(type, spec.isa.lanes, start, count); };
  Values rows{row(address)};
  for (int i = 1; i < spec.per_word(); ++i) {
    rows.push_back(depth ? select(greater(*depth, i), row(address + min(*depth - 1, i) * stride), 0)
                         : row(address + stride * i));
  }
  return as_words(spec, type, interleave(rows));
}

Value lifted(const KernelSpec& spec, const Value& b) {
  constexpr auto kSigns = static_cast<int>(0x80808080);
  return spec.lifts_b() ? b ^ kSigns : b;
}

// The intrinsics have LLVM 14's types, which later versions convert to theirs.
Value accumulate(const KernelSpec& spec, const Value& sum, const Value& a, const Value& b) {
  if (spec.word == Word::f32) return multiply_add(a, b, sum);
  if (spec.word == Word::two_bf16) {
    return spec.isa.emulated ? emulate_bf16(sum, a, b)
                             : ir::intrinsic("x86.avx512bf16.dpbf16ps.512", {sum, a, b});
  }
  if (spec.lifts_b() && !spec.isa.emulated) {
    return ir::intrinsic("x86.avx512.vpdpbusd.512", {sum, b, a});
  }
  // For pairs, LLVM knows this shape as pmaddwd.
  const Value wide_a = widen("sext", a, spec.per_word());
  return add_products(sum, wide_a * widen(spec.lifts_b() ? "zext" : "sext", b, spec.per_word()));
}

}  // namespace gemmsmith::cpu
