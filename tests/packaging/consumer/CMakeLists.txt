# A project of someone else's, which builds one of our examples. With DAGFERRY_URL it fetches
# dagferry, and otherwise it finds one that is installed.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

if(DAGFERRY_URL)
  include(FetchContent)
  FetchContent_Declare(dagferry GIT_REPOSITORY ${DAGFERRY_URL} GIT_TAG main)
  FetchContent_MakeAvailable(dagferry)
else()
  find_package(dagferry 0.1 REQUIRED)
endif()

add_executable(copy copy.cpp)
target_link_libraries(copy PRIVATE dagferry::dagferry)
