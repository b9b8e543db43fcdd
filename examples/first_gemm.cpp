// D = A * B^T on the CPU. On a GPU only the target and the memory differ: see serving.cpp.
#include <gemmsmith/gemmsmith.hpp>
#include <iostream>
#include <vector>

namespace gs = gemmsmith;

int main() try {
  const gs::Context context({.target = "cpu"});
  // One compilation serves every M up to 64.
  const gs::Gemm gemm = context.compile({.m = gs::up_to(64), .n = 2, .k = 3, .a = gs::f32});

  const std::vector<float> a{1, 2, 3, 4, 5, 6};  // [m, k]
  const std::vector<float> b{1, 0, 1, 0, 1, 0};  // [n, k], as PyTorch's Linear stores it
  std::vector<float> d(4);                       // [m, n]
  gemm.launch({.m = 2, .a = a.data(), .b = b.data(), .d = d.data()});

  std::cout << "[[" << d[0] << ", " << d[1] << "], [" << d[2] << ", " << d[3] << "]]\n";
} catch (const gs::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
