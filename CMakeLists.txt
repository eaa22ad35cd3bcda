cmake_minimum_required(VERSION 3.25)
project(dagferry VERSION 0.1.0 LANGUAGES CXX)

option(DAGFERRY_DEVELOPER "Build the tests, examples and benchmarks, with warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

find_package(Boost 1.81 REQUIRED CONFIG)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenSSL 3.0 REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(SQLite3 REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(sodium REQUIRED IMPORTED_TARGET libsodium)
find_library(MURMURHASH_LIBRARY murmurhash REQUIRED)
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)

# Designated initialisers leave fields out on purpose.
add_compile_options(-Wall -Wextra -Wpedantic -Wconversion -Wsign-conversion -Wnon-virtual-dtor
                    -Wno-missing-field-initializers)
if(DAGFERRY_DEVELOPER)
  add_compile_options(-Werror)
endif()

# What code inside the project needs in order to include the headers under src/.
add_library(dagferry_internals INTERFACE)
target_include_directories(dagferry_internals INTERFACE src)
target_include_directories(dagferry_internals SYSTEM INTERFACE ${PROTOZERO_INCLUDE_DIR})
target_compile_definitions(dagferry_internals INTERFACE DAGFERRY_VERSION="${PROJECT_VERSION}")
target_link_libraries(dagferry_internals INTERFACE fmt::fmt nlohmann_json::nlohmann_json
                                                   OpenSSL::SSL Threads::Threads)

file(GLOB library_sources CONFIGURE_DEPENDS src/*/*.cpp)
list(FILTER library_sources EXCLUDE REGEX "/src/cli/[^/]+$")
add_library(dagferry STATIC ${library_sources})
add_library(dagferry::dagferry ALIAS dagferry)
target_include_directories(dagferry PUBLIC include)
target_compile_features(dagferry PUBLIC cxx_std_23)
target_link_libraries(dagferry PRIVATE dagferry_internals Boost::headers PkgConfig::sodium
                                       SQLite::SQLite3 ${MURMURHASH_LIBRARY} resolv)

file(GLOB program_sources CONFIGURE_DEPENDS src/cli/*.cpp)
add_executable(dagferry_program ${program_sources})
set_target_properties(dagferry_program PROPERTIES OUTPUT_NAME dagferry)
target_link_libraries(dagferry_program PRIVATE dagferry dagferry_internals CLI11::CLI11)

if(DAGFERRY_DEVELOPER)
  enable_testing()
  add_subdirectory(bench)
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()
