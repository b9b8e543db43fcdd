file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(gemmsmith_figures ${sources})
target_link_libraries(gemmsmith_figures PRIVATE gemmsmith_bench)
