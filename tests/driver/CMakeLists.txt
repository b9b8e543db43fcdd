# Stand-ins for NVIDIA's driver and compilers, in a folder where only this program finds them.
function(gemmsmith_add_stand_in target folder name version source)
  add_library(${target} SHARED ${source})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} SUFFIX .so.${version}
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${folder} CXX_VISIBILITY_PRESET default)
  target_compile_definitions(${target} PRIVATE "${ARGN}")
  add_dependencies(gemmsmith_driver_tests ${target})
endfunction()

add_executable(gemmsmith_driver_tests driver_test.cpp)
gemmsmith_add_stand_in(stand_in_cuda lib cuda 1 cuda.cpp)
gemmsmith_add_stand_in(stand_in_nvrtc_13_0 lib nvrtc 13 nvrtc.cpp MAJOR=13 MINOR=0)
gemmsmith_add_stand_in(stand_in_nvrtc_12_1 lib nvrtc 12 nvrtc.cpp MAJOR=12 MINOR=1)
gemmsmith_add_stand_in(stand_in_nvrtc_12_8 toolkit/lib64 nvrtc 12 nvrtc.cpp MAJOR=12 MINOR=8)

target_link_libraries(gemmsmith_driver_tests PRIVATE gemmsmith gemmsmith_test_support stand_in_cuda)
target_compile_definitions(gemmsmith_driver_tests PRIVATE FOLDER="${CMAKE_CURRENT_BINARY_DIR}")
target_compile_options(gemmsmith_driver_tests PRIVATE -O0)
# Each case needs a process of its own, since a process picks its driver and its NVRTC once.
gemmsmith_add_tests(gemmsmith_driver_tests
  ENVIRONMENT LD_LIBRARY_PATH=${CMAKE_CURRENT_BINARY_DIR}/lib)
