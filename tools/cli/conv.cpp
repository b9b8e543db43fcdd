// The convolution that the flags and the files describe between them.
#include <algorithm>

#include "cli/fact.h"
#include "cli/fields.h"
#include "cli/job.h"

namespace gemmsmith::cli {
namespace {

struct Sizes {
  static constexpr std::string_view kRemedy =
      "x is [batch, in, size...] and the weight [out, in, kernel...], unless --channels-last or "
      "--transposed is given.";
  Fact<std::int64_t> batch{"the batch"}, in{"in_channels", kRemedy}, out{"out_channels", kRemedy};
  Fact<Shape> size{"size", kRemedy}, kernel{"kernel"};
};

// With its channels second, wherever they lie.
Shape layer_shape(const Input& input, bool channels_last = false) {
  Shape shape = input.tensor.shape;
  if (shape.size() < 3 || shape.size() > 5) {
    reject("{} must have 3, 4 or 5 dimensions. {}", input.label(), Sizes::kRemedy);
  }
  if (channels_last) std::rotate(shape.begin() + 1, shape.end() - 1, shape.end());
  return shape;
}

void learn_x(const Input& input, bool channels_last, Sizes& sizes) {
  const Shape shape = layer_shape(input, channels_last);
  sizes.batch.learn(shape[0], input.label());
  sizes.in.learn(shape[1], input.label());
  sizes.size.learn(Shape(shape.begin() + 2, shape.end()), input.label());
}

void learn_weight(const Input& input, const ConvProblem& p, Sizes& sizes) {
  const Shape shape = layer_shape(input, p.weight_channels_last);
  sizes.out.learn(shape[p.transposed ? 1 : 0], input.label());
  sizes.in.learn(shape[p.transposed ? 0 : 1], input.label());
  sizes.kernel.learn(Shape(shape.begin() + 2, shape.end()), input.label());
}

void settle_sizes(const Flags& flags, ConvProblem& p) {
  Sizes sizes;
  sizes.batch.learn(size_flag(flags, "--batch"), "--batch");
  sizes.in.learn(size_flag(flags, "--in-channels"), "--in-channels");
  sizes.out.learn(size_flag(flags, "--out-channels"), "--out-channels");
  if (!p.size.empty()) sizes.size.learn(p.size, "--size");
  if (!p.kernel.empty()) sizes.kernel.learn(p.kernel, "--kernel");
  if (const auto x = open_tensor(flags, "x")) learn_x(*x, p.channels_last, sizes);
  if (const auto weight = open_tensor(flags, "weight")) learn_weight(*weight, p, sizes);
  if (const auto dy = open_tensor(flags, "dy")) sizes.batch.learn(layer_shape(*dy)[0], dy->label());
  if (const auto batch = sizes.batch.value())
    p.batch = range_around(*batch, size_flag(flags, "--max-batch"), "batch");
  p.in_channels = sizes.in.required("--in-channels, or --x or --weight FILE");
  p.out_channels = sizes.out.required("--out-channels, or --weight FILE");
  p.size = sizes.size.required("--size, or --x FILE");
  p.kernel = sizes.kernel.required("--kernel, or --weight FILE");
}

}  // namespace

Job conv_job(const Flags& flags) {
  auto p = fields_of<ConvProblem>(flags);
  Fact<std::string> stored("the type", "A convolution's tensors have one type: convert a file.");
  for (const TensorFile& file : flags.files) {
    const Input input = open_input(file.flag, file.argument);
    p.type = settle_type(&input, value_of<Type>(flags, "--dtype"), "--dtype").value();
    stored.learn(input.tensor.dtype, input.flag);
    p.bias = p.bias || file.tensor == "bias";
    p.gradients = p.gradients || file.tensor == "dy";
  }
  settle_sizes(flags, p);
  return job_for({.problem = p, .options = flags.options}, flags);
}

}  // namespace gemmsmith::cli
