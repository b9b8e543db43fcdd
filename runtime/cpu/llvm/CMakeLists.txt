# The module that holds all use of LLVM. libgemmsmith opens it on first use, and links neither.
#
# llvm-config is asked in place of find_package, which accepts no range of versions, and fails
# outright where a distribution has split LLVM's programs into packages that are not installed.
function(gemmsmith_ask_llvm program result)
  execute_process(COMMAND ${program} ${ARGN} OUTPUT_VARIABLE answer
                  OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  set(${result} "${answer}" PARENT_SCOPE)
endfunction()

# Sets llvm_version, llvm_include and llvm_library if <program> belongs to an LLVM that will do.
function(gemmsmith_try_llvm program)
  gemmsmith_ask_llvm(${program} version --version)
  gemmsmith_ask_llvm(${program} include --includedir)
  gemmsmith_ask_llvm(${program} library --link-shared --libfiles)
  if(version VERSION_GREATER_EQUAL 14 AND EXISTS "${include}/llvm-c/LLJIT.h" AND EXISTS "${library}")
    set(llvm_version ${version} PARENT_SCOPE)
    set(llvm_include ${include} PARENT_SCOPE)
    set(llvm_library ${library} PARENT_SCOPE)
  endif()
endfunction()

set(GEMMSMITH_LLVM_CONFIG "" CACHE STRING "The llvm-config to use; if empty, the newest from 22 to 14")
if(GEMMSMITH_LLVM_CONFIG)
  gemmsmith_try_llvm(${GEMMSMITH_LLVM_CONFIG})
  if(NOT llvm_version)
    message(FATAL_ERROR "GEMMSMITH_LLVM_CONFIG is ${GEMMSMITH_LLVM_CONFIG}, which reports no "
                        "LLVM 14 or later with headers and a shared library. Name one that does.")
  endif()
else()
  foreach(suffix -22 -21 -20 -19 -18 -17 -16 -15 -14 "")
    if(NOT llvm_version)
      gemmsmith_try_llvm(llvm-config${suffix})
    endif()
  endforeach()
endif()

if(NOT llvm_version)
  message(WARNING "No LLVM from 14 to 22 was found, so the CPU target is left out. "
                  "Install llvm-dev, or pass -DGEMMSMITH_CPU=OFF.")
  return()
endif()
message(STATUS "CPU target: LLVM ${llvm_version}")

add_library(gemmsmith_llvm MODULE module.cpp)
target_include_directories(gemmsmith_llvm SYSTEM PRIVATE ${llvm_include})
target_link_libraries(gemmsmith_llvm PRIVATE ${llvm_library})
set_target_properties(gemmsmith_llvm PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

add_dependencies(gemmsmith gemmsmith_llvm)
