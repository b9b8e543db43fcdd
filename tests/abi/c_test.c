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

static gs_gemm* compile(const char* cache_dir) {
  gs_context_options options;
  gs_context_options_init(&options, sizeof options);
  options.target = "cpu";
  options.cache_dir = cache_dir;

  gs_problem problem;
  gs_problem_init(&problem, sizeof problem);
  problem.m.max = 64;
  problem.n = kN;
  problem.k = kK;
  problem.a = GS_TYPE_INT8;

  gs_context* context;
  gs_status status = gs_context_create(&options, &context);
  if (status == GS_OK) status = gs_precompile(context, &problem, NULL);
  if (status == GS_UNAVAILABLE) {
    printf("SKIPPED: %s\n", gs_last_error());
    exit(kSkipped);
  }
  EXPECT(status == GS_OK);
  EXPECT(strcmp(gs_context_target(context), "cpu") == 0);

  gs_gemm* gemm;
  gs_counters before, after;
  EXPECT(gs_context_counters(context, &before, sizeof before) == GS_OK);
  EXPECT(gs_compile(context, &problem, NULL, &gemm) == GS_OK);
  EXPECT(gs_context_counters(context, &after, sizeof after) == GS_OK);
  EXPECT(before.compiled + before.cached > 0 && after.compiled == before.compiled);
  gs_context_destroy(context);
  return gemm;
}

int main(int argc, char** argv) {
  EXPECT(argc == 2);
  gs_gemm* gemm = compile(argv[1]);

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
  return EXIT_SUCCESS;
}
