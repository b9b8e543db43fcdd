#include "ops/pack/formats.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "util/fail.h"
#include "util/math.h"

namespace gemmsmith::packer {
namespace {

// 8-bit integers in words are stored with 128 added.
constexpr Word kSignBits = 0x80808080;

class Reader {
 public:
  Reader(std::span<const StoredTensor> tensors, const Config& config, std::int64_t k)
      : tensors_(tensors), config_(config), stated_k_(k) {}

  Layer read() && {
    if (const StoredTensor* words = tensors_.take({"qweight"})) {
      read_gptq_or_awq(*words);
    } else if (const StoredTensor* blocks = tensors_.take({"blocks"})) {
      read_gpt_oss(*blocks);
    } else {
      const StoredTensor& codes = tensors_.need({"weight_packed", "weight", "qweight", "blocks"});
      require_type(codes, {"I32", "U8", "I8", "F8_E4M3", "F8_E5M2"});
      codes.dtype == "U8" ? read_fp4(codes, tensors_.matrix_of(codes)) : read_by_scheme(codes);
    }
    x_.groups = tensors_.take({"g_idx", "weight_g_idx"});
    if (x_.groups != nullptr) static_cast<void>(tensors_.plane(*x_.groups, {"I32"}, {1, x_.k}));
    tensors_.finish();
    x_.experts = tensors_.experts();
    return x_;
  }

 private:
  void read_gptq_or_awq(const StoredTensor& words) {
    const bool awq = from_.is_awq = is_awq();
    const Scheme scheme = config_.only_scheme();
    if (scheme.bits != 4 && (awq || scheme.bits != 8 || !scheme.symmetric)) {
      fail(Status::unsupported,
           "the config's bits is {}. Use a checkpoint of 4 bits, or a symmetric GPTQ one of 8.",
           scheme.bits);
    }
    const Shape shape = tensors_.matrix_of(words);
    from_.codes = tensors_.plane(words, {"I32"}, shape, /*transposed=*/true);
    set_integers(scheme.bits);
    x_.n = shape[1] * (awq ? 8 : 1);
    set_k(words, shape[0], awq ? 1 : 32 / scheme.bits);
    read_scales(tensors_.need({"scales"}), scheme.cover, /*transposed=*/true);

    if (scheme.symmetric && !awq) {
      tensors_.take({"qzeros"});
      return;
    }
    const Shape zeros{scales_shape(scheme.cover)[1], ceil_div(x_.n, 8)};
    from_.zeros = tensors_.plane(tensors_.need({"qzeros"}), {"I32"}, zeros, /*transposed=*/true);
    from_.zeros_are = awq || config_.layout() == "gptq_v2" ? Zeros::exact
                      : config_.is_from_gptqmodel()        ? Zeros::less_ones
                                                           : Zeros::less_one;
  }

  // The first configs of each named no method, and only AWQ's have a layout of that name.
  [[nodiscard]] bool is_awq() const {
    const std::string method = config_.method(), layout = config_.layout();
    const bool awq = method == "awq" || (method.empty() && layout == "gemm");
    if (!awq && !method.empty() && method != "gptq") {
      fail(Status::unsupported,
           "the config's quant_method is \"{:.60}\". For qweight, use a gptq or awq checkpoint.",
           method);
    }
    if (!layout.empty() && (awq ? layout != "gemm" : layout != "gptq" && layout != "gptq_v2")) {
      fail(Status::unsupported,
           "the config's format is \"{:.60}\", which is one kernel's own. Use a checkpoint in {}.",
           layout, awq ? "gemm" : "gptq or gptq_v2");
    }
    return awq;
  }

  void read_gpt_oss(const StoredTensor& blocks) {
    const Shape shape = tensors_.matrix_of(blocks, 3);
    if (shape[2] != 16) {
      reject("{}. Expected {}.", describe(blocks), tensors_.text_of({shape[0], shape[1], 16}));
    }
    StoredTensor rows = blocks;
    rows.shape.pop_back();
    rows.shape.back() *= 16;
    read_fp4(rows, {shape[0], 16 * shape[1]});
  }

  // The scales' type tells NVFP4 from MXFP4.
  void read_fp4(const StoredTensor& codes, const Shape& shape) {
    x_.code = Code::e2m1;
    set_rows(codes, shape, 2, {"U8"});
    const StoredTensor& scales = tensors_.need({"weight_scale", "scales"});
    require_type(scales, {"F8_E4M3", "U8", "F8_E8M0"});
    read_scales(scales, {1, scales.dtype == "F8_E4M3" ? 16 : 32});
    if (x_.scale != ScaleType::e4m3) return;
    const StoredTensor& overall = tensors_.need({"weight_scale_2", "weight_global_scale"});
    from_.overall = tensors_.plane(overall, {"F32"}, {1, 1});
    from_.overall_divides = overall.name.ends_with("weight_global_scale");
  }

  // compressed-tensors' integers in words, and every format that keeps a code in each byte.
  void read_by_scheme(const StoredTensor& codes) {
    const Shape shape = tensors_.matrix_of(codes);
    const StoredTensor& scales = tensors_.need({"weight_scale", "weight_scale_inv", "scale"});
    const bool in_words = codes.dtype == "I32";
    const Scheme scheme = scheme_for(codes, shape, scales);
    x_.code = codes.dtype == "I8" ? Code::int8 : codes.dtype == "F8_E4M3" ? Code::e4m3 : Code::e5m2;
    if (in_words) set_integers(scheme.bits);
    set_rows(codes, shape, in_words ? 32 / scheme.bits : 1, {codes.dtype});
    read_scales(scales, scheme.cover);
    if (scheme.symmetric) return;
    if (x_.code != Code::int4) {
      fail(Status::unsupported, "{}, and the config gives it zero points. Only int4 can have any.",
           describe(codes));
    }
    const Shape zeros{ceil_div(x_.n, 8), scales_shape(scheme.cover)[1]};
    from_.zeros = tensors_.plane(tensors_.need({"weight_zero_point"}), {"I32"}, zeros);
    from_.zeros_are = Zeros::exact;
  }

  // Those of the config's that give such codes.
  [[nodiscard]] std::vector<Scheme> schemes_for(const StoredTensor& codes) const {
    const bool in_words = codes.dtype == "I32", is_integer = in_words || codes.dtype == "I8";
    std::vector<Scheme> all = config_.schemes();
    std::erase_if(all, [&](const Scheme& x) {
      return x.is_integer != is_integer || (x.bits != 8 && (x.bits != 4 || !in_words));
    });
    if (!in_words || !all.empty()) return all;
    fail(Status::unsupported,
         "{}, but the config's config_groups have no integer weights of 4 or 8 bits. Pass the "
         "quantization_config of such a checkpoint.",
         describe(codes));
  }

  // The config names layers by patterns, which a layer's tensors need not carry. Their shapes tell.
  // Bytes with a scale for each row, or with one for all, need no config.
  Scheme scheme_for(const StoredTensor& codes, const Shape& shape, const StoredTensor& scales) {
    std::map<std::array<std::int64_t, 4>, Scheme> fitting;
    std::set<std::string> expected;
    const auto try_out = [&](const Scheme& x) {
      const int per_element = codes.dtype == "I32" ? 32 / x.bits : 1;
      x_.n = shape[0];
      x_.k = ceil_div(stated_k_, per_element) == shape[1] ? stated_k_ : shape[1] * per_element;
      expected.insert(tensors_.text_of(scales_shape(x.cover)));
      if (!tensors_.has_shape(scales, scales_shape(x.cover))) return;
      const auto [rows, columns] = covered(x.cover);
      fitting[{x.bits, rows, columns, x.symmetric ? 1 : 0}] = x;
    };
    std::ranges::for_each(schemes_for(codes), try_out);
    if (fitting.empty() && codes.dtype != "I32") try_out({8, {1, 0}}), try_out({8, {0, 0}});
    if (fitting.empty()) reject("{}. Expected {}.", describe(scales), fmt::join(expected, " or "));
    if (fitting.size() > 1) {
      reject("{}, which fits {} of the config's config_groups. Pass a config with only its own.",
             describe(scales), fitting.size());
    }
    return fitting.begin()->second;
  }

  void set_integers(int bits) {
    x_.code = bits == 4 ? Code::int4 : Code::int8;
    from_.flips = bits == 4 ? 0 : kSignBits;
  }

  void set_rows(const StoredTensor& codes, const Shape& shape, int per_element, Names dtypes) {
    from_.codes = tensors_.plane(codes, dtypes, shape);
    from_.codes.column = sizeof(Word);
    x_.n = shape[0];
    set_k(codes, shape[1], per_element);
  }

  void set_k(const StoredTensor& codes, std::int64_t elements, int per_element) {
    x_.k = stated_k_ > 0 ? stated_k_ : elements * per_element;
    if (ceil_div(x_.k, per_element) != elements || x_.k > kMaxSize) {
      reject("{}, but k is {}. Expected {} elements along K, and a k of at most {}.",
             describe(codes), x_.k, ceil_div(x_.k, per_element), kMaxSize);
    }
  }

  // A side that one scale covers whole is as long as any can be.
  [[nodiscard]] Cover covered(Cover x) const {
    const auto side = [](std::int64_t covers, std::int64_t size) {
      return covers == 0 || covers >= size ? kMaxSize : covers;
    };
    return {side(x.rows, x_.n), side(x.columns, x_.k)};
  }

  [[nodiscard]] Shape scales_shape(Cover x) const {
    return {ceil_div(x_.n, covered(x).rows), ceil_div(x_.k, covered(x).columns)};
  }

  void read_scales(const StoredTensor& scales, Cover cover, bool transposed = false) {
    // In the order of `ScaleType`. Checkpoints also keep e8m0 as plain bytes.
    const Names dtypes{"F32", "BF16", "F16", "F8_E4M3", "F8_E8M0", "U8"};
    Shape shape = scales_shape(cover);
    if (transposed) std::ranges::reverse(shape);
    from_.scales = tensors_.plane(scales, dtypes, shape, transposed);
    from_.scale_rows = static_cast<int>(covered(cover).rows);
    from_.scale_columns = static_cast<int>(covered(cover).columns);
    const auto index = std::ranges::find(dtypes, scales.dtype) - dtypes.begin();
    x_.scale = std::min(static_cast<ScaleType>(index), ScaleType::e8m0);
  }

  Tensors tensors_;
  const Config& config_;
  std::int64_t stated_k_;
  Layer x_;
  Source& from_ = x_.source;
};

}  // namespace

Layer read_layer(std::span<const StoredTensor> tensors, const Config& config, std::int64_t k) {
  return Reader(tensors, config, k).read();
}

}  // namespace gemmsmith::packer
