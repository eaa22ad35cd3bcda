// Target::parse(), which reads CIDs and names with paths, and links.

#include <curl/curl.h>

#include "base/result.hpp"
#include "base/text.hpp"
#include "dagferry/name_version.hpp"
#include "dagferry/ticket.hpp"
#include "node/addresses.hpp"
#include "proto/routing/content_path.hpp"
#include "transfer/addresses.hpp"

namespace dagferry {
namespace {

// Reads "CID/a/b", or "NAME/a/b" for the namespace "ipns".
Result<Target> parse_in(std::string_view space, std::string_view text, bool is_percent_encoded) {
  const std::string_view first = text.substr(0, text.find('/'));
  Target target;
  if (space == "ipns") {
    target.name = TRY(routing::parse_name(first));
  } else {
    target.root = TRY(Cid::parse(trim(first)));
  }
  for (const std::string_view segment : split(text.substr(first.size()), "/"))
    target.path.push_back(is_percent_encoded ? percent_decode(segment) : std::string(segment));
  return target;
}

// To fit a domain into one label, a gateway doubles its dashes and turns its dots into dashes.
std::string name_in_label(const std::string& label) {
  if (label.contains('.')) return label;
  std::string name;
  for (std::size_t at = 0; at < label.size(); ++at) {
    const bool is_doubled = label.compare(at, 2, "--") == 0;
    name += label[at] == '-' && !is_doubled ? '.' : label[at];
    if (is_doubled) ++at;
  }
  return name;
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
  const std::string lower_host = lower_case(host);
  constexpr std::size_t marker_size = std::string_view("/ipfs/").size();
  const bool has_cid_label = lower_host.find(".ipfs.") == lower_host.find('.');
  const std::size_t subdomain_at = has_cid_label ? lower_host.find('.') : lower_host.find(".ipns.");
  const std::size_t path_at = std::min(path.find("/ipfs/"), path.find("/ipns/"));
  const std::string label = lower_host.substr(0, subdomain_at);
  Target target;
  std::string path_prefix;
  // A host such as gateway.ipfs.io only looks like the subdomain form.
  if (subdomain_at != std::string::npos &&
      (path_at == std::string::npos || Cid::parse(label) ||
       (!has_cid_label && routing::parse_name(name_in_label(label))))) {
    target = TRY(has_cid_label ? parse_in("ipfs", label + path, true)
                               : parse_in("ipns", name_in_label(label) + path, true));
    host.erase(0, subdomain_at + marker_size);
  } else if (path_at != std::string::npos) {
    target = TRY(parse_in(path.substr(path_at + 1, 4), path.substr(path_at + marker_size), true));
    path_prefix = path.substr(0, path_at);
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
  // The errors below would repeat its secret.
  if (Ticket::resembles(text))
    return fail(ErrorCode::invalid_argument, "this takes a CID, and not a ticket");
  if (trim(text).starts_with('@')) {
    const std::string_view first = text.substr(0, text.find('/'));
    const std::vector<std::string_view> path = split(text.substr(first.size()), "/");
    return Target{.path = {path.begin(), path.end()}, .name = "@" + TRY(parse_peer_name(first))};
  }
  if (transfer::is_gateway_url(trim(text))) return parse_gateway_link(std::string(trim(text)));
  for (const std::string space : {"ipfs", "ipns"}) {
    if (const std::string scheme = space + "://"; text.starts_with(scheme))
      return parse_in(space, text.substr(0, text.find_first_of("?#")).substr(scheme.size()), true);
    if (const std::string prefix = fmt::format("/{}/", space); text.starts_with(prefix))
      return parse_in(space, text.substr(prefix.size()), false);
  }
  if (!text.starts_with('/') && !text.contains("://")) return parse_in("ipfs", text, false);
  return fail(ErrorCode::invalid_argument,
              "{} is not a CID; write CID/PATH, /ipfs/CID/PATH, ipfs://CID/PATH, ipns://NAME/PATH "
              "or a gateway's link",
              quote(text));
}

}  // namespace dagferry
