// The XML of S3's answers.
#pragma once

#include <vector>

#include "base/result.hpp"
#include "dagferry/channel.hpp"

namespace dagferry::s3 {

// One version of an object.
struct ObjectStatus {
  // Without its quotes.
  std::string etag;
  std::uint64_t size = 0;
  Time modified;
};

struct ListingPage {
  // By their whole keys.
  std::vector<std::pair<std::string, ObjectStatus>> objects;
  // Each with its closing slash.
  std::vector<std::string> prefixes;
  // Empty on the last page.
  std::string continuation;
};

Result<ListingPage> parse_listing(const std::string& body);
// Like "NoSuchBucket", or empty.
std::string error_code_in(const std::string& body);
std::string without_quotes(std::string_view etag);

}  // namespace dagferry::s3
