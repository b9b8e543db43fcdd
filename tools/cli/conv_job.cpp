#include "cli/conv_job.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "cli/fact.h"
#include "cli/job.h"

namespace gemmsmith::cli {
namespace {

// Past this size, random activations repeat a few samples, which the host can make at once.
constexpr double kPeriodBytes = 32 << 20;

struct Sizes {
  static constexpr std::string_view kRemedy =
      "x is [batch, in, size...] and the weight [out, in, kernel...], unless --channels-last or "
      "--transposed is given.";
  Fact<std::int64_t> batch{"the batch"}, in{"in_channels", kRemedy}, out{"out_channels", kRemedy};
  Fact<Shape> size{"size", kRemedy}, kernel{"kernel"};
};

const Shape& layer_shape(const Input& input) {
  const Shape& shape = input.tensor.shape;
  if (shape.size() < 3 || shape.size() > 5) {
    reject("{} must have 3, 4 or 5 dimensions. {}", input.label(), Sizes::kRemedy);
  }
  return shape;
}

void learn_x(const Input& input, bool channels_last, Sizes& sizes) {
  Shape shape = layer_shape(input);
  if (channels_last) std::rotate(shape.begin() + 1, shape.end() - 1, shape.end());
  sizes.batch.learn(shape[0], input.label());
  sizes.in.learn(shape[1], input.label());
  sizes.size.learn(Shape(shape.begin() + 2, shape.end()), input.label());
}

void learn_weight(const Input& input, bool transposed, Sizes& sizes) {
  const Shape& shape = layer_shape(input);
  sizes.out.learn(shape[transposed ? 1 : 0], input.label());
  sizes.in.learn(shape[transposed ? 0 : 1], input.label());
  sizes.kernel.learn(Shape(shape.begin() + 2, shape.end()), input.label());
}

void settle_sizes(const Flags& flags, ConvJob& job) {
  ConvProblem& p = job.problem;
  Sizes sizes;
  sizes.batch.learn(flags.batch, "--batch");
  sizes.in.learn(flags.conv.in_channels, "--in-channels");
  sizes.out.learn(flags.conv.out_channels, "--out-channels");
  sizes.size.learn(flags.conv.size, "--size");
  sizes.kernel.learn(flags.conv.kernel, "--kernel");
  for (const auto& [role, input] : job.inputs) {
    if (role == ConvRole::x) learn_x(input, p.channels_last, sizes);
    if (role == ConvRole::weight) learn_weight(input, p.transposed, sizes);
    if (role == ConvRole::dy) sizes.batch.learn(layer_shape(input)[0], input.label());
  }
  job.batch = sizes.batch.value().value_or(flags.max_batch.value_or(1));
  p.batch = range_around(job.batch, flags.max_batch, "batch");
  p.in_channels = sizes.in.required("--in-channels, or --x or --weight FILE");
  p.out_channels = sizes.out.required("--out-channels, or --weight FILE");
  p.size = sizes.size.required("--size, or --x FILE");
  p.kernel = sizes.kernel.required("--kernel, or --weight FILE");
}

Type common_type(const Flags& flags, const ConvJob& job) {
  Fact<std::string> stored("the type", "A convolution's tensors have one type: convert a file.");
  std::optional<Type> type = flags.dtype;
  for (const auto& [role, input] : job.inputs) {
    type = settle_type(&input, flags.dtype, "--dtype");
    stored.learn(input.tensor.dtype, input.flag);
  }
  return type.value_or(job.problem.type);
}

}  // namespace

ConvJob make_conv_job(const Flags& flags) {
  ConvJob job{.problem = flags.conv.problem};
  const auto open = [&job](ConvRole role, const std::optional<std::string>& argument) {
    if (argument) job.inputs.emplace(role, open_input(fmt::format("--{}", name(role)), *argument));
  };
  open(ConvRole::x, flags.conv.x);
  open(ConvRole::weight, flags.conv.weight);
  open(ConvRole::bias, flags.bias);
  open(ConvRole::dy, flags.conv.dy);

  ConvProblem& p = job.problem;
  p.bias = p.bias || flags.bias;
  p.gradients = p.gradients || flags.conv.dy;
  p.type = common_type(flags, job);
  settle_sizes(flags, job);
  output_size(p);  // Throws if the problem is wrong.
  for (const auto& [role, input] : job.inputs) {
    if (const Shape shape = shape_of(p, role, job.batch); shape != input.tensor.shape) {
      reject("{} must be {} for this convolution.", input.label(), to_string(shape));
    }
  }
  return job;
}

harness::ConvSetup make_setup(const Flags& flags, const ConvJob& job, int copies) {
  const auto bytes = [&job](const std::vector<ConvRole>& roles, std::int64_t batch) {
    std::int64_t total = 0;
    for (const ConvRole role : roles) total += bytes_of(job.problem, role, batch);
    return static_cast<double>(total);
  };
  harness::ConvSetup setup{.seed = flags.seed, .batch = job.batch, .period = job.batch};
  if (!job.inputs.contains(ConvRole::x) && !job.inputs.contains(ConvRole::dy)) {
    // Odd, so that an offset which wraps at a power of two meets other values.
    const auto fitting =
        static_cast<std::int64_t>(kPeriodBytes / bytes({ConvRole::x, ConvRole::y}, 1));
    setup.period = std::min(job.batch, std::max<std::int64_t>(fitting | 1, 3));
  }
  const std::vector<ConvRole> inputs = harness::inputs_of(job.problem);
  const double all = bytes(inputs, job.batch) + bytes(harness::results_of(job.problem), job.batch);
  require_room(bytes(inputs, setup.period) + copies * all);
  for (const auto& [role, input] : job.inputs) {
    setup.values[role] = {input.tensor.bytes.begin(), input.tensor.bytes.end()};
  }
  return setup;
}

}  // namespace gemmsmith::cli
