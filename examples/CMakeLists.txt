add_executable(copy_example copy.cpp)
target_link_libraries(copy_example PRIVATE dagferry::dagferry)

add_executable(metered_example metered.cpp)
target_link_libraries(metered_example PRIVATE dagferry::dagferry)
