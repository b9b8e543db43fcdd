# Builds with gemmsmith, or alone against an installed copy:
#   cmake -S examples -B build-examples -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.22)
project(gemmsmith_examples LANGUAGES C CXX)

if(NOT TARGET gemmsmith::gemmsmith)
  find_package(gemmsmith 0.1 REQUIRED)
endif()
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_executable(first_gemm first_gemm.cpp)
target_link_libraries(first_gemm PRIVATE gemmsmith::gemmsmith)

add_executable(first_gemm_c first_gemm.c)
target_link_libraries(first_gemm_c PRIVATE gemmsmith::gemmsmith)

add_executable(explicit_schedule explicit_schedule.cpp)
target_link_libraries(explicit_schedule PRIVATE gemmsmith::gemmsmith)

# A server brings its own memory, streams and graphs.
find_package(CUDAToolkit 12 QUIET)
find_package(Threads REQUIRED)
if(CUDAToolkit_FOUND)
  add_executable(serving serving.cpp)
  target_link_libraries(serving PRIVATE gemmsmith::gemmsmith CUDA::cudart_static Threads::Threads)
else()
  message(STATUS "No CUDA toolkit was found, so the serving example is left out")
endif()
