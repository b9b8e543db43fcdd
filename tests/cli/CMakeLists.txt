if(NOT GEMMSMITH_TOOLS)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(gemmsmith_cli_tests ${sources})
target_link_libraries(gemmsmith_cli_tests PRIVATE gemmsmith_commands)
target_compile_definitions(gemmsmith_cli_tests
  PRIVATE GEMMSMITH_PROGRAM="$<TARGET_FILE:gemmsmith_cli>")
add_dependencies(gemmsmith_cli_tests gemmsmith_cli)
gemmsmith_add_tests(gemmsmith_cli_tests)
