# A C project that builds gemmsmith as part of itself.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES C)

include(FetchContent)
FetchContent_Declare(gemmsmith GIT_REPOSITORY ${REPOSITORY} GIT_TAG ${COMMIT})
FetchContent_MakeAvailable(gemmsmith)

add_executable(first_gemm_c ${gemmsmith_SOURCE_DIR}/examples/first_gemm.c)
target_link_libraries(first_gemm_c PRIVATE gemmsmith::gemmsmith)

foreach(unasked gemmsmith_cli gemmsmith_unit_tests first_gemm)
  if(TARGET ${unasked})
    message(FATAL_ERROR "gemmsmith added ${unasked} to a project that wants only its library")
  endif()
endforeach()
