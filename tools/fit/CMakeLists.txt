# Fits Hopper's cost model. Unlike the other tools, it links the planner itself.
add_library(gemmsmith_fitting OBJECT fit.cpp least_squares.cpp timings.cpp)
target_include_directories(gemmsmith_fitting PUBLIC ${PROJECT_SOURCE_DIR}/tools)
target_link_libraries(gemmsmith_fitting PUBLIC gemmsmith_compiler)
target_compile_definitions(gemmsmith_fitting
  INTERFACE GEMMSMITH_TIMINGS="${CMAKE_CURRENT_SOURCE_DIR}")

add_executable(gemmsmith_fit main.cpp)
target_link_libraries(gemmsmith_fit PRIVATE gemmsmith_fitting gemmsmith_runtime gemmsmith_compiler)

add_executable(gemmsmith_sharing sharing.cpp)
target_link_libraries(gemmsmith_sharing PRIVATE gemmsmith_fitting gemmsmith_runtime gemmsmith_compiler)

add_executable(gemmsmith_spills spills.cpp)
target_link_libraries(gemmsmith_spills PRIVATE gemmsmith_runtime gemmsmith_compiler)
