#include "node/peer_search.hpp"

#include "base/text.hpp"

namespace dagferry::detail {

Result<net::PeerId> find_peer(Core& core, std::string_view text) {
  Result<net::PeerId> whole = net::PeerId::parse(text);
  // Tables show an ID as "..tail".
  const std::string_view part = text.substr(std::min(text.find_first_not_of('.'), text.size()));
  if (whole || part.empty()) return whole;
  std::set<std::string> known = TRY(core.repo().journal().peers());
  if (const auto running = core.running_network()) {
    for (const net::PeerId& peer :
         running->call([](auto& parts, Instant) { return parts.stack.peers(true); }))
      known.insert(peer.to_string());
  }
  std::erase_if(known, [wanted = lower_case(part)](const std::string& id) {
    const std::string lower = lower_case(id);
    return !lower.starts_with(wanted) && !lower.ends_with(wanted);
  });
  if (known.size() == 1) return net::PeerId::parse(*known.begin());
  if (known.empty())
    return fail(ErrorCode::invalid_argument, "{}, nor the start or the end of a known one",
                whole.error().message);
  return fail(ErrorCode::invalid_argument,
              "{} peers have IDs that start or end with {}; give more of it", known.size(),
              quote(part));
}

}  // namespace dagferry::detail
