# The sources in this folder are part of gemmsmith_unit_tests. This is a program of its own.
add_executable(gemmsmith_cache_stress stress/main.cpp ../support/scratch.cpp)
target_include_directories(gemmsmith_cache_stress PRIVATE ..)
target_link_libraries(gemmsmith_cache_stress PRIVATE gemmsmith_runtime gemmsmith_compiler)
add_test(NAME cache.stress COMMAND gemmsmith_cache_stress 12)
