# These only show that something holds at a great size, which takes minutes with sanitizers.
set(about_size *12500Channels*:*AtNinetyPercent*:*FourGibibytes*:*TenThousandTiny*)

# Copies of the library and the program with sanitizers, in sanitized/NAME/bin. The tests' own
# objects are linked as they are, because they take the longest to compile. The target `sanitized`
# builds them, and `ctest --build-config sanitized` runs their tests too.
add_custom_target(sanitized)
function(dagferry_add_sanitized name sanitizers)
  set(folder ${PROJECT_BINARY_DIR}/sanitized/${name}/bin)
  add_library(${name}_library STATIC EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/assets.cpp)
  dagferry_add_folders(${name}_library ${dagferry_library_folders})
  target_include_directories(${name}_library PUBLIC ${PROJECT_SOURCE_DIR}/include)
  target_compile_options(${name}_library PUBLIC -Og -g1 -w -D_GLIBCXX_ASSERTIONS
                         -fsanitize=${sanitizers} -fno-sanitize-recover=all)
  target_link_options(${name}_library PUBLIC -fsanitize=${sanitizers})
  get_target_property(libraries dagferry LINK_LIBRARIES)
  target_link_libraries(${name}_library PUBLIC ${libraries})

  add_executable(${name}_program EXCLUDE_FROM_ALL)
  dagferry_add_to_unit(${name}_program app app)
  target_include_directories(${name}_program PRIVATE ${PROJECT_SOURCE_DIR}/app)
  target_link_libraries(${name}_program PRIVATE ${name}_library ${dagferry_program_libraries})
  set_target_properties(${name}_program PROPERTIES OUTPUT_NAME dagferry RUNTIME_OUTPUT_DIRECTORY ${folder})
  set_target_properties(${name}_library ${name}_program PROPERTIES UNITY_BUILD ON EXPORT_COMPILE_COMMANDS OFF)
  add_dependencies(sanitized ${name}_program)
  # ASan's checks are quicker to compile as calls, and quicker to run inline.
  foreach(part library program)
    dagferry_set_cold_flags(${name}_${part} --param=asan-instrumentation-with-call-threshold=0)
  endforeach()

  foreach(suite IN LISTS ARGN)
    dagferry_link_suite(${name}_${suite} ${suite} ${name}_library)
    set_target_properties(${name}_${suite}_tests PROPERTIES EXCLUDE_FROM_ALL ON
                          RUNTIME_OUTPUT_DIRECTORY ${folder})
    add_dependencies(sanitized ${name}_${suite}_tests)
    dagferry_test_suite(${name}_${suite} ${suite} CONFIGURATIONS sanitized ENVIRONMENT
                        DAGFERRY_FEWER_ROUNDS=1 DAGFERRY_SEEDS=20 GTEST_FILTER=-${about_size})
  endforeach()
endfunction()

dagferry_add_sanitized(address address,undefined ${suites})
dagferry_add_sanitized(thread thread library)
