# A stand-in for ROCm that runs the AMD targets' source on the host. See docs/targets.md.
find_program(GEMMSMITH_EMULATOR_CLANG NAMES clang-22 clang-21 clang-20)
if(NOT GEMMSMITH_EMULATOR_CLANG OR NOT CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  add_test(NAME emulated.gfx COMMAND sh -c "echo SKIPPED: it needs g++, and clang 20 or later; exit 4")
  set_tests_properties(emulated.gfx PROPERTIES SKIP_RETURN_CODE 4)
  return()
endif()

add_library(gemmsmith_emulator MODULE compiler.cpp grid.cpp runtime.cpp wave.cpp)
target_include_directories(gemmsmith_emulator PRIVATE .. ${PROJECT_SOURCE_DIR}/runtime)
target_link_libraries(gemmsmith_emulator PRIVATE gemmsmith_harness)
target_compile_definitions(gemmsmith_emulator PRIVATE EMULATOR_CLANG="${GEMMSMITH_EMULATOR_CLANG}"
  EMULATOR_BUILTINS="${CMAKE_CURRENT_SOURCE_DIR}/builtins.cuh")
# Neither a shadow stack nor a sanitizer can follow a jump to another fiber.
target_compile_options(gemmsmith_emulator PRIVATE -O3 -fcf-protection=none -fno-sanitize=all)
set(emulate ${PROJECT_BINARY_DIR}/emulate)
file(GENERATE OUTPUT ${emulate} INPUT run.in USE_SOURCE_PERMISSIONS)

function(gemmsmith_add_emulated_test name chip filter)
  add_test(NAME emulated.${name}
    COMMAND ${emulate} ${chip} $<TARGET_FILE:gemmsmith_device_tests> ${filter})
  set_tests_properties(emulated.${name} PROPERTIES ENVIRONMENT "${ARGN}" TIMEOUT 1800)
endfunction()

# Each chip has cases of its own.
set(first 0)
foreach(chip gfx90a gfx942 gfx950)
  gemmsmith_add_emulated_test(${chip} ${chip} "[sweep],Random convolutions*,norm: random*"
    GEMMSMITH_TEST_FIRST=${first} GEMMSMITH_TEST_COUNT=20 GEMMSMITH_TEST_CONVOLUTIONS=2
    GEMMSMITH_TEST_NORMS=3)
  math(EXPR first "${first} + 1000")
endforeach()
gemmsmith_add_emulated_test(cases gfx942 "quantizer: every bf16*,One tile*,A Gemm is refused*")
gemmsmith_add_emulated_test(packed gfx942 "packed*")
gemmsmith_add_emulated_test(moe gfx942 "~[gpu]moe*" GEMMSMITH_TEST_LAYERS=8)

# Each planted fault must show its own symptom.
set(faults barrier layout overrun)
set(symptoms "wrong \\(0 unwritten, [1-9][0-9]* NaN" "wrong \\(0 unwritten, 0 NaN" heap-buffer-overflow)
foreach(fault symptom IN ZIP_LISTS faults symptoms)
  gemmsmith_add_emulated_test(planted_${fault} gfx942 "One tile*" GEMMSMITH_TEST_FAULT=${fault})
  set_tests_properties(emulated.planted_${fault} PROPERTIES PASS_REGULAR_EXPRESSION "${symptom}")
endforeach()
