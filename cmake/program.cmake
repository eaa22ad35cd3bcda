# The program, and the manual page and completions that it prints.

find_package(CLI11 REQUIRED)
find_package(tomlplusplus REQUIRED)

add_executable(dagferry_program)
set(dagferry_program_libraries CLI11::CLI11 tomlplusplus::tomlplusplus)
dagferry_add_to_unit(dagferry_program app app)
target_include_directories(dagferry_program PRIVATE app)
dagferry_set_cold_flags(dagferry_program ${DAGFERRY_COLD_FLAGS})
set_target_properties(dagferry_program PROPERTIES OUTPUT_NAME dagferry)
target_link_libraries(dagferry_program PRIVATE dagferry dagferry_internals ${dagferry_program_libraries})

set(references ${PROJECT_BINARY_DIR}/references)
file(MAKE_DIRECTORY ${references})
add_custom_command(TARGET dagferry_program POST_BUILD WORKING_DIRECTORY ${references}
  COMMAND dagferry_program manual | gzip -9n > dagferry.1.gz
  COMMAND dagferry_program completions bash > dagferry
  COMMAND dagferry_program completions zsh > _dagferry
  COMMAND dagferry_program completions fish > dagferry.fish)
