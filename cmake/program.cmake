# The program, with its dashboard inside it, and the manual page and completions that it prints.

find_package(CLI11 REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(tomlplusplus REQUIRED)
# Its CMake package would also want the parts for pulling and pushing, which we do not use.
pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-core)

function(dagferry_read_assets variable)
  set(all "")
  foreach(name IN LISTS ARGN)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${name})
    file(READ ${PROJECT_SOURCE_DIR}/${name} content)
    string(APPEND all "${content}")
  endforeach()
  set(${variable} "${all}" PARENT_SCOPE)
endfunction()

dagferry_read_assets(page web/index.html)
dagferry_read_assets(styles web/style.css)
dagferry_read_assets(scripts web/dom.js web/format.js web/api.js web/chart.js web/transfers.js
                     web/overview.js web/peers.js web/roots.js web/main.js)
dagferry_read_assets(openapi docs/openapi.yaml)
configure_file(cmake/assets.cpp.in assets.cpp @ONLY)

add_executable(dagferry_program ${PROJECT_BINARY_DIR}/assets.cpp)
set(dagferry_program_folders http cli)
set(dagferry_program_libraries CLI11::CLI11 PkgConfig::prometheus tomlplusplus::tomlplusplus)
dagferry_add_folders(dagferry_program ${dagferry_program_folders})
set_target_properties(dagferry_program PROPERTIES OUTPUT_NAME dagferry)
target_link_libraries(dagferry_program PRIVATE dagferry dagferry_internals ${dagferry_program_libraries})

set(references ${PROJECT_BINARY_DIR}/references)
file(MAKE_DIRECTORY ${references})
add_custom_command(TARGET dagferry_program POST_BUILD WORKING_DIRECTORY ${references}
  COMMAND dagferry_program manual | gzip -9n > dagferry.1.gz
  COMMAND dagferry_program completions bash > dagferry
  COMMAND dagferry_program completions zsh > _dagferry
  COMMAND dagferry_program completions fish > dagferry.fish)
