# Timing, and the vendors' libraries as peers. They are opened at run time.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(gemmsmith_bench STATIC ${sources})
target_link_libraries(gemmsmith_bench PUBLIC gemmsmith_harness)
