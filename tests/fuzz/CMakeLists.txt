add_executable(fuzzer main.cpp data_targets.cpp quic_targets.cpp routing_targets.cpp wire_targets.cpp)
target_include_directories(fuzzer PRIVATE ..)
target_link_libraries(fuzzer PRIVATE dagferry dagferry_internals)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
