# The sources in this folder are part of gemmsmith_unit_tests. These two are programs of their own.
foreach(name benchmark stress)
  add_executable(gemmsmith_cache_${name} ${name}/main.cpp ../support/scratch.cpp)
  target_include_directories(gemmsmith_cache_${name} PRIVATE ..)
  target_link_libraries(gemmsmith_cache_${name} PRIVATE gemmsmith_compiler)
endforeach()
add_test(NAME cache.stress COMMAND gemmsmith_cache_stress 12)
