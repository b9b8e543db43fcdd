#include <array>

#include "bench/nvidia.h"
#include "bench/peers.h"
#include "util/math.h"

namespace gemmsmith::bench {
namespace {

constexpr int kCandidates = 8;

// cublasLtMatmulDescAttributes_t. What it calls A is the first operand.
constexpr int kFirstOperation = 3, kSecondOperation = 4, kEpilogue = 7, kBias = 8,
              kBiasBatchStride = 10, kFirstScale = 17, kSecondScale = 18, kFastAccum = 25,
              kBiasType = 26, kFirstScaleMode = 31, kSecondScaleMode = 32;
constexpr std::uint32_t kEpilogueBias = 4;
// cublasLtMatmulMatrixScale_t
constexpr std::int32_t kScalePerRow = 3, kScale1x128 = 4, kScale128x128 = 5;
// cublasLtMatrixLayoutAttribute_t and cublasLtMatmulPreferenceAttributes_t
constexpr int kBatchCount = 5, kBatchStride = 6, kMaxWorkspace = 1;

// cublasLtMatmulHeuristicResult_t, which starts with the algorithm.
struct Candidate {
  std::array<std::uint64_t, 8> algorithm;
  std::size_t workspace_bytes;
  int status;
  float waves;
  std::array<int, 4> reserved;
};

using Setter = CFunction<Handle, int, const void*, std::size_t>;

struct Library {
  Library() {
    blas.file.bind(version, "cublasLtGetVersion");
    create(&handle);
  }

  CLibrary blas = open_toolkit_library("cublasLt");
  std::size_t (*version)() = nullptr;
  CFunction<Handle*> create{blas, "cublasLtCreate"};

  CFunction<Handle*, int, int> create_operation{blas, "cublasLtMatmulDescCreate"};
  Setter set_operation{blas, "cublasLtMatmulDescSetAttribute"};
  CFunction<Handle> destroy_operation{blas, "cublasLtMatmulDescDestroy"};

  CFunction<Handle*, int, std::uint64_t, std::uint64_t, std::int64_t> create_layout{
      blas, "cublasLtMatrixLayoutCreate"};
  Setter set_layout{blas, "cublasLtMatrixLayoutSetAttribute"};
  CFunction<Handle> destroy_layout{blas, "cublasLtMatrixLayoutDestroy"};

  CFunction<Handle*> create_preference{blas, "cublasLtMatmulPreferenceCreate"};
  Setter set_preference{blas, "cublasLtMatmulPreferenceSetAttribute"};
  CFunction<Handle> destroy_preference{blas, "cublasLtMatmulPreferenceDestroy"};

  CFunction<Handle, Handle, Handle, Handle, Handle, Handle, Handle, int, Candidate*, int*>
      heuristic{blas, "cublasLtMatmulAlgoGetHeuristic"};
  CFunction<Handle, Handle, const void*, const void*, Handle, const void*, Handle, const void*,
            const void*, Handle, void*, Handle, const void*, void*, std::size_t, Stream>
      matmul{blas, "cublasLtMatmul"};

  Handle handle = nullptr;
};

const Library& library() {
  static const Library functions;
  return functions;
}

template <class T>
void set(const Setter& setter, const std::shared_ptr<void>& object, int attribute, T value) {
  setter(object.get(), attribute, &value, sizeof value);
}

// Its block scales are column-major for 1x128 and padded to fours for 128x128, and M is in fours.
Problem as_it_needs(const harness::Workload& workload) {
  Problem p = workload.problem();
  if (p.a == int8 && p.d != int32) fail(Status::unsupported, "it multiplies int8 only into int32");
  if (size_of(p.a) != size_of(p.b.value()))
    fail(Status::unsupported, "it takes A and B of one width");
  if (!harness::has_block_scales(p.scaling)) return p;
  p.m = round_up(workload.setup().m.value_or(0), 4);
  p.scale_a_layout = p.scale_b_layout = {.transposed = true};
  if (p.scaling == Scaling::block) {
    p.scale_b_layout = {.stride = round_up(ceil_div(p.k, harness::kScaleBlock), 4)};
  }
  return p;
}

class Matmul {
 public:
  explicit Matmul(const harness::Workload& workload)
      : workload_(workload),
        p_(workload.problem()),
        alpha_(scalar_bits(p_.a, p_.alpha)),
        beta_(scalar_bits(p_.a, p_.beta)),
        a_(layout(Role::a)),
        b_(layout(Role::b)),
        c_(layout(p_.beta != 0 ? Role::c : Role::d)),
        d_(layout(Role::d)),
        workspace_(workload.device().allocate(kPeerWorkspaceBytes)) {
    Handle operation = nullptr;
    lt_.create_operation(&operation, compute_type(p_.a), data_type(p_.a == int8 ? int32 : f32));
    operation_ = lt_.destroy_operation.own(operation);
    describe(kFirstOperation, first_operation(p_));
    describe(kSecondOperation, second_operation(p_));
    if (p_.fast_accum) describe(kFastAccum, std::int8_t{1});
    describe_scale(kFirstScaleMode, Role::scale_b);
    describe_scale(kSecondScaleMode, Role::scale_a);
    if (p_.bias) {
      describe(kEpilogue, kEpilogueBias);
      describe(kBiasType, data_type(*p_.bias));
      if (harness::count_products(workload) > 1)
        describe(kBiasBatchStride, batch_stride(Role::bias));
    }
    point_at(workload.args());
  }

  [[nodiscard]] std::vector<Candidate> candidates() const {
    Handle handle = nullptr;
    lt_.create_preference(&handle);
    const auto preference = lt_.destroy_preference.own(handle);
    set(lt_.set_preference, preference, kMaxWorkspace, kPeerWorkspaceBytes);
    std::vector<Candidate> found(kCandidates);
    int count = 0;
    try {
      lt_.heuristic(lt_.handle, operation_.get(), b_.get(), a_.get(), c_.get(), d_.get(), handle,
                    kCandidates, found.data(), &count);
    } catch (const Error& error) {
      no_algorithm(error.what());
    }
    if (count == 0) no_algorithm("its heuristic offers none");
    found.resize(count);
    return found;
  }

  void launch(const Candidate& candidate, const LaunchArgs& args, Stream stream) const {
    point_at(args);
    const auto& x = args.tensors;
    lt_.matmul(lt_.handle, operation_.get(), &alpha_, x[Role::b], b_.get(), x[Role::a], a_.get(),
               &beta_, x[p_.beta != 0 ? Role::c : Role::d], c_.get(), const_cast<void*>(x[Role::d]),
               d_.get(), &candidate.algorithm, workspace_.get(), kPeerWorkspaceBytes, stream);
  }

 private:
  [[noreturn]] void no_algorithm(std::string_view why) const {
    fail(Status::unsupported, "no algorithm: {}.{}", why,
         size_of(p_.a) == 1 ? " Its 8-bit kernels need untransposed inputs, with rows of a "
                              "multiple of 16 bytes."
                            : "");
  }

  template <class T>
  void describe(int attribute, T value) const {
    set(lt_.set_operation, operation_, attribute, value);
  }

  // One scale for the whole tensor is the default, and older versions know no other.
  void describe_scale(int attribute, Slot scale) const {
    const Granularity x = harness::granularity_of(p_, scale);
    if (x == Granularity::row) describe(attribute, kScalePerRow);
    if (x == Granularity::block_1x128) describe(attribute, kScale1x128);
    if (x == Granularity::block_128x128) describe(attribute, kScale128x128);
  }

  void point_at(const LaunchArgs& args) const {
    if (p_.bias) describe(kBias, args.tensors[Role::bias]);
    if (p_.scaling == Scaling::none) return;
    describe(kFirstScale, args.tensors[Role::scale_b]);
    describe(kSecondScale, args.tensors[Role::scale_a]);
  }

  [[nodiscard]] std::int64_t batch_stride(Slot role) const {
    const harness::Placement& placement = workload_.placement(role);
    return placement.of(1).offset - placement.of(0).offset;
  }

  // Our stored rows are its columns.
  [[nodiscard]] std::shared_ptr<void> layout(Slot role) const {
    const harness::Placement& placement = workload_.placement(role);
    const harness::Matrix& matrix = placement.of(0);
    Handle handle = nullptr;
    lt_.create_layout(&handle, data_type(placement.type), matrix.stored_length(),
                      matrix.stored_rows(), matrix.stride);
    auto layout = lt_.destroy_layout.own(handle);
    if (harness::count_products(workload_) > 1) {
      set(lt_.set_layout, layout, kBatchCount,
          static_cast<std::int32_t>(harness::count_products(workload_)));
      set(lt_.set_layout, layout, kBatchStride, batch_stride(role));
    }
    return layout;
  }

  const Library& lt_ = library();
  const harness::Workload& workload_;
  const Problem& p_;
  std::int32_t alpha_, beta_;
  std::shared_ptr<void> a_, b_, c_, d_, operation_;
  harness::Buffer workspace_;
};

std::vector<Variant> variants(const Inputs& given) {
  const std::size_t version = library().version();
  const Inputs inputs = restated(given, as_it_needs(given->workload()));
  const auto matmul = std::make_shared<Matmul>(inputs->workload());
  const std::vector<Candidate> candidates = matmul->candidates();
  std::vector<Variant> variants;
  for (const Candidate& candidate : candidates) {
    const auto launch = [=](std::size_t set, Stream stream) {
      matmul->launch(candidate, inputs->args(set), stream);
    };
    variants.push_back(
        {inputs, launch,
         fmt::format("version {}.{}.{}, algorithm {} of {}", version / 10000, version / 100 % 100,
                     version % 100, variants.size() + 1, candidates.size())});
  }
  return variants;
}

}  // namespace

Contender cublaslt(const Inputs& inputs) {
  return {"cuBLASLt", [inputs] { return variants(inputs); }, true};
}

}  // namespace gemmsmith::bench
