// Ownership and errors for OpenSSL's C interface.
#pragma once

#include <openssl/err.h>
#include <openssl/evp.h>

#include <memory>
#include <new>
#include <string>
#include <vector>

#include "base/result.hpp"

namespace dagferry::net::openssl {

template <auto Free>
struct Deleter {
  template <typename T>
  void operator()(T* object) const {
    Free(object);
  }
};

template <typename T, auto Free>
using Owned = std::unique_ptr<T, Deleter<Free>>;

using Key = Owned<EVP_PKEY, EVP_PKEY_free>;
using KeyContext = Owned<EVP_PKEY_CTX, EVP_PKEY_CTX_free>;

// Empties this thread's error queue, which would otherwise be blamed on a later call.
inline std::string take_error() {
  const char* reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  return reason != nullptr ? reason : "no reason given";
}

// For calls that fail only when memory runs out.
inline void require(bool succeeded) {
  if (!succeeded) throw std::bad_alloc();
}

// Calls an i2d function twice: for the size, then for the bytes.
template <typename T>
std::vector<std::uint8_t> to_der(int (*encode)(const T*, unsigned char**), const T* object) {
  const int size = encode(object, nullptr);
  require(size > 0);
  std::vector<std::uint8_t> der(static_cast<std::size_t>(size));
  unsigned char* out = der.data();
  encode(object, &out);
  return der;
}

}  // namespace dagferry::net::openssl
