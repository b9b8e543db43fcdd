# Plays the host program for the command line and the device tests. It derives every address from
# the public headers alone, and holds the library's list of tensors to that. Of an epilogue, it
# shares only the parser.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(gemmsmith_harness STATIC ${sources})
target_include_directories(gemmsmith_harness PUBLIC ${PROJECT_SOURCE_DIR}/tools)
target_link_libraries(gemmsmith_harness PUBLIC gemmsmith gemmsmith_util)
# The reference is too slow to use without optimisation, in any build type.
target_compile_options(gemmsmith_harness PRIVATE -O3)
