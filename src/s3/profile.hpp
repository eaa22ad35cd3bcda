// The endpoint, the region and the credentials, from where AWS's own tools take them.
#pragma once

#include <optional>

#include "base/result.hpp"
#include "dagferry/channel.hpp"

namespace dagferry::s3 {

struct Profile {
  // Empty for AWS.
  std::string endpoint;
  std::string region;
  std::string ca_file;
  // Without a key, requests are not signed.
  std::string key_id;
  std::string secret_key;
  std::string session_token;
  std::optional<Time> expires;

  // It reads the variables and the profile files, and runs a credential_process. It asks no
  // metadata address.
  static Result<Profile> load();
};

// Reads "2026-01-31T12:00:00Z", also with a fraction or an offset.
std::optional<Time> parse_timestamp(const std::string& text);

}  // namespace dagferry::s3
