#include <exception>
#include <string>

#include "c_structs.h"
#include "gemmsmith/fnuz.h"
#include "util/fail.h"

namespace gs = gemmsmith;

struct gs_context {
  gs::Context context;
  std::string target = context.target();
};

struct gs_gemm {
  gs::Gemm gemm;
};

struct gs_quantizer {
  gs::Quantizer quantizer;
};

struct gs_norm {
  gs::Norm norm;
};

struct gs_chain {
  gs::Chain chain;
};

struct gs_moe {
  gs::Moe moe;
};

struct gs_conv {
  gs::Conv conv;
};

namespace {

thread_local std::string last_error;

gs_status remember(gs_status status, const char* message) noexcept {
  try {
    last_error = message;
  } catch (const std::bad_alloc&) {
    last_error = "Out of memory.";  // Short enough to need none.
  }
  return status;
}

template <class Action>
gs_status guarded(const Action& action) noexcept {
  try {
    action();
    return GS_OK;
  } catch (const gs::Error& error) {
    return remember(static_cast<gs_status>(error.status()), error.what());
  } catch (const std::exception& error) {
    return remember(GS_RUNTIME_FAILED, error.what());
  } catch (...) {
    return remember(GS_RUNTIME_FAILED, "An exception of an unknown type was thrown.");
  }
}

template <class T>
T& required(std::string_view name, T* pointer) {
  if (pointer == nullptr) gs::reject("{} is null. Pass a valid pointer.", name);
  return *pointer;
}

}  // namespace

const char* gs_version() { return GEMMSMITH_VERSION; }

const char* gs_last_error() { return last_error.c_str(); }

gs_status gs_context_create(const gs_context_options* options, gs_context** context) {
  return guarded([&] {
    required("context", context) = nullptr;
    *context = new gs_context{gs::Context(gs::from_c(options))};
  });
}

void gs_context_destroy(gs_context* context) { delete context; }

const char* gs_context_target(const gs_context* context) {
  return context != nullptr ? context->target.c_str() : "";
}

gs_status gs_context_counters(const gs_context* context, gs_counters* counters, size_t size) {
  return guarded([&] {
    const gs::Counters now = required("context", context).context.counters();
    gs::to_c(now, &required("counters", counters), size);
  });
}

gs_status gs_compile(const gs_context* context, const gs_problem* problem,
                     const gs_options* options, gs_gemm** gemm) {
  return guarded([&] {
    required("gemm", gemm) = nullptr;
    *gemm = new gs_gemm{
        required("context", context).context.compile(gs::from_c(problem), gs::from_c(options))};
  });
}

gs_status gs_precompile(const gs_context* context, const gs_problem* problem,
                        const gs_options* options) {
  return guarded([&] {
    required("context", context).context.precompile(gs::from_c(problem), gs::from_c(options));
  });
}

void gs_gemm_destroy(gs_gemm* gemm) { delete gemm; }

size_t gs_gemm_workspace_bytes(const gs_gemm* gemm) {
  return gemm != nullptr ? gemm->gemm.workspace_bytes() : 0;
}

gs_status gs_launch(const gs_gemm* gemm, const gs_args* args, void* stream) {
  return guarded([&] { required("gemm", gemm).gemm.launch(gs::from_c(args), stream); });
}

gs_status gs_check(const gs_gemm* gemm, const gs_args* args, void* stream) {
  return guarded([&] { required("gemm", gemm).gemm.check(gs::from_c(args), stream); });
}

gs_status gs_compile_quantizer(const gs_context* context, const gs_quantizer_problem* problem,
                               const gs_options* options, gs_quantizer** quantizer) {
  return guarded([&] {
    required("quantizer", quantizer) = nullptr;
    const gs::Context& compiler = required("context", context).context;
    *quantizer =
        new gs_quantizer{compiler.compile_quantizer(gs::from_c(problem), gs::from_c(options))};
  });
}

gs_status gs_precompile_quantizer(const gs_context* context, const gs_quantizer_problem* problem,
                                  const gs_options* options) {
  return guarded([&] {
    const gs::Context& compiler = required("context", context).context;
    compiler.precompile_quantizer(gs::from_c(problem), gs::from_c(options));
  });
}

void gs_quantizer_destroy(gs_quantizer* quantizer) { delete quantizer; }

size_t gs_quantizer_workspace_bytes(const gs_quantizer* quantizer) {
  return quantizer != nullptr ? quantizer->quantizer.workspace_bytes() : 0;
}

gs_status gs_quantizer_launch(const gs_quantizer* quantizer, const gs_quantizer_args* args,
                              void* stream) {
  return guarded(
      [&] { required("quantizer", quantizer).quantizer.launch(gs::from_c(args), stream); });
}

gs_status gs_compile_norm(const gs_context* context, const gs_norm_problem* problem,
                          const gs_options* options, gs_norm** norm) {
  return guarded([&] {
    required("norm", norm) = nullptr;
    const gs::Context& compiler = required("context", context).context;
    *norm = new gs_norm{compiler.compile_norm(gs::from_c(problem), gs::from_c(options))};
  });
}

gs_status gs_precompile_norm(const gs_context* context, const gs_norm_problem* problem,
                             const gs_options* options) {
  return guarded([&] {
    required("context", context).context.precompile_norm(gs::from_c(problem), gs::from_c(options));
  });
}

void gs_norm_destroy(gs_norm* norm) { delete norm; }

size_t gs_norm_workspace_bytes(const gs_norm* norm) {
  return norm != nullptr ? norm->norm.workspace_bytes() : 0;
}

gs_status gs_norm_launch(const gs_norm* norm, const gs_norm_args* args, void* stream) {
  return guarded([&] { required("norm", norm).norm.launch(gs::from_c(args), stream); });
}

gs_status gs_compile_chain(const gs_context* context, const gs_norm_problem* norm,
                           const gs_quantizer_problem* quantizer, const gs_problem* product,
                           const gs_options* options, gs_chain** chain) {
  return guarded([&] {
    required("chain", chain) = nullptr;
    const gs::Context& compiler = required("context", context).context;
    *chain = new gs_chain{
        compiler.compile_chain(gs::from_c(norm, quantizer, product), gs::from_c(options))};
  });
}

gs_status gs_precompile_chain(const gs_context* context, const gs_norm_problem* norm,
                              const gs_quantizer_problem* quantizer, const gs_problem* product,
                              const gs_options* options) {
  return guarded([&] {
    const gs::Context& compiler = required("context", context).context;
    compiler.precompile_chain(gs::from_c(norm, quantizer, product), gs::from_c(options));
  });
}

void gs_chain_destroy(gs_chain* chain) { delete chain; }

size_t gs_chain_workspace_bytes(const gs_chain* chain) {
  return chain != nullptr ? chain->chain.workspace_bytes() : 0;
}

gs_status gs_chain_launch(const gs_chain* chain, const gs_chain_args* args, void* stream) {
  return guarded([&] { required("chain", chain).chain.launch(gs::from_c(args), stream); });
}

gs_status gs_compile_moe(const gs_context* context, const gs_moe_problem* problem,
                         const gs_options* options, gs_moe** moe) {
  return guarded([&] {
    required("moe", moe) = nullptr;
    const gs::Context& compiler = required("context", context).context;
    *moe = new gs_moe{compiler.compile_moe(gs::from_c(problem), gs::from_c(options))};
  });
}

gs_status gs_precompile_moe(const gs_context* context, const gs_moe_problem* problem,
                            const gs_options* options) {
  return guarded([&] {
    required("context", context).context.precompile_moe(gs::from_c(problem), gs::from_c(options));
  });
}

void gs_moe_destroy(gs_moe* moe) { delete moe; }

size_t gs_moe_workspace_bytes(const gs_moe* moe, int64_t m) {
  return moe != nullptr ? moe->moe.workspace_bytes({.m = m}) : 0;
}

gs_status gs_moe_launch(const gs_moe* moe, const gs_moe_args* args, void* stream) {
  return guarded([&] { required("moe", moe).moe.launch(gs::from_c(args), stream); });
}

gs_status gs_inspect(const gs_stored_weights* weights, gs_packed_info* info, size_t size) {
  return guarded([&] {
    const gs::PackedInfo found = gs::inspect(gs::from_c(required("weights", weights)));
    gs::to_c(found, &required("info", info), size);
  });
}

gs_status gs_pack(const gs_context* context, const gs_stored_weights* weights, void* packed,
                  void* stream) {
  return guarded([&] {
    const gs::StoredWeights stored = gs::from_c(required("weights", weights));
    context != nullptr ? context->context.pack(stored, packed, stream) : gs::pack(stored, packed);
  });
}

gs_status gs_unpack(const gs_packing* packing, int64_t n, int64_t k, const void* packed,
                    float* values) {
  return guarded([&] {
    const size_t count = static_cast<size_t>(n) * static_cast<size_t>(k);
    if (count > 0) required("values", values);
    gs::unpack(gs::from_c(required("packing", packing)), n, k, packed, {values, count});
  });
}

gs_status gs_convert_to_fnuz(uint8_t* elements, size_t element_count, float* scales,
                             size_t scale_count) {
  return guarded([&] {
    if (element_count > 0) required("elements", elements);
    if (scale_count > 0) required("scales", scales);
    gs::convert_to_fnuz({elements, element_count}, {scales, scale_count});
  });
}

gs_status gs_compile_conv(const gs_context* context, const gs_conv_problem* problem,
                          const gs_options* options, gs_conv** conv) {
  return guarded([&] {
    required("conv", conv) = nullptr;
    const gs::Context& compiler = required("context", context).context;
    *conv = new gs_conv{compiler.compile_conv(gs::from_c(problem), gs::from_c(options))};
  });
}

gs_status gs_precompile_conv(const gs_context* context, const gs_conv_problem* problem,
                             const gs_options* options) {
  return guarded([&] {
    required("context", context).context.precompile_conv(gs::from_c(problem), gs::from_c(options));
  });
}

void gs_conv_destroy(gs_conv* conv) { delete conv; }

size_t gs_conv_workspace_bytes(const gs_conv* conv) {
  return conv != nullptr ? conv->conv.workspace_bytes() : 0;
}

gs_status gs_conv_forward(const gs_conv* conv, const gs_conv_args* args, void* stream) {
  return guarded([&] { required("conv", conv).conv.forward(gs::from_c(args), stream); });
}

gs_status gs_conv_backward(const gs_conv* conv, const gs_conv_gradient_args* args, void* stream) {
  return guarded([&] { required("conv", conv).conv.backward(gs::from_c(args), stream); });
}
