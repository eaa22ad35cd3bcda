# Names all the Debian packages that the build lacks at once, with the command that installs them.
# Elsewhere, CMake names the first library that it misses.

set(needed g++ pkgconf libboost1.81-dev libboost-url1.81-dev libcli11-dev libcurl4-openssl-dev
    libexpat1-dev libfmt-dev libmurmurhash-dev libpq-dev libprotozero-dev libsodium-dev
    libsqlite3-dev libssl-dev libtomlplusplus-dev libzstd-dev nlohmann-json3-dev)
# Without these, the build would lack QUIC or be slower.
set(wanted libgnutls28-dev libngtcp2-dev libngtcp2-crypto-gnutls-dev)
cmake_host_system_information(RESULT processor QUERY OS_PLATFORM)
if(processor STREQUAL x86_64)
  list(APPEND wanted libipsec-mb-dev)
endif()
# Pythons that are not Debian's bring their own headers.
if(Python_INCLUDE_DIR MATCHES "^/usr/include/" OR NOT Python_INCLUDE_DIR)
  list(APPEND needed python3-dev)
endif()

function(dagferry_find_missing variable)
  set(missing "")
  foreach(package IN LISTS ARGN)
    execute_process(COMMAND dpkg-query -W -f "\${db:Status-Status}" ${package}
                    OUTPUT_VARIABLE status ERROR_QUIET)
    if(NOT status MATCHES "^(installed)+$")
      string(APPEND missing " ${package}")
    endif()
  endforeach()
  set(${variable} "${missing}" PARENT_SCOPE)
endfunction()

cmake_host_system_information(RESULT system QUERY DISTRIB_ID DISTRIB_VERSION_ID)
if(system STREQUAL "debian;12")
  dagferry_find_missing(missing ${needed})
  dagferry_find_missing(optional ${wanted})
  if(missing)
    message(FATAL_ERROR "dagferry needs system packages that are missing. Install them with:\n"
                        "  sudo apt-get install${missing}${optional}")
  elseif(optional)
    message(WARNING "For QUIC and full speed, install these first:\n"
                    "  sudo apt-get install${optional}")
  endif()
endif()
