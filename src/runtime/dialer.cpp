#include "runtime/dialer.hpp"

#include <thread>

#include "base/text.hpp"
#include "runtime/resolver.hpp"

namespace dagferry::runtime {
namespace {

constexpr std::size_t errors_shown_max = 4;

std::string without_peer(net::Multiaddr address) {
  address.peer.reset();
  return address.to_string();
}

}  // namespace

Dialer::Dialer(Loop& loop, net::Host& host) : loop_(&loop), host_(&host) { mailbox_->loop = &loop; }

Dialer::~Dialer() {
  const std::scoped_lock lock(mailbox_->mutex);
  mailbox_->loop = nullptr;
}

void Dialer::dial(const std::vector<net::Multiaddr>& addresses, Callback callback) {
  std::string key;
  for (const net::Multiaddr& address : addresses) key += address.to_string() + " ";
  const auto [found, is_new] = dials_.try_emplace(key, std::make_shared<Dial>(key));
  const DialPtr dial = found->second;
  dial->callbacks.push_back(std::move(callback));
  if (!is_new) return;

  loop_->post([this, dial, addresses](Instant now) {
    for (const net::Multiaddr& address : addresses) {
      const auto open = address.peer ? host_->find_connection(*address.peer) : std::nullopt;
      if (open) return finish(dial, *open, now);
    }
    for (const net::Multiaddr& address : addresses) {
      if (address.is_ip()) {
        dial->untried.push_back(address);
      } else {
        resolve_in_background(dial, address);
      }
    }
    loop_->after(timeout, [this, dial](Instant late) { give_up(dial, late); });
    try_next(dial, now);
  });
}

void Dialer::resolve_in_background(const DialPtr& dial, const net::Multiaddr& address) {
  ++dial->resolving;
  std::thread([this, dial, address, mailbox = mailbox_] {
    auto resolved = resolve(address);
    const std::scoped_lock lock(mailbox->mutex);
    if (mailbox->loop == nullptr) return;
    mailbox->loop->post([this, dial, resolved = std::move(resolved)](Instant now) {
      --dial->resolving;
      if (resolved) {
        std::ranges::copy(*resolved, std::back_inserter(dial->untried));
      } else {
        dial->errors.push_back(resolved.error());
      }
      try_next(dial, now);
    });
  }).detach();
}

void Dialer::try_next(const DialPtr& dial, Instant now) {
  if (dial->callbacks.empty()) return;
  if (dial->untried.empty()) {
    if (dial->resolving + dial->connecting == 0) give_up(dial, now);
    return;
  }
  const net::Multiaddr address = std::move(dial->untried.front());
  dial->untried.pop_front();
  ++dial->connecting;
  dial->attempts.push_back(
      loop_->connect(address, [this, dial, address](Result<net::ConnectionId> result, Instant at) {
        --dial->connecting;
        if (result) return finish(dial, result, at);
        dial->errors.push_back(fail(without_peer(address), result.error()).error());
        try_next(dial, at);
      }));
  loop_->after(head_start, [this, dial](Instant later) { try_next(dial, later); });
}

void Dialer::give_up(const DialPtr& dial, Instant now) {
  Error error{ErrorCode::unreachable, "cannot connect to the peer"};
  const std::size_t shown = std::min(dial->errors.size(), errors_shown_max);
  for (const Error& one : std::span(dial->errors).first(shown)) {
    if (one.code == ErrorCode::wrong_peer) error.code = one.code;
    error.message += (&one == dial->errors.data() ? ": " : "; ") + one.message;
  }
  if (dial->resolving + dial->connecting > 0) {
    error.message +=
        fmt::format(": timed out after {} with no answer from {}", format_duration(timeout),
                    dial->key.substr(0, dial->key.find("/p2p/")));
  }
  finish(dial, std::unexpected(error), now);
}

void Dialer::finish(const DialPtr& dial, const Result<net::ConnectionId>& result, Instant now) {
  if (dial->callbacks.empty()) return;
  dials_.erase(dial->key);
  for (const Loop::AttemptId attempt : dial->attempts) loop_->abandon(attempt);
  for (Callback& callback : std::exchange(dial->callbacks, {})) callback(result, now);
}

}  // namespace dagferry::runtime
