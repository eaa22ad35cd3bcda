find_package(GTest REQUIRED)

# Tests take longer to optimise than they would save.
add_compile_options(-O0 -Wno-conversion -Wno-sign-conversion)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC .)
target_compile_definitions(test_support PRIVATE DAGFERRY_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(test_support PUBLIC dagferry dagferry_internals GTest::gmock GTest::gtest)

# The linker keeps the first copy of a template, and that should be the library's optimised one.
function(dagferry_prefer_optimised_templates target)
  target_link_options(${target} PRIVATE
                      "LINKER:--whole-archive,$<TARGET_FILE:dagferry>,--no-whole-archive")
endfunction()

foreach(suite unit simulation library interop)
  file(GLOB sources CONFIGURE_DEPENDS ${suite}/*.cpp)
  add_executable(${suite}_tests ${sources})
  target_link_libraries(${suite}_tests PRIVATE test_support)
  dagferry_prefer_optimised_templates(${suite}_tests)
  add_test(NAME ${suite} COMMAND ${suite}_tests)
endforeach()
add_subdirectory(chaos)
