# Defines gemmsmith::gemmsmith, which depends on no other package.
include(${CMAKE_CURRENT_LIST_DIR}/gemmsmith-targets.cmake)
