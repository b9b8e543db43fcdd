# Parsing the same headers again is most of the time that a small file takes to compile.
# Precompiling them hides a missing #include, so clang-tidy runs without.
set(common algorithm array atomic bit chrono cmath cstring filesystem functional map memory mutex
           numeric optional random set span string thread unordered_map vector fmt/format.h)
list(TRANSFORM common REPLACE ".+" "<\\0>")

function(gemmsmith_precompile target)
  if(TARGET ${target})
    target_precompile_headers(${target} PRIVATE ${common} ${ARGN})
  endif()
endfunction()

foreach(name util compiler runtime harness bench)
  gemmsmith_precompile(gemmsmith_${name})
endforeach()
gemmsmith_precompile(gemmsmith_commands <nlohmann/json.hpp>)
gemmsmith_precompile(gemmsmith_model <nlohmann/json.hpp>)
set(catch ${PROJECT_SOURCE_DIR}/tests/support/catch.h)
gemmsmith_precompile(gemmsmith_unit_tests ${catch})
gemmsmith_precompile(gemmsmith_device_tests ${catch})
gemmsmith_precompile(gemmsmith_cli_tests ${catch} <nlohmann/json.hpp>)
