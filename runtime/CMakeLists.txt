file(GLOB sources CONFIGURE_DEPENDS *.cpp cpu/*.cpp cuda/*.cpp gpu/*.cpp hip/*.cpp ops/*.cpp
     ops/*/*.cpp)
add_library(gemmsmith_runtime OBJECT ${sources})
target_include_directories(gemmsmith_runtime PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(gemmsmith_runtime PRIVATE GEMMSMITH_VERSION="${PROJECT_VERSION}")
target_link_libraries(gemmsmith_runtime PUBLIC gemmsmith_compiler)

add_library(gemmsmith SHARED)
add_library(gemmsmith::gemmsmith ALIAS gemmsmith)
target_link_libraries(gemmsmith PRIVATE gemmsmith_runtime gemmsmith_compiler)
target_include_directories(gemmsmith PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
# A project in C alone has no C++ compiler whose features could be asked for.
target_compile_features(gemmsmith INTERFACE $<$<BOOL:$<CXX_COMPILER_ID>>:cxx_std_20>)
set_target_properties(gemmsmith PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(gemmsmith PRIVATE LINKER:--version-script=${exports})
set_property(TARGET gemmsmith APPEND PROPERTY LINK_DEPENDS ${exports})
# The CPU's worker threads never end, so their code must outlive a dlclose.
target_link_options(gemmsmith PRIVATE LINKER:-z,nodelete)

if(GEMMSMITH_CPU)
  add_subdirectory(cpu/llvm)
endif()
