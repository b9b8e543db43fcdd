# Timing, and the vendors' libraries as peers. They are opened at run time.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/forms\\.cpp$")
add_library(gemmsmith_bench STATIC ${sources})
target_link_libraries(gemmsmith_bench PUBLIC gemmsmith_harness)

add_executable(gemmsmith_forms forms.cpp)
target_link_libraries(gemmsmith_forms PRIVATE gemmsmith_bench)
