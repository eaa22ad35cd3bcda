find_package(GTest REQUIRED)

# Tests take longer to optimise than they would save.
add_compile_options(-O0 -Wno-conversion -Wno-sign-conversion)
# With CMAKE_UNITY_BUILD, each suite is compiled as one file.
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC .)
target_compile_definitions(test_support PRIVATE DAGFERRY_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(test_support PUBLIC dagferry dagferry_internals GTest::gmock GTest::gtest)

# The linker keeps the first copy of a template, and that should be the library's optimised one.
function(dagferry_link_suite name suite library)
  add_executable(${name}_tests)
  target_link_libraries(${name}_tests PRIVATE ${suite}_suite ${library})
  target_link_options(${name}_tests PRIVATE
                      "LINKER:--whole-archive,$<TARGET_FILE:${library}>,--no-whole-archive")
endfunction()

# The long suites run in several parts side by side, and start first.
set(simulation_shards 3)
set(disk_shards 2)
function(dagferry_test_suite name suite)
  cmake_parse_arguments(PARSE_ARGV 2 test "" "" "CONFIGURATIONS;ENVIRONMENT")
  if(NOT DEFINED ${suite}_shards)
    set(${suite}_shards 1)
  endif()
  set(shards ${${suite}_shards})
  foreach(number RANGE 1 ${shards})
    math(EXPR index "${number} - 1")
    set(test ${name})
    if(shards GREATER 1)
      set(test ${name}_${number})
    endif()
    add_test(NAME ${test} COMMAND ${name}_tests CONFIGURATIONS ${test_CONFIGURATIONS})
    set_property(TEST ${test} PROPERTY COST ${shards})
    set_property(TEST ${test} PROPERTY ENVIRONMENT ${test_ENVIRONMENT} DAGFERRY_NETWORK=none
                 GTEST_TOTAL_SHARDS=${shards} GTEST_SHARD_INDEX=${index})
  endforeach()
endfunction()

set(suites unit simulation library interop chaos disk)
foreach(suite IN LISTS suites)
  file(GLOB ${suite}_sources CONFIGURE_DEPENDS ${suite}/*.cpp)
  add_library(${suite}_suite OBJECT ${${suite}_sources})
  target_link_libraries(${suite}_suite PUBLIC test_support)
  dagferry_link_suite(${suite} ${suite} dagferry)
  dagferry_test_suite(${suite} ${suite})
endforeach()
add_subdirectory(chaos)

add_executable(without_quic_tests without_quic/refusal_test.cpp)
target_link_libraries(without_quic_tests PRIVATE test_support)
dagferry_test_suite(without_quic without_quic)

include(sanitized.cmake)

# For scripts/soak, which runs for long enough to repay the optimiser.
add_executable(soak_tests EXCLUDE_FROM_ALL ${support_sources} ${chaos_sources} ${disk_sources})
target_compile_options(soak_tests PRIVATE -O2 -w)
target_include_directories(soak_tests PRIVATE .)
target_compile_definitions(soak_tests PRIVATE DAGFERRY_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(soak_tests PRIVATE dagferry dagferry_internals GTest::gmock GTest::gtest)
set_target_properties(soak_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
foreach(folder support chaos disk)
  set_source_files_properties(${${folder}_sources} PROPERTIES UNITY_GROUP ${folder})
endforeach()
