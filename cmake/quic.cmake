# Sets dagferry_quic_libraries, if the system has the ngtcp2 whose API src/net/quic/ngtcp2.cpp uses.

find_package(PkgConfig)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(NGTCP2 QUIET libngtcp2>=0.12 libngtcp2<0.13 libngtcp2_crypto_gnutls gnutls)
endif()
if(NGTCP2_FOUND)
  set(dagferry_quic_libraries ${NGTCP2_LINK_LIBRARIES})
  list(REMOVE_DUPLICATES dagferry_quic_libraries)
else()
  message(STATUS "Building without QUIC, because ngtcp2 0.12 with GnuTLS was not found")
endif()
