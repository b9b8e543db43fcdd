find_package(CLI11 REQUIRED)

# All but main(), so that tests can link it.
file(GLOB sources CONFIGURE_DEPENDS *.cpp commands/*.cpp)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
add_library(gemmsmith_commands STATIC ${sources})
target_link_libraries(gemmsmith_commands
  PUBLIC gemmsmith_bench gemmsmith_model
  PRIVATE CLI11::CLI11)
# Nothing here is timed, and these headers are slow to optimise.
target_compile_options(gemmsmith_commands PUBLIC $<$<CONFIG:Release>:-Og>)

add_executable(gemmsmith_cli main.cpp)
target_link_libraries(gemmsmith_cli PRIVATE gemmsmith_commands)
set_target_properties(gemmsmith_cli PROPERTIES OUTPUT_NAME gemmsmith)
