cmake_minimum_required(VERSION 3.22)
project(gemmsmith VERSION 0.1.0 LANGUAGES C CXX)

option(GEMMSMITH_CPU "Build the CPU target, which needs LLVM" ON)
option(GEMMSMITH_TOOLS "Build the command-line program" ${PROJECT_IS_TOP_LEVEL})
option(GEMMSMITH_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(GEMMSMITH_WERROR "Treat warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

include(cmake/Settings.cmake)
include(cmake/Embed.cmake)

add_subdirectory(src)
add_subdirectory(runtime)
if(GEMMSMITH_TOOLS OR GEMMSMITH_TESTS)
  add_subdirectory(tools)
endif()
if(GEMMSMITH_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
