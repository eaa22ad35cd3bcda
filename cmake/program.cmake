# The program, and the manual page and completions that it prints.

find_package(CLI11 REQUIRED)
# Only its headers, so that there is one library less to load.
find_path(TOML_INCLUDE_DIR toml++/toml.h REQUIRED)
add_library(dagferry_toml INTERFACE)
target_include_directories(dagferry_toml SYSTEM INTERFACE ${TOML_INCLUDE_DIR})

add_executable(dagferry_program)
set(dagferry_program_libraries CLI11::CLI11 dagferry_toml)
dagferry_add_to_unit(dagferry_program app app)
target_include_directories(dagferry_program PRIVATE app)
dagferry_set_cold_flags(dagferry_program ${DAGFERRY_COLD_FLAGS})
set_target_properties(dagferry_program PROPERTIES OUTPUT_NAME dagferry)
target_link_libraries(dagferry_program PRIVATE dagferry dagferry_internals ${dagferry_program_libraries})

# Loading shared libraries would be a third of a small transfer. OpenSSL and libsodium stay shared,
# so that they get the system's security updates.
if(DAGFERRY_QUICK_START)
  target_sources(dagferry_program PRIVATE cmake/fmt_inside.cpp)
  foreach(name murmurhash sqlite3)
    find_library(${name}_ARCHIVE lib${name}.a)
    if(${name}_ARCHIVE)
      target_link_libraries(dagferry_program PRIVATE ${${name}_ARCHIVE})
    endif()
  endforeach()
  target_link_options(dagferry_program PRIVATE -static-libstdc++ -static-libgcc
                      LINKER:--as-needed,--exclude-libs,ALL)
endif()

set(references ${PROJECT_BINARY_DIR}/references)
file(MAKE_DIRECTORY ${references})
add_custom_command(TARGET dagferry_program POST_BUILD WORKING_DIRECTORY ${references}
  COMMAND dagferry_program manual | gzip -9n > dagferry.1.gz
  COMMAND dagferry_program completions bash > dagferry
  COMMAND dagferry_program completions zsh > _dagferry
  COMMAND dagferry_program completions fish > dagferry.fish)
