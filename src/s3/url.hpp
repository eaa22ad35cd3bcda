#pragma once

#include "base/result.hpp"
#include "dagferry/address.hpp"

namespace dagferry::s3 {

inline constexpr std::string_view scheme = "s3://";

// s3://BUCKET/KEY. As in the AWS command line, the key is not percent-encoded.
struct Url {
  std::string bucket;
  std::string key;

  // It drops the slashes at the end.
  static Result<Url> parse(std::string_view text);
  [[nodiscard]] std::string to_string() const;
  // What the keys under this one begin with.
  [[nodiscard]] std::string prefix() const { return key.empty() ? "" : key + "/"; }
};

}  // namespace dagferry::s3
