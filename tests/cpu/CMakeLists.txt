# The sources in this folder are part of gemmsmith_unit_tests. This one needs a process of its own.
add_executable(gemmsmith_loading_test loading/main.cpp)
target_link_libraries(gemmsmith_loading_test PRIVATE gemmsmith)

if(NOT TARGET gemmsmith_llvm)
  return()
endif()
add_test(NAME cpu.loading COMMAND gemmsmith_loading_test with-llvm)

# An llvm-config that does not exist stops any build that looks for LLVM.
set(folder ${CMAKE_CURRENT_BINARY_DIR}/gpu-only)
add_test(NAME cpu.gpu_only_build COMMAND ${CMAKE_CTEST_COMMAND}
  --build-and-test ${PROJECT_SOURCE_DIR} ${folder}
  --build-generator ${CMAKE_GENERATOR} --build-target gemmsmith_loading_test --build-noclean
  --build-options -DGEMMSMITH_CPU=OFF -DGEMMSMITH_LLVM_CONFIG=${folder}/no-llvm-config
                  -DGEMMSMITH_TOOLS=OFF -DCMAKE_BUILD_TYPE=None -DGEMMSMITH_PCH=ON
                  -DCMAKE_C_COMPILER=${CMAKE_C_COMPILER} -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}
                  "-DCMAKE_PREFIX_PATH=${CMAKE_PREFIX_PATH}"
  --test-command ${folder}/gemmsmith_loading_test without-llvm)
set_tests_properties(cpu.loading cpu.gpu_only_build PROPERTIES
  TIMEOUT 900 ENVIRONMENT GEMMSMITH_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache)
