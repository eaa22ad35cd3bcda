add_executable(limit_probe limit_probe.cpp)
target_link_libraries(limit_probe PRIVATE dagferry dagferry_internals)
if(IPSEC_MB_LIBRARY)
  target_compile_definitions(limit_probe PRIVATE DAGFERRY_HAS_IPSEC_MB)
endif()

add_executable(stopwatch stopwatch.cpp)

add_executable(library_bench library_bench.cpp ../tests/support/dag.cpp)
# As one unit, it draws a false warning from GCC 12.
set_target_properties(library_bench PROPERTIES UNITY_BUILD OFF)
target_include_directories(library_bench PRIVATE ../tests)
target_link_libraries(library_bench PRIVATE dagferry dagferry_internals)
