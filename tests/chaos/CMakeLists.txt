# The same test, linked with a copy of the library's code that can make mistakes. DAGFERRY_FAULT
# chooses one of them.
add_executable(faulty_tests)
target_link_libraries(faulty_tests PRIVATE chaos_suite)
target_compile_options(faulty_tests PRIVATE -w "SHELL:-include cstdlib" "SHELL:-include string_view")
set_target_properties(faulty_tests PROPERTIES UNITY_BUILD ON EXPORT_COMPILE_COMMANDS OFF)

# Puts the expression `wrong` in place of `right`, and expects the test to make this complaint. A
# source file can take one fault.
function(plant_fault name source right wrong complaint)
  set(original ${PROJECT_SOURCE_DIR}/${source})
  set(copy ${CMAKE_CURRENT_BINARY_DIR}/${source})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${original})
  file(READ ${original} sound)
  set(is_chosen "std::getenv(\"DAGFERRY_FAULT\") == std::string_view(\"${name}\")")
  string(REPLACE "${right}" "(${is_chosen} ? ${wrong} : ${right})" faulty "${sound}")
  if(faulty STREQUAL sound)
    message(FATAL_ERROR "Cannot plant ${name}: ${source} no longer has '${right}'")
  endif()
  file(CONFIGURE OUTPUT ${copy} CONTENT "@faulty@" @ONLY)

  # The library has a whole unit in one object file, so all of that is compiled again.
  string(REGEX REPLACE "^src/([^/]+)/.*" "\\1" folder ${source})
  dagferry_find_unit(unit ${folder})
  string(REPLACE _ ";" folders ${unit})
  dagferry_add_folders(faulty_tests ${folders})
  target_sources(faulty_tests PRIVATE ${copy})
  set_source_files_properties(${original} PROPERTIES HEADER_FILE_ONLY ON)
  set_source_files_properties(${copy} PROPERTIES UNITY_GROUP ${unit})

  add_test(NAME ${name} COMMAND faulty_tests)
  set_tests_properties(${name} PROPERTIES PASS_REGULAR_EXPRESSION "${complaint}"
                       ENVIRONMENT "DAGFERRY_FAULT=${name};DAGFERRY_NETWORK=none")
endfunction()

plant_fault(skipped_sync src/fetch/local_walk.cpp
            "destination_->close(checkpoint_, finished_)" "Result<void>()"
            "a completed transfer lost (a block|its output)")
plant_fault(dropped_deadline src/transfer/transfer.cpp
            "expiry > now" "expiry == now"
            "would sleep past its deadline|has outlived its deadline")
plant_fault(leaked_reservation src/proto/graphsync/outbox.cpp
            "std::back_inserter(all)" "std::back_inserter(*new std::vector<OutgoingMessage>)"
            "bytes (are )?reserved")
