# Utilities, which know nothing of products. The tools and the Python extension link them too.
find_package(nlohmann_json 3.9 REQUIRED)
file(GLOB utilities CONFIGURE_DEPENDS util/*.cpp)
add_library(gemmsmith_util STATIC ${utilities})
target_include_directories(gemmsmith_util
  PUBLIC ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(gemmsmith_util
  PUBLIC gemmsmith_fmt nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})

# The compiler: everything else that works with no device.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(REMOVE_ITEM sources ${utilities})
add_library(gemmsmith_compiler OBJECT ${sources})
target_include_directories(gemmsmith_compiler PUBLIC ${PROJECT_SOURCE_DIR}/kernels)
target_link_libraries(gemmsmith_compiler PUBLIC gemmsmith_util)

# xxHash is used as a header.
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
target_include_directories(gemmsmith_compiler SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})

file(GLOB_RECURSE kernels CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/*.h
     ${PROJECT_SOURCE_DIR}/kernels/*.cuh)
gemmsmith_embed(gemmsmith_compiler ${PROJECT_SOURCE_DIR}/kernels ${kernels})
