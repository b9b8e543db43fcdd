# The wheel: the extension, with the library and the program beside it.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module
             ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
nanobind_add_module(_native STABLE_ABI NB_SUPPRESS_WARNINGS NB_DOMAIN gemmsmith ${sources})
target_link_libraries(_native PRIVATE gemmsmith gemmsmith_util)
target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL)

# A wheel holds no links, so the library's one name is its soname. It also looks for NVRTC where
# NVIDIA's wheels put it.
set_property(TARGET gemmsmith PROPERTY VERSION)
set_property(TARGET gemmsmith PROPERTY INSTALL_RPATH
             $ORIGIN/../../nvidia/cu13/lib $ORIGIN/../../nvidia/cuda_nvrtc/lib)
set_property(TARGET gemmsmith_cli PROPERTY INSTALL_RPATH $ORIGIN/../lib)
set_property(TARGET _native PROPERTY INSTALL_RPATH $ORIGIN/lib)

install(TARGETS _native DESTINATION gemmsmith)
install(TARGETS gemmsmith gemmsmith_cli
        RUNTIME DESTINATION gemmsmith/bin
        LIBRARY DESTINATION gemmsmith/lib NAMELINK_SKIP)
if(TARGET gemmsmith_llvm)
  install(TARGETS gemmsmith_llvm DESTINATION gemmsmith/lib)
endif()
