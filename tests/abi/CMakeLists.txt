# The shared library, as a program in another language sees it.
add_executable(gemmsmith_c_test c_test.c)
target_link_libraries(gemmsmith_c_test PRIVATE gemmsmith)
target_compile_options(gemmsmith_c_test PRIVATE -pedantic-errors)
set_target_properties(gemmsmith_c_test PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
add_test(NAME "A C99 program multiplies through the C ABI"
         COMMAND gemmsmith_c_test ${CMAKE_CURRENT_BINARY_DIR}/cache)
set_tests_properties("A C99 program multiplies through the C ABI" PROPERTIES SKIP_RETURN_CODE 4)

find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
set(environment GEMMSMITH_LIBRARY=$<TARGET_FILE:gemmsmith> CC=${CMAKE_C_COMPILER} NM=${CMAKE_NM}
                PYTHONPATH=${PROJECT_SOURCE_DIR}/tools/bench)
foreach(suite Exports Layouts Products)
  add_test(NAME "ctypes: ${suite}"
           COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/ctypes_test.py ${suite})
  set_tests_properties("ctypes: ${suite}" PROPERTIES
    ENVIRONMENT "${environment}" SKIP_REGULAR_EXPRESSION "OK \\(skipped")
endforeach()
