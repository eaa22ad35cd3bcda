# For scripts/soak, which runs for long enough to repay the optimiser.
add_executable(soak_tests EXCLUDE_FROM_ALL chaos_test.cpp ${support_sources})
target_compile_options(soak_tests PRIVATE -O2 -w)
target_include_directories(soak_tests PRIVATE ..)
target_compile_definitions(soak_tests PRIVATE DAGFERRY_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(soak_tests PRIVATE dagferry dagferry_internals GTest::gmock GTest::gtest)
set_target_properties(soak_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 5)

# Links the same test with a copy of one source file that has a fault, and expects this complaint.
function(plant_fault name source right wrong complaint)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${source})
  file(READ ${PROJECT_SOURCE_DIR}/${source} sound)
  string(REPLACE "${right}" "${wrong}" faulty "${sound}")
  if(faulty STREQUAL sound)
    message(FATAL_ERROR "Cannot plant ${name}: ${source} no longer has '${right}'")
  endif()
  file(CONFIGURE OUTPUT ${name}.cpp CONTENT "@faulty@" @ONLY)
  add_executable(${name} ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
  target_link_libraries(${name} PRIVATE chaos_suite)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES PASS_REGULAR_EXPRESSION "${complaint}")
endfunction()

plant_fault(skipped_sync src/graphsync/local_walk.cpp
            "destination_->close(checkpoint_, finished_)" "Result<void>()"
            "a completed transfer lost a block")
plant_fault(dropped_deadline src/transfer/channel.cpp
            "if (expiry > now)" "if (expiry == now)"
            "would sleep past its deadline|has outlived its deadline")
plant_fault(leaked_reservation src/graphsync/outbox.cpp
            "std::back_inserter(all)" "std::back_inserter(*new std::vector<Parcel>)"
            "bytes (are )?reserved")
