# The shared library, as the programs and files of the last release see it. released/ holds that
# release's C header, and files that its binaries wrote. Never edit or rewrite them.
add_executable(gemmsmith_c_test c_test.c)
add_executable(gemmsmith_released_c_test c_test.c)
target_include_directories(gemmsmith_released_c_test BEFORE PRIVATE released)
foreach(program gemmsmith_c_test gemmsmith_released_c_test)
  target_link_libraries(${program} PRIVATE gemmsmith)
  target_compile_options(${program} PRIVATE -pedantic-errors)
  set_target_properties(${program} PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
  add_test(NAME compat.${program} COMMAND ${program} ${CMAKE_CURRENT_BINARY_DIR}/cache)
  set_tests_properties(compat.${program} PROPERTIES SKIP_RETURN_CODE 4)
endforeach()

add_executable(gemmsmith_compat_tests files_test.cpp names.cpp)
target_link_libraries(gemmsmith_compat_tests PRIVATE gemmsmith gemmsmith_util)
target_compile_definitions(gemmsmith_compat_tests
  PRIVATE RELEASED="${CMAKE_CURRENT_SOURCE_DIR}/released")
target_compile_options(gemmsmith_compat_tests PRIVATE -O0)
gemmsmith_add_tests(gemmsmith_compat_tests)

find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
add_test(NAME compat.abi COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/abi_test.py)
set_property(TEST compat.abi PROPERTY ENVIRONMENT
             LIBRARY=$<TARGET_FILE:gemmsmith> CC=${CMAKE_C_COMPILER} NM=${CMAKE_NM})
