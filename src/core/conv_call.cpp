#include "core/conv_call.h"

#include <utility>

#include "core/call.h"
#include "core/conv_problem.h"
#include "util/fail.h"
#include "util/math.h"

namespace gemmsmith {
namespace {

constexpr int kWorkspaceAlignment = 16;

// Builds the calls of one launch, from tensors that it has checked.
class Resolver {
 public:
  Resolver(const ConvProblem& problem, std::optional<std::int64_t> batch, void* workspace,
           std::size_t workspace_bytes)
      : problem_(problem),
        batch_(size_within("batch", problem.batch, batch)),
        workspace_(workspace),
        workspace_bytes_(workspace_bytes) {}

  [[nodiscard]] bool empty() const { return batch_ == 0; }

  /// A tensor that `pass` cannot do without.
  template <class T>
  T* need(std::string_view field, T* data, std::string_view pass) const {
    if (data == nullptr && !empty()) reject("{} is null, but {} needs it. Pass it.", field, pass);
    const int alignment = size_of(problem_.type);
    if (!is_aligned(data, alignment)) reject_misaligned(field, data, alignment);
    return data;
  }

  /// `in` has x's shape and `out` has y's.
  [[nodiscard]] PatchCall call(Pass pass, void* result, const void* in, const void* out,
                               const void* weight = nullptr, const void* bias = nullptr) const {
    check_workspace();
    if (problem_.transposed) std::swap(in, out);
    return {pass, batch_, in, out, weight, bias, result, workspace_};
  }

 private:
  void check_workspace() const {
    if (workspace_bytes_ == 0) return;
    if (workspace_ == nullptr) {
      reject("workspace is null, but this convolution needs one. Pass {} bytes of device memory.",
             workspace_bytes_);
    }
    if (!is_aligned(workspace_, kWorkspaceAlignment)) {
      reject("workspace is at {}. Align it to {} bytes.", workspace_, kWorkspaceAlignment);
    }
  }

  const ConvProblem& problem_;
  std::int64_t batch_;
  void* workspace_;
  std::size_t workspace_bytes_;
};

}  // namespace

std::optional<PatchCall> resolve(const ConvProblem& problem, const ConvArgs& args,
                                 std::size_t workspace_bytes) {
  const Resolver r(problem, args.batch, args.workspace, workspace_bytes);
  if (!problem.bias && args.bias != nullptr) reject_unused("bias", "the problem's bias");
  if (r.empty()) return std::nullopt;
  const void* x = r.need("x", args.x, "forward");
  const void* weight = r.need("weight", args.weight, "forward");
  const void* bias = problem.bias ? r.need("bias", args.bias, "forward") : nullptr;
  void* y = r.need("y", args.y, "forward");
  return r.call(conv_passes(problem.transposed).y, y, x, nullptr, weight, bias);
}

std::array<std::optional<PatchCall>, 3> resolve(const ConvProblem& problem,
                                                const ConvGradientArgs& args,
                                                std::size_t workspace_bytes) {
  if (!problem.gradients) {
    reject("backward is called, but gradients is false. Compile the problem with it set.");
  }
  const Resolver r(problem, args.batch, args.workspace, workspace_bytes);
  if (!problem.bias && args.dbias != nullptr) reject_unused("dbias", "the problem's bias");

  const ConvPasses passes = conv_passes(problem.transposed);
  std::optional<PatchCall> dx, dweight, dbias;
  if (args.dx != nullptr && !r.empty()) {
    const void* dy = r.need("dy", args.dy, "dx");
    const void* weight = r.need("weight", args.weight, "dx");
    dx = r.call(passes.dx, r.need("dx", args.dx, "dx"), nullptr, dy, weight);
  }
  if (args.dweight != nullptr) {
    const void* dy = r.need("dy", args.dy, "dweight");
    const void* x = r.need("x", args.x, "dweight");
    dweight = r.call(passes.dweight, r.need("dweight", args.dweight, "dweight"), x, dy);
  }
  if (args.dbias != nullptr) {
    const void* dy = r.need("dy", args.dy, "dbias");
    dbias = r.call(passes.dbias, r.need("dbias", args.dbias, "dbias"), nullptr, dy);
  }
  return {dx, dweight, dbias};
}

}  // namespace gemmsmith
