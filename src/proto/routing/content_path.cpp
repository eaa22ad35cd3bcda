#include "proto/routing/content_path.hpp"

#include "base/text.hpp"
#include "ipld/multibase.hpp"
#include "proto/routing/system.hpp"

namespace dagferry::routing {
namespace {

constexpr std::size_t domain_bytes_max = 253;
constexpr std::size_t label_bytes_max = 63;

bool is_domain(std::string_view text) {
  const auto is_label = [](std::string_view label) {
    return label.size() <= label_bytes_max &&
           label.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_") ==
               std::string_view::npos;
  };
  const std::vector<std::string_view> labels = split(text, ".");
  return labels.size() > 1 && std::ranges::all_of(labels, is_label) &&
         std::ranges::count(text, '.') + 1 == std::ssize(labels);
}

}  // namespace

Result<std::string> parse_name(std::string_view text) {
  text = trim(text);
  if (text.ends_with('.')) text.remove_suffix(1);
  if (text.size() <= domain_bytes_max) {
    if (const Result<net::PeerId> key = net::PeerId::parse(text))
      return multibase::encode(multibase::base36, Question::about({}, *key).cid.bytes());
    if (std::string domain = lower_case(text); is_domain(domain)) return domain;
  }
  return fail(ErrorCode::invalid_argument, "{} is neither an IPNS key, like k51..., nor a domain",
              quote(text.substr(0, domain_bytes_max)));
}

Result<Target> parse_content_path(std::string_view text) {
  const std::vector<std::string_view> segments = split(text, "/");
  if (!text.starts_with('/') || segments.size() < 2 ||
      (segments[0] != "ipfs" && segments[0] != "ipns")) {
    return fail(ErrorCode::invalid_argument, "{} is not a path like /ipfs/CID",
                quote(text.substr(0, domain_bytes_max)));
  }
  Target target{.path = {segments.begin() + 2, segments.end()}};
  if (segments[0] == "ipfs") {
    target.root = TRY(Cid::parse(trim(segments[1])));
  } else {
    target.name = TRY(parse_name(segments[1]));
  }
  return target;
}

Result<Target> parse_dnslink(std::vector<std::string> records) {
  constexpr std::string_view prefix = "dnslink=";
  std::ranges::sort(records);
  Result<Target> target = fail(ErrorCode::not_found, "it has no TXT record 'dnslink=/ipfs/...'");
  for (const std::string_view record : records) {
    if (!target && record.starts_with(prefix))
      target = parse_content_path(trim(record.substr(prefix.size())));
  }
  return target;
}

}  // namespace dagferry::routing
