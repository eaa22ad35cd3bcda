add_executable(copy_example copy.cpp)
target_link_libraries(copy_example PRIVATE dagferry::dagferry)
