# From a Hugging Face model to the problems that a server compiles.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(gemmsmith_model STATIC ${sources})
target_link_libraries(gemmsmith_model PUBLIC gemmsmith_harness)

# Its archive is preferred, so that the program of a wheel or a package needs no RE2 where it runs.
list(PREPEND CMAKE_FIND_LIBRARY_SUFFIXES ${CMAKE_STATIC_LIBRARY_SUFFIX})
find_package(PkgConfig REQUIRED)
pkg_check_modules(RE2 IMPORTED_TARGET re2)
if(NOT RE2_FOUND)
  message(FATAL_ERROR "The gemmsmith program needs RE2, which pkg-config does not find. Install "
                      "libre2-dev or re2-devel. The library alone builds with -DGEMMSMITH_TOOLS=OFF.")
endif()
target_link_libraries(gemmsmith_model PRIVATE PkgConfig::RE2)

# Nothing here is timed, and these headers are slow to optimise.
target_compile_options(gemmsmith_model PRIVATE $<$<CONFIG:Release>:-Og>)
