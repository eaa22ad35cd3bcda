#include "node/hosting.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "node/openings.hpp"
#include "transfer/vouchers.hpp"

namespace dagferry::detail {
namespace {

constexpr std::size_t token_bytes_max = 1024;

std::string hash_of_token(std::string_view token) { return to_hex(ipld::sha256(as_bytes(token))); }

Result<std::string> resolve_inbox(const std::filesystem::path& given) {
  if (given.empty()) return "";
  std::error_code error;
  std::string inbox =
      std::filesystem::weakly_canonical(std::filesystem::absolute(given, error), error);
  if (error) return fail_system("cannot use the inbox " + quote(given.native()), error.value());
  if (inbox.size() > 1 && inbox.ends_with('/')) inbox.pop_back();
  return inbox;
}

}  // namespace

Result<void> check_token(std::string_view token) {
  const auto is_visible = [](char c) { return c > ' ' && c < 0x7F; };
  if (!token.empty() && token.size() <= token_bytes_max && std::ranges::all_of(token, is_visible))
    return {};
  return fail(ErrorCode::invalid_argument,
              "a token must have 1 to {} ASCII characters, and no spaces", token_bytes_max);
}

Limits with_bounded_times(Limits limits) {
  for (auto* time : {&limits.pause_timeout, &limits.send_timeout, &limits.journal_age})
    *time = bounded(*time);
  return limits;
}

Result<Hosting> Hosting::of(const ServeOptions& options) {
  Hosting hosting{.push_quota = options.push_quota};
  hosting.inbox = TRY(resolve_inbox(options.inbox));
  hosting.monitor = TRY(checked(options.monitor));
  if (options.limits) hosting.limits = with_bounded_times(*options.limits);
  for (const std::string& pusher : options.accept_push) {
    if (pusher == "any") {
      hosting.anyone_may_push = true;
    } else {
      hosting.pushers.insert(TRY(p2p::PeerId::parse(pusher)).to_string());
    }
  }
  if (options.allow) {
    hosting.allowed.emplace();
    for (const std::string& peer : *options.allow)
      hosting.allowed->insert(TRY(p2p::PeerId::parse(peer)).to_string());
  }
  for (const std::string& token : options.tokens) {
    TRY(check_token(token));
    hosting.token_hashes.insert(hash_of_token(token));
  }
  return hosting;
}

Result<void> Hosting::check_request(const std::string& peer, const std::string& token) const {
  if (allowed ? allowed->contains(peer) : token_hashes.empty()) return {};
  if (token_hashes.empty())
    return fail(ErrorCode::rejected, "access denied: {} is not on the allow-list", peer);
  if (token_hashes.contains(hash_of_token(token))) return {};
  return fail(ErrorCode::rejected, "access denied: {} presented {} token", peer,
              token.empty() ? "no" : "a wrong");
}

Result<void> Hosting::check_client(const std::string& token) const {
  return check_request("the client", token);
}

Result<void> Hosting::check_channel(const TransferInfo& transfer) const {
  if (!transfer.is_pull && pushers.contains(transfer.peer)) return {};
  return check_request(transfer.peer, transfer::token_in(transfer.vouchers.front()));
}

Result<void> Hosting::check_pusher(const std::string& peer) const {
  if (anyone_may_push || pushers.contains(peer)) return {};
  return fail(ErrorCode::rejected,
              "it accepts no push from us; it would with 'serve --accept-push {}'", peer);
}

}  // namespace dagferry::detail
