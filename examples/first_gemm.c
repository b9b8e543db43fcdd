// D = A * B^T on the CPU, through the C ABI.
//
//   cc first_gemm.c $(pkg-config --cflags --libs gemmsmith)
#include <gemmsmith/gemmsmith.h>
#include <stdio.h>
#include <stdlib.h>

static void check(gs_status status) {
  if (status == GS_OK) return;
  fprintf(stderr, "%s\n", gs_last_error());
  exit(1);
}

int main(void) {
  gs_context_options options;
  gs_context_options_init(&options, sizeof options);
  options.target = "cpu";
  gs_context* context = NULL;
  check(gs_context_create(&options, &context));

  gs_problem problem;
  gs_problem_init(&problem, sizeof problem);
  problem.m.max = 64;  // One compilation serves every M up to this.
  problem.n = 2;
  problem.k = 3;
  problem.a = GS_TYPE_F32;
  gs_gemm* gemm = NULL;
  check(gs_compile(context, &problem, NULL, &gemm));

  const float a[2][3] = {{1, 2, 3}, {4, 5, 6}};
  const float b[2][3] = {{1, 0, 1}, {0, 1, 0}};
  float d[2][2] = {{0}};
  gs_args args;
  gs_args_init(&args, sizeof args);
  args.m = 2;
  args.a = a;
  args.b = b;
  args.d = d;
  check(gs_launch(gemm, &args, NULL));
  printf("[[%g, %g], [%g, %g]]\n", d[0][0], d[0][1], d[1][0], d[1][1]);

  gs_gemm_destroy(gemm);
  gs_context_destroy(context);
  return 0;
}
