# What `cmake --install` and CPack deliver. No file names its own place, so the tree can be moved.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

install(TARGETS gemmsmith EXPORT gemmsmith INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/gemmsmith TYPE INCLUDE)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC)
if(TARGET gemmsmith_llvm)
  install(TARGETS gemmsmith_llvm DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
if(TARGET gemmsmith_cli)
  file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_property(TARGET gemmsmith_cli APPEND PROPERTY INSTALL_RPATH $ORIGIN/${bin_to_lib})
  install(TARGETS gemmsmith_cli)
endif()

set(cmake_dir ${CMAKE_INSTALL_LIBDIR}/cmake/gemmsmith)
install(EXPORT gemmsmith NAMESPACE gemmsmith:: FILE gemmsmith-targets.cmake DESTINATION ${cmake_dir})
write_basic_package_version_file(gemmsmith-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_LIST_DIR}/gemmsmith-config.cmake
              ${PROJECT_BINARY_DIR}/gemmsmith-config-version.cmake DESTINATION ${cmake_dir})

file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(${CMAKE_CURRENT_LIST_DIR}/gemmsmith.pc.in gemmsmith.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/gemmsmith.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_SYSTEM_NAME ${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR})
  set(CPACK_STRIP_FILES ON)
  include(CPack)
endif()
