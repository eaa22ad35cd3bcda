cmake_minimum_required(VERSION 3.25)
project(dagferry VERSION 0.2.0 LANGUAGES CXX
        DESCRIPTION "Moves files, folders and IPLD DAGs between peers, verified and resumable")

option(DAGFERRY_PROGRAM "Build the program as well as the library" ${PROJECT_IS_TOP_LEVEL})
option(DAGFERRY_INSTALL "Add the rules for installing and packaging" ${PROJECT_IS_TOP_LEVEL})
option(DAGFERRY_QUIC "Speak QUIC, if ngtcp2 0.12 and GnuTLS are found" ON)
option(DAGFERRY_DEVELOPER "Build the tests, examples and benchmarks, with warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
include(GNUInstallDirs)

find_package(Boost 1.81 REQUIRED CONFIG COMPONENTS url)
find_package(CURL 7.87 REQUIRED)
find_package(EXPAT REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenSSL 3.0 REQUIRED)
find_package(PostgreSQL REQUIRED)
find_package(SQLite3 REQUIRED)
find_package(Threads REQUIRED)
find_library(MURMURHASH_LIBRARY murmurhash REQUIRED)
find_library(SODIUM_LIBRARY sodium REQUIRED)
find_library(ZSTD_LIBRARY zstd REQUIRED)
# Optional, and only for x86-64. From 3.1 on, OpenSSL's own AES-GCM is as fast.
include(CheckIncludeFileCXX)
check_include_file_cxx(intel-ipsec-mb.h DAGFERRY_HAS_IPSEC_MB)
if(DAGFERRY_HAS_IPSEC_MB AND OPENSSL_VERSION VERSION_LESS 3.1)
  find_library(IPSEC_MB_LIBRARY IPSec_MB REQUIRED)
endif()
if(DAGFERRY_QUIC)
  include(cmake/quic.cmake)
endif()
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)

# Designated initialisers leave fields out on purpose. A unit for a whole folder includes its
# sources, whose private classes GCC then takes for a header's.
add_compile_options(-Wall -Wextra -Wpedantic -Wconversion -Wsign-conversion -Wnon-virtual-dtor
                    -Wno-missing-field-initializers $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
if(DAGFERRY_DEVELOPER)
  add_compile_options(-Werror)
endif()

include(cmake/units.cmake)

# What code inside the project needs in order to include the headers under src/.
add_library(dagferry_internals INTERFACE)
target_include_directories(dagferry_internals INTERFACE src)
target_include_directories(dagferry_internals SYSTEM INTERFACE ${PROTOZERO_INCLUDE_DIR})
target_compile_definitions(dagferry_internals INTERFACE DAGFERRY_VERSION="${PROJECT_VERSION}")
target_link_libraries(dagferry_internals INTERFACE Boost::headers fmt::fmt
                      nlohmann_json::nlohmann_json OpenSSL::SSL Threads::Threads)

# It comes first, so that its long compilation starts first.
if(DAGFERRY_PROGRAM)
  include(cmake/program.cmake)
endif()

add_library(dagferry STATIC)
add_library(dagferry::dagferry ALIAS dagferry)
set(dagferry_library_folders base ipld storage unixfs car net fetch transfer proto s3 postgres repo runtime node api)
dagferry_add_folders(dagferry ${dagferry_library_folders})
include(cmake/assets.cmake)
dagferry_set_cold_flags(dagferry ${DAGFERRY_COLD_FLAGS})
target_include_directories(dagferry PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(dagferry PUBLIC cxx_std_23)
# So that it can be part of a shared library, such as the Python module, and lose no inlining by it.
set_target_properties(dagferry PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_options(dagferry PRIVATE -fno-semantic-interposition)
target_link_libraries(dagferry PRIVATE $<BUILD_INTERFACE:dagferry_internals> Boost::url CURL::libcurl
                      EXPAT::EXPAT fmt::fmt OpenSSL::SSL PostgreSQL::PostgreSQL
                      SQLite::SQLite3 Threads::Threads ${MURMURHASH_LIBRARY} ${SODIUM_LIBRARY} resolv
                      ${IPSEC_MB_LIBRARY} ${ZSTD_LIBRARY} ${dagferry_quic_libraries})

if(DAGFERRY_INSTALL)
  include(cmake/install.cmake)
endif()
if(DAGFERRY_FUZZ)
  add_subdirectory(tests/fuzz)
endif()
if(DAGFERRY_DEVELOPER)
  enable_testing()
  add_subdirectory(bench)
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()
