# What every target of the project is built with.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Programs and libraries lie side by side, so the folder can be moved whole.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

add_compile_options(-Wall -Wextra)
if(GEMMSMITH_WERROR)
  add_compile_options(-Werror)
endif()

find_package(Threads REQUIRED)

# fmt's headers. Whatever uses them also compiles or links src/util/fmt.cpp, with hidden symbols.
find_package(fmt 8 REQUIRED)
add_library(gemmsmith_fmt INTERFACE)
if(fmt_VERSION VERSION_GREATER_EQUAL 9 AND fmt_VERSION VERSION_LESS 13)
  get_target_property(fmt_includes fmt::fmt-header-only INTERFACE_INCLUDE_DIRECTORIES)
  target_include_directories(gemmsmith_fmt SYSTEM INTERFACE ${fmt_includes})
else()
  # That file has not been tried with this version, so each source compiles fmt for itself.
  target_link_libraries(gemmsmith_fmt INTERFACE fmt::fmt-header-only)
endif()
