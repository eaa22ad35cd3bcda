#include "node/access/access_rules.hpp"

#include <algorithm>

#include "net/peer_id.hpp"
#include "net/proof.hpp"

namespace dagferry::detail {
namespace {

void sort_and_deduplicate(std::vector<std::string>& words) {
  std::ranges::sort(words);
  words.erase(std::ranges::unique(words).begin(), words.end());
}

}  // namespace

Result<AccessRules> normalize(AccessRules rules) {
  if (rules.allow) {
    for (std::string& peer : *rules.allow) peer = TRY(net::PeerId::parse(peer)).to_string();
    sort_and_deduplicate(*rules.allow);
  }
  for (const std::string& token : rules.tokens) TRY(check_token(token));
  sort_and_deduplicate(rules.tokens);
  return rules;
}

AccessRules intersect(const AccessRules& a, const AccessRules& b) {
  if (a.is_open() || a == b) return b;
  if (b.is_open()) return a;
  AccessRules both;
  std::ranges::set_intersection(a.tokens, b.tokens, std::back_inserter(both.tokens));
  // Rules without a list and without tokens would be open.
  if ((a.allow && b.allow) || both.tokens.empty()) both.allow.emplace();
  if (a.allow && b.allow)
    std::ranges::set_intersection(*a.allow, *b.allow, std::back_inserter(*both.allow));
  return both;
}

Result<void> check_access(const AccessRules& rules, const std::string& peer,
                          const std::string& proof, const std::string& self) {
  if (rules.is_open() || (rules.allow && std::ranges::binary_search(*rules.allow, peer))) return {};
  const std::string caller = peer.empty() ? "the client" : peer;
  if (rules.tokens.empty())
    return fail(ErrorCode::rejected, "access denied: {} is not on the allow-list", caller);
  if (proof.empty())
    return fail(ErrorCode::rejected, "access denied: {} presented no token", caller);
  const auto is_proven = [&](const std::string& token) {
    return net::is_proof_of(proof, token, peer, self);
  };
  if (std::ranges::any_of(rules.tokens, is_proven)) return {};
  return fail(ErrorCode::rejected, "access denied: {} presented a wrong token", caller);
}

}  // namespace dagferry::detail
