file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(gemmsmith_device_tests ${sources})
# Hopper's tests ask the planner which path each of their cases takes.
add_library(gemmsmith_planner STATIC $<TARGET_OBJECTS:gemmsmith_compiler>)
target_include_directories(gemmsmith_planner INTERFACE ${PROJECT_SOURCE_DIR}/kernels)
target_link_libraries(gemmsmith_device_tests
  PRIVATE gemmsmith_harness gemmsmith_test_support gemmsmith_planner)
target_compile_options(gemmsmith_device_tests PRIVATE -O0)

function(gemmsmith_add_device_test name target filter)
  add_test(NAME ${name} COMMAND gemmsmith_device_tests ${filter})
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT GEMMSMITH_TEST_TARGET=${target} SKIP_RETURN_CODE 4 TIMEOUT 1800)
endfunction()

gemmsmith_add_device_test(device.harness cpu "[harness]")
if(GEMMSMITH_CPU)
  gemmsmith_add_device_test(device.cpu.sweep cpu "[sweep]")
  gemmsmith_add_device_test(device.cpu.cases cpu "~[sweep]~[harness]~[gpu]")
  # Each kind of vector, on cases of its own past those of the sweep above.
  set(first 10000)
  foreach(isa avx2 avx512 neon generic avx512vnni avx512bf16)
    gemmsmith_add_device_test(device.cpu.sweep.${isa} cpu "[sweep]")
    set_property(TEST device.cpu.sweep.${isa} APPEND PROPERTY ENVIRONMENT
      GEMMSMITH_CPU_ISA=${isa} GEMMSMITH_TEST_FIRST=${first} GEMMSMITH_TEST_COUNT=60)
    math(EXPR first "${first} + 10000")
  endforeach()
endif()
gemmsmith_add_device_test(device.sm_90.sweep sm_90 "[sweep]")
gemmsmith_add_device_test(device.sm_90a.sweep sm_90a "[sweep]")
gemmsmith_add_device_test(device.sm_90a.sweep.neighbour sm_90a "[sweep]")
set_property(TEST device.sm_90a.sweep.neighbour APPEND PROPERTY ENVIRONMENT GEMMSMITH_TEST_NEIGHBOUR=1)
gemmsmith_add_device_test(device.sm_90a.cases sm_90a "~[sweep]~[harness]")
