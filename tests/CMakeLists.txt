find_package(Catch2 REQUIRED)
include(Catch)

# Catch2, our main() and the helpers of support/.
file(GLOB support CONFIGURE_DEPENDS support/*.cpp)
add_library(gemmsmith_test_support STATIC ${support})
target_include_directories(gemmsmith_test_support
  PUBLIC ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(gemmsmith_test_support PUBLIC Catch2::Catch2)
# Catch2's templates take far longer to optimise than to run.
target_compile_options(gemmsmith_test_support PRIVATE -O0)

# Makes each test case of <target> a test of CTest. Further arguments are test properties.
function(gemmsmith_add_tests target)
  target_link_libraries(${target} PRIVATE gemmsmith_test_support)
  catch_discover_tests(${target} PROPERTIES SKIP_RETURN_CODE 4 TIMEOUT 900 ${ARGN})
endfunction()

set(folders core cache compile format plan emit cpu runtime)
list(TRANSFORM folders APPEND /*.cpp OUTPUT_VARIABLE patterns)
file(GLOB sources CONFIGURE_DEPENDS ${patterns})
add_executable(gemmsmith_unit_tests ${sources})
target_link_libraries(gemmsmith_unit_tests
  PRIVATE gemmsmith_fitting gemmsmith_runtime gemmsmith_compiler)
target_compile_options(gemmsmith_unit_tests PRIVATE -O0)
add_dependencies(gemmsmith_unit_tests gemmsmith)  # For the LLVM module.
gemmsmith_add_tests(gemmsmith_unit_tests)

foreach(folder cache cli compat cpu device driver emulator rocm yardstick)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()
