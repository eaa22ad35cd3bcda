#pragma once

#include <string>

#include "base/result.hpp"

namespace dagferry::net {

// An HTTP or HTTPS URL, as the HTTP client understands it.
struct Url {
  // Fails with `invalid_argument`. The message leaves out the URL, which may hold a password.
  static Result<Url> parse(const std::string& text);

  bool is_https = false;
  // Without the user, the password and a closing slash.
  std::string printable;
  // As net::may_be_public() judges its host.
  bool may_be_public = false;
  // In lower case. An IPv6 address has its brackets.
  std::string host;
};

}  // namespace dagferry::net
