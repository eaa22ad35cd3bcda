# The contents of the wheel: the module dagferry._native, and the program. pip runs this through
# ../pyproject.toml.
cmake_minimum_required(VERSION 3.25)
include(packages.cmake)
project(dagferry_python LANGUAGES CXX)

set(DAGFERRY_PREFIX "" CACHE PATH "Where the library and the program are installed, if they are built")
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_EXTENSIONS OFF)

if(DAGFERRY_PREFIX)
  find_package(dagferry REQUIRED CONFIG PATHS ${DAGFERRY_PREFIX} NO_DEFAULT_PATH)
  install(PROGRAMS ${DAGFERRY_PREFIX}/bin/dagferry DESTINATION dagferry/bin)
else()
  file(READ ../CMakePresets.json presets)
  foreach(setting CMAKE_CXX_FLAGS_RELEASE DAGFERRY_COLD_FLAGS DAGFERRY_JOINED_FOLDERS)
    string(JSON value GET "${presets}" configurePresets 0 cacheVariables ${setting})
    set(${setting} "${value}" CACHE STRING "As in the preset 'release'" FORCE)
  endforeach()
  set(DAGFERRY_PROGRAM ON)
  add_subdirectory(.. library)
  install(TARGETS dagferry_program DESTINATION dagferry/bin)
endif()

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind REQUIRED CONFIG)

set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
nanobind_add_module(_native NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
# It does nothing for each byte that is moved.
target_compile_options(_native PRIVATE -O1 -Wall -Wextra -Wconversion -Wno-missing-field-initializers
                       -Wno-subobject-linkage)
target_link_libraries(_native PRIVATE dagferry::dagferry)
# The libraries' symbols stay inside the module. That includes dagferry's own __assert_fail, which
# a shared ngtcp2 would not find there. So ngtcp2 is linked in, and a peer cannot abort Python.
target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL,--as-needed,--wrap=stderr)
get_target_property(libraries dagferry::dagferry INTERFACE_LINK_LIBRARIES)
if(libraries MATCHES ngtcp2)
  find_library(STATIC_NGTCP2_CRYPTO libngtcp2_crypto_gnutls.a REQUIRED)
  find_library(STATIC_NGTCP2 libngtcp2.a REQUIRED)
  target_link_libraries(_native PRIVATE ${STATIC_NGTCP2_CRYPTO} ${STATIC_NGTCP2})
endif()
install(TARGETS _native DESTINATION dagferry)
