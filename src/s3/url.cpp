#include "s3/url.hpp"

#include "base/text.hpp"

namespace dagferry {

bool is_object_url(std::string_view text) { return text.starts_with(s3::scheme); }

Result<std::string> parse_object_url(std::string_view text) {
  return TRY(s3::Url::parse(trim(text))).to_string();
}

Result<s3::Url> s3::Url::parse(std::string_view text) {
  const std::string_view rest = is_object_url(text) ? text.substr(scheme.size()) : "";
  const std::string_view bucket = rest.substr(0, rest.find('/'));
  const auto fits = [](unsigned char c) {
    return (c < 0x80 && std::isalnum(c) != 0) || c == '-' || c == '.' || c == '_';
  };
  // The text is not repeated, since it may have keys in front of an '@'.
  if (bucket.empty() || bucket.starts_with('.') || !std::ranges::all_of(bucket, fits))
    return fail(ErrorCode::invalid_argument, "an S3 URL is written like s3://BUCKET/PREFIX");
  std::string_view key = rest.substr(std::min(bucket.size() + 1, rest.size()));
  while (key.ends_with('/')) key.remove_suffix(1);
  return Url{std::string(bucket), std::string(key)};
}

std::string s3::Url::to_string() const {
  return fmt::format("{}{}{}{}", scheme, bucket, key.empty() ? "" : "/", key);
}

}  // namespace dagferry
