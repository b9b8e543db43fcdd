// The operation that the flags, the files and a manifest describe between them.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "cli/flags.h"
#include "cli/input.h"
#include "harness/setup.h"

namespace gemmsmith::cli {

using harness::Role;
using harness::Slot;

struct Job {
  Request request{};
  /// The values of M to launch with. Only `bench` and `tune` have more than one, and an operation
  /// that has no M has 0.
  std::vector<std::int64_t> m{};
  /// The dimensions that count products or samples: [], [batch] or [batch, inner_batch].
  Shape batch{};
  std::map<Slot, Input> inputs{};

  /// Of a job that is a product.
  Problem& product() { return std::get<Problem>(request.problem); }
  [[nodiscard]] const Problem& product() const { return std::get<Problem>(request.problem); }

  [[nodiscard]] LaunchSizes sizes(std::int64_t rows) const {
    return {rows, batch.empty() ? std::nullopt : std::optional(batch.front())};
  }
};

/// The request is validated. Throws `Error` if flags and files disagree, or leave a size open.
Job make_job(const Flags& flags);

/// What `make_job` does for each kind of operation, where there is no manifest.
Job product_job(const Flags& flags);
Job conv_job(const Flags& flags);
Job quantizer_job(const Flags& flags);
Job norm_job(const Flags& flags);
Job moe_job(const Flags& flags);

/// Steps of `product_job`. This one opens C, the bias and the epilogue's other operands, and sets
/// their types, beta and the gating. A's type is settled. `bias` counts if no flag gives one.
void settle_operands(const Flags& flags, const std::optional<Input>& bias, Job& job);
/// Checks the files of all but A's and B's scales against the job's sizes.
void fit_matrices(Job& job);
/// Sets the scaling: `asked`, or else the one that the scales' shapes imply.
void fit_scales(Job& job, std::optional<Scaling> asked);

/// For a request that is settled. It finds the sizes to launch with, and holds each file to the
/// request's list of tensors.
Job job_for(const Request& request, const Flags& flags);

/// Throws `Error` unless the file has the tensor's shape and type.
void require_fit(const Job& job, const TensorInfo& tensor, const Input& input);

/// The entries of --manifest that --entry leaves. Each has a name.
std::vector<Request> read_entries(const Flags& flags);

/// Nothing, unless the flag of this name gives a tensor.
std::optional<Input> open_tensor(const Flags& flags, std::string_view tensor);

/// As a file holds the tensor: in the order in which it is stored, with 1 along products that share
/// it.
Shape stored_shape(const Job& job, const TensorInfo& tensor);

/// What the harness needs for a launch with `m` rows. It reads the inputs' data. Throws `Error`
/// unless the host has room for what the harness holds, and for `copies` of all the tensors.
harness::Setup make_setup(const Flags& flags, const Job& job, std::int64_t m, int copies);

/// Throws `Error` if the host has no room for `copies` of the tensors. The system would kill the
/// program instead, slowly and without a word.
void require_room(const Signature& signature, const LaunchSizes& sizes, int copies = 1);

}  // namespace gemmsmith::cli
