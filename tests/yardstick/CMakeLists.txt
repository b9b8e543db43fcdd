find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
add_test(NAME "The yardstick tabulates runs and refuses bad input"
         COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/yardstick_test.py)
