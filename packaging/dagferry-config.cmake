include(CMakeFindDependencyMacro)
find_dependency(Boost 1.81 CONFIG COMPONENTS url)
find_dependency(CURL 7.87)
find_dependency(fmt)
find_dependency(OpenSSL 3.0)
find_dependency(SQLite3)
find_dependency(Threads)

include(${CMAKE_CURRENT_LIST_DIR}/dagferry-targets.cmake)
