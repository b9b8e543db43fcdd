// Usage: gemmsmith_c_test CACHE_DIR
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gemmsmith/gemmsmith.h"

enum { kM = 5, kN = 7, kK = 33, kPoison = -1234567, kSkipped = 4 };

#define EXPECT(condition) expect(condition, #condition, __LINE__)

static void expect(int holds, const char* condition, int line) {
  if (holds) return;
  printf("line %d: %s\nlast error: %s\n", line, condition, gs_last_error());
  exit(EXIT_FAILURE);
}

static void expect_available(gs_status status) {
  if (status == GS_UNAVAILABLE) {
    printf("SKIPPED: %s\n", gs_last_error());
    exit(kSkipped);
  }
  EXPECT(status == GS_OK);
}

static gs_gemm* compile(const gs_context* context) {
  gs_problem problem;
  gs_problem_init(&problem, sizeof problem);
  problem.m.max = 64;
  problem.n = kN;
  problem.k = kK;
  problem.a = GS_TYPE_INT8;

  expect_available(gs_precompile(context, &problem, NULL));
  EXPECT(strcmp(gs_context_target(context), "cpu") == 0);

  gs_gemm* gemm;
  gs_counters before, after;
  EXPECT(gs_context_counters(context, &before, sizeof before) == GS_OK);
  EXPECT(gs_compile(context, &problem, NULL, &gemm) == GS_OK);
  EXPECT(gs_context_counters(context, &after, sizeof after) == GS_OK);
  EXPECT(before.compiled + before.cached > 0 && after.compiled == before.compiled);
  return gemm;
}

static void multiply(gs_gemm* gemm) {
  int8_t a[kM][kK], b[kN][kK];
  int32_t d[kM + 1][kN];
  for (int k = 0; k < kK; ++k) {
    for (int m = 0; m < kM; ++m) a[m][k] = (int8_t)(rand() % 256 - 128);
    for (int n = 0; n < kN; ++n) b[n][k] = (int8_t)(rand() % 256 - 128);
  }
  for (int i = 0; i < (kM + 1) * kN; ++i) d[i / kN][i % kN] = kPoison;

  gs_args args;
  gs_args_init(&args, sizeof args);
  args.m = 65;
  args.a = a;
  args.b = b;
  args.d = d;
  EXPECT(gs_launch(gemm, &args, NULL) == GS_INVALID_ARGUMENT);
  EXPECT(strstr(gs_last_error(), "m is 65") != NULL && d[0][0] == kPoison);

  args.m = kM;
  EXPECT(gs_gemm_workspace_bytes(gemm) == 0);
  EXPECT(gs_check(gemm, &args, NULL) == GS_OK && d[0][0] == kPoison);
  EXPECT(gs_launch(gemm, &args, NULL) == GS_OK);
  gs_gemm_destroy(gemm);

  for (int n = 0; n < kN; ++n) {
    for (int m = 0; m < kM; ++m) {
      int64_t sum = 0;
      for (int k = 0; k < kK; ++k) sum += a[m][k] * b[n][k];
      EXPECT(d[m][n] == sum);
    }
    EXPECT(d[kM][n] == kPoison);
  }
}

static int are_equal(const float* x, const float* y, int count) {
  for (int i = 0; i < count; ++i) {
    if (x[i] != y[i]) return 0;
  }
  return 1;
}

static void quantize_and_gate(const gs_context* context) {
  gs_quantizer_problem rows;
  gs_quantizer_problem_init(&rows, sizeof rows);
  rows.m.max = 4, rows.k = 2, rows.x = GS_TYPE_F32, rows.q = GS_TYPE_INT8;
  gs_quantizer* quantizer;
  EXPECT(gs_precompile_quantizer(context, &rows, NULL) == GS_OK);
  EXPECT(gs_compile_quantizer(context, &rows, NULL, &quantizer) == GS_OK);
  const float x[] = {254, -4, 2, 127}, scale_b[] = {1, 3}, shift[] = {5, 7};
  const int8_t b[] = {0, 1, 1, 0};
  int8_t q[4];
  float scale_a[] = {kPoison, kPoison, kPoison}, d[] = {kPoison, kPoison, kPoison};
  const gs_quantizer_args given = {sizeof given, 2, x, q, scale_a, NULL};
  EXPECT(gs_quantizer_launch(quantizer, &given, NULL) == GS_OK);
  gs_quantizer_destroy(quantizer);
  EXPECT(memcmp(q, (int8_t[]){127, -2, 2, 127}, sizeof q) == 0);
  EXPECT(are_equal(scale_a, (float[]){2, 1, kPoison}, 3));

  gs_problem p;
  gs_problem_init(&p, sizeof p);
  p.m.min = p.m.max = p.n = p.k = 2;
  p.a = GS_TYPE_INT8, p.d = GS_TYPE_F32, p.scaling = GS_SCALING_ROW;
  p.epilogue = "relu(gate) * up + shift[m]", p.operands[0].name = "shift";
  gs_gemm* gemm;
  EXPECT(gs_compile(context, &p, NULL, &gemm) == GS_OK);
  gs_args args;
  gs_args_init(&args, sizeof args);
  args.a = q, args.b = b, args.d = d, args.scale_a = scale_a, args.scale_b = scale_b;
  args.operands[0] = shift;
  EXPECT(gs_launch(gemm, &args, NULL) == GS_OK);
  gs_gemm_destroy(gemm);
  EXPECT(are_equal(d, (float[]){5, 127 * 6 + 7, kPoison}, 3));
}

static void convolve(const gs_context* context) {
  gs_conv_problem p;
  gs_conv_problem_init(&p, sizeof p);
  p.in_channels = p.out_channels = p.dims = 1;
  p.x_size[0] = 4, p.kernel[0] = 2, p.type = GS_TYPE_F32, p.bias = p.gradients = 1;
  gs_conv* conv;
  EXPECT(gs_precompile_conv(context, &p, NULL) == GS_OK);
  EXPECT(gs_compile_conv(context, &p, NULL, &conv) == GS_OK);
  const float x[] = {1, 2, 3, 4}, weight[] = {10, 1}, bias = 100, dy[] = {2, 5};
  // y, dx, dweight, dbias and a guard.
  float out[10];
  for (int i = 0; i < 10; ++i) out[i] = kPoison;
  void* workspace = malloc(gs_conv_workspace_bytes(conv));
  const gs_conv_args args = {sizeof args, 1, x, weight, &bias, out, workspace};
  const gs_conv_gradient_args back = {sizeof back, 1,       x,       weight,   dy,
                                      out + 2,     out + 6, out + 8, workspace};
  EXPECT(gs_conv_forward(conv, &args, NULL) == GS_OK);
  EXPECT(gs_conv_backward(conv, &back, NULL) == GS_OK);
  free(workspace);
  gs_conv_destroy(conv);
  EXPECT(are_equal(out, (float[]){112, 134, 20, 2, 50, 5, 17, 24, 7, kPoison}, 10));
}

int main(int argc, char** argv) {
  EXPECT(argc == 2);
  gs_context_options options;
  gs_context_options_init(&options, sizeof options);
  options.target = "cpu";
  options.cache_dir = argv[1];
  gs_context* context;
  expect_available(gs_context_create(&options, &context));
  gs_gemm* gemm = compile(context);
  quantize_and_gate(context);
  convolve(context);
  gs_context_destroy(context);
  multiply(gemm);
  return EXIT_SUCCESS;
}
