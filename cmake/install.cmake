# `cmake --install`, and `cpack` for two Debian packages: the program, and the library.

include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/dagferry)
set(share ${CMAKE_INSTALL_DATADIR})

install(TARGETS dagferry EXPORT dagferry-targets COMPONENT library)
install(DIRECTORY include/dagferry TYPE INCLUDE COMPONENT library)
install(EXPORT dagferry-targets NAMESPACE dagferry:: DESTINATION ${package_folder} COMPONENT library)
write_basic_package_version_file(dagferry-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES packaging/dagferry-config.cmake ${PROJECT_BINARY_DIR}/dagferry-config-version.cmake
        DESTINATION ${package_folder} COMPONENT library)

# Relative, because the prefix can still change when it is installed.
file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
if(IPSEC_MB_LIBRARY)
  set(pc_optional_libraries " -lIPSec_MB")
endif()
configure_file(packaging/dagferry.pc.in dagferry.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/dagferry.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
        COMPONENT library)
install(FILES LICENSE-APACHE LICENSE-MIT DESTINATION ${share}/doc/libdagferry-dev COMPONENT library)

if(NOT DAGFERRY_PROGRAM)
  return()
endif()

install(TARGETS dagferry_program COMPONENT program)
install(FILES ${references}/dagferry.1.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 COMPONENT program)
install(FILES ${references}/dagferry DESTINATION ${share}/bash-completion/completions COMPONENT program)
install(FILES ${references}/_dagferry DESTINATION ${share}/zsh/vendor-completions COMPONENT program)
install(FILES ${references}/dagferry.fish DESTINATION ${share}/fish/vendor_completions.d COMPONENT program)
install(FILES README.md CHANGELOG.md LICENSE-APACHE LICENSE-MIT TYPE DOC COMPONENT program)
install(FILES packaging/config.toml DESTINATION ${share}/dagferry COMPONENT program)
install(DIRECTORY docs TYPE DOC COMPONENT program)
install(FILES packaging/dagferry.service DESTINATION lib/systemd/system COMPONENT program)
install(FILES packaging/sysusers.conf DESTINATION lib/sysusers.d RENAME dagferry.conf COMPONENT program)

if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The dagferry project")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PROGRAM_PACKAGE_NAME dagferry)
set(CPACK_DEBIAN_PROGRAM_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PROGRAM_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PROGRAM_DESCRIPTION "The program, with a systemd unit that is not enabled.")
file(GLOB CPACK_DEBIAN_PROGRAM_PACKAGE_CONTROL_EXTRA ${PROJECT_SOURCE_DIR}/packaging/debian/*)
set(CPACK_DEBIAN_LIBRARY_PACKAGE_NAME libdagferry-dev)
set(CPACK_DEBIAN_LIBRARY_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_LIBRARY_PACKAGE_DEPENDS
    "libboost-url1.81-dev, libcurl4-openssl-dev, libfmt-dev, libmurmurhash-dev, libsodium-dev, libsqlite3-dev, libssl-dev")
if(IPSEC_MB_LIBRARY)
  string(APPEND CPACK_DEBIAN_LIBRARY_PACKAGE_DEPENDS ", libipsec-mb-dev")
endif()
set(CPACK_DEBIAN_LIBRARY_DESCRIPTION "The C++ library, with its headers and its CMake and pkg-config files.")
include(CPack)
