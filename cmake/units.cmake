# Most of the compiler's time goes to headers and their templates, so the sources of each folder
# under src/, and those of app/, are compiled as one unit. CMAKE_UNITY_BUILD=OFF compiles them one
# by one.

set(DAGFERRY_JOINED_FOLDERS "" CACHE STRING "Folders that share a unit, like a_b;c_d")
set(DAGFERRY_COLD_FLAGS "" CACHE STRING "Further flags for the folders s3, postgres, node, api and app")
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
endif()

# A unit's name is the names of its folders, joined by underscores.
function(dagferry_find_unit variable folder)
  set(${variable} ${folder} PARENT_SCOPE)
  foreach(unit IN LISTS DAGFERRY_JOINED_FOLDERS)
    if(unit MATCHES "(^|_)${folder}(_|$)")
      set(${variable} ${unit} PARENT_SCOPE)
    endif()
  endforeach()
endfunction()

function(dagferry_add_to_unit target unit path)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${path}/*.cpp)
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${unit})
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  target_sources(${target} PRIVATE ${sources})
endfunction()

function(dagferry_add_folders target)
  foreach(folder IN LISTS ARGN)
    dagferry_find_unit(unit ${folder})
    dagferry_add_to_unit(${target} ${unit} src/${folder})
  endforeach()
  # Beast takes long to compile, so an edit of its neighbours must not compile it again.
  set_source_files_properties(${PROJECT_SOURCE_DIR}/src/runtime/http_server.cpp PROPERTIES UNITY_GROUP http)
  # Unoptimised, the kernels would make every test slow.
  set_source_files_properties(${PROJECT_SOURCE_DIR}/src/ipld/sha256_kernels.cpp PROPERTIES COMPILE_OPTIONS -O2)
  # The only file that knows whether the build has QUIC. Its definition keeps it out of the unit.
  if(dagferry_quic_libraries)
    set_source_files_properties(${PROJECT_SOURCE_DIR}/src/net/quic/ngtcp2.cpp PROPERTIES
                                COMPILE_DEFINITIONS DAGFERRY_HAS_NGTCP2
                                INCLUDE_DIRECTORIES "${NGTCP2_INCLUDE_DIRS}")
  endif()
endfunction()

# These folders take long to optimise, and do next to nothing for each byte that is moved.
function(dagferry_set_cold_flags target)
  foreach(folder s3 postgres node api app http)
    dagferry_find_unit(unit ${folder})
    set_property(SOURCE ${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/${target}.dir/Unity/unity_${unit}_cxx.cxx
                 PROPERTY COMPILE_OPTIONS ${ARGN})
  endforeach()
endfunction()
