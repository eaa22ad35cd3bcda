// Target::parse(), which reads CIDs with paths, and links.

#include <curl/curl.h>

#include "base/result.hpp"
#include "base/text.hpp"
#include "node/addresses.hpp"
#include "transfer/addresses.hpp"

namespace dagferry {
namespace {

constexpr std::string_view ipfs_path = "/ipfs/";
constexpr std::string_view ipfs_scheme = "ipfs://";
constexpr std::string_view ipfs_subdomain = ".ipfs.";

// Reads "CID/a/b".
Result<Target> parse_cid_and_path(std::string_view text, bool is_percent_encoded) {
  const std::string_view cid = text.substr(0, text.find('/'));
  Target target{TRY(Cid::parse(trim(cid)))};
  for (const std::string_view segment : split(text.substr(cid.size()), "/"))
    target.path.push_back(is_percent_encoded ? percent_decode(segment) : std::string(segment));
  return target;
}

// Empty if the URL lacks that part.
std::string url_part(CURLU* url, CURLUPart part) {
  char* text = nullptr;
  if (curl_url_get(url, part, &text, 0) != CURLUE_OK) return "";
  return std::unique_ptr<char, decltype(&curl_free)>(text, curl_free).get();
}

// The errors do not repeat the link, which may hold a password.
Result<Target> parse_gateway_link(const std::string& link) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> owned(curl_url(), curl_url_cleanup);
  CURLU* url = owned.get();
  const CURLUcode parsed = link.contains('\0')
                               ? CURLUE_MALFORMED_INPUT
                               : curl_url_set(url, CURLUPART_URL, link.c_str(), CURLU_ALLOW_SPACE);
  if (parsed != CURLUE_OK)
    return fail(ErrorCode::invalid_argument, "the link is not a URL: {}",
                curl_url_strerror(parsed));

  std::string host = url_part(url, CURLUPART_HOST);
  const std::string path = url_part(url, CURLUPART_PATH);
  // The case of a host's name means nothing.
  const std::string label = lower_case(host.substr(0, host.find('.')));
  const bool has_subdomain = lower_case(host.substr(label.size())).starts_with(ipfs_subdomain);
  const std::size_t ipfs_at = path.find(ipfs_path);
  Target target;
  std::string path_prefix;
  // A host such as gateway.ipfs.io only looks like the subdomain form.
  if (has_subdomain && (ipfs_at == std::string::npos || Cid::parse(label))) {
    target = TRY(parse_cid_and_path(label + path, true));
    host.erase(0, label.size() + ipfs_subdomain.size());
  } else if (ipfs_at != std::string::npos) {
    target = TRY(parse_cid_and_path(path.substr(ipfs_at + ipfs_path.size()), true));
    path_prefix = path.substr(0, ipfs_at);
  } else {
    return fail(ErrorCode::invalid_argument,
                "the link has no CID; it should look like https://HOST/ipfs/CID/PATH or "
                "https://CID.ipfs.HOST/PATH");
  }

  if (host.empty() || curl_url_set(url, CURLUPART_HOST, host.c_str(), 0) != CURLUE_OK)
    return fail(ErrorCode::invalid_argument, "the link names no gateway");
  for (const CURLUPart part : {CURLUPART_PATH, CURLUPART_QUERY, CURLUPART_FRAGMENT})
    curl_url_set(url, part, nullptr, 0);
  target.gateway = url_part(url, CURLUPART_URL);
  if (target.gateway.ends_with('/')) target.gateway.pop_back();
  target.gateway += path_prefix;
  return target;
}

}  // namespace

Result<Target> Target::parse(std::string_view text) {
  if (transfer::is_gateway_url(trim(text))) return parse_gateway_link(std::string(trim(text)));
  if (text.starts_with(ipfs_scheme))
    return parse_cid_and_path(text.substr(0, text.find_first_of("?#")).substr(ipfs_scheme.size()),
                              true);
  if (text.starts_with(ipfs_path)) return parse_cid_and_path(text.substr(ipfs_path.size()), false);
  if (!text.starts_with('/') && !text.contains("://")) return parse_cid_and_path(text, false);
  return fail(
      ErrorCode::invalid_argument,
      "{} is not a CID; write CID/PATH, /ipfs/CID/PATH, ipfs://CID/PATH or a gateway's link",
      quote(text));
}

}  // namespace dagferry
