# The compiler: everything that works with no device.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(gemmsmith_compiler OBJECT ${sources})
target_include_directories(gemmsmith_compiler
  PUBLIC ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/kernels)
target_link_libraries(gemmsmith_compiler
  PUBLIC gemmsmith_fmt Threads::Threads ${CMAKE_DL_LIBS})

find_package(nlohmann_json 3.9 REQUIRED)
target_link_libraries(gemmsmith_compiler PUBLIC nlohmann_json::nlohmann_json)

# xxHash is used as a header too.
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
target_include_directories(gemmsmith_compiler SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})

file(GLOB_RECURSE kernels CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/*.h
     ${PROJECT_SOURCE_DIR}/kernels/*.cuh)
gemmsmith_embed(gemmsmith_compiler ${PROJECT_SOURCE_DIR}/kernels ${kernels})
