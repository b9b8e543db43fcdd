# From a Hugging Face config.json to the problems that a server compiles.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(gemmsmith_model STATIC ${sources} ${PROJECT_SOURCE_DIR}/src/format/json.cpp)
find_package(nlohmann_json 3.9 REQUIRED)
target_link_libraries(gemmsmith_model PUBLIC gemmsmith_harness nlohmann_json::nlohmann_json)
# Nothing here is timed, and these headers are slow to optimise.
target_compile_options(gemmsmith_model PRIVATE $<$<CONFIG:Release>:-Og>)
