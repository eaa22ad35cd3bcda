#include "net/dialer.hpp"

#include "base/text.hpp"
#include "net/host.hpp"
#include "net/public_address.hpp"

namespace dagferry::net {
namespace {

constexpr std::size_t errors_shown_max = 4;

Error at_address(const Multiaddr& address, const Error& error) {
  return fail(address.without_peer().to_string(), error).error();
}

}  // namespace

void Dialer::dial(std::vector<Multiaddr> addresses, DialOptions options, DialCallback callback) {
  std::string key = fmt::format("{} {} ", options.public_only, options.background);
  for (const Multiaddr& address : addresses) key += address.to_string() + " ";
  DialPtr& dial = dials_[key];
  if (!dial) {
    dial = std::make_shared<Dial>(std::move(key), std::move(addresses), options);
    if (!options.background) queue_.push_back(dial);
  }
  dial->callbacks.push_back(std::move(callback));
  unchecked_.push_back(dial);
  if (options.urgent && std::erase(queue_, dial) > 0) queue_.push_front(dial);
}

Instant Dialer::poll_timeout() const {
  if (!unchecked_.empty() || can_start()) return Instant::min();
  Instant earliest = never;
  for (const DialPtr& dial : running_) {
    earliest = std::min({earliest, dial->next_attempt_at, dial->deadline});
  }
  return earliest;
}

void Dialer::handle_timeout(Instant now) {
  for (const DialPtr& dial : std::exchange(unchecked_, {})) {
    if (reuse_connection(dial, now)) continue;
    if (dial->options.background && dial->deadline == never) start(dial, now);
  }
  for (const DialPtr& dial : std::vector(running_)) {
    if (dial->deadline <= now) {
      give_up(dial, now);
    } else if (dial->next_attempt_at <= now) {
      try_next(dial, now);
    }
  }
  // Counted, so that a callback which dials again cannot keep us here.
  for (std::size_t left = queue_.size(); left > 0 && can_start(); --left) {
    const DialPtr dial = std::move(queue_.front());
    queue_.pop_front();
    if (!reuse_connection(dial, now)) start(dial, now);
  }
}

bool Dialer::can_start() const {
  const auto counts = [](const DialPtr& dial) { return !dial->options.background; };
  return !queue_.empty() && std::cmp_less(std::ranges::count_if(running_, counts),
                                          std::max<std::size_t>(host_->limits().dials, 1));
}

bool Dialer::reuse_connection(const DialPtr& dial, Instant now) {
  std::optional<ConnectionId> open;
  for (const Multiaddr& address : dial->addresses) {
    if (!open && address.peer) open = host_->find_connection(*address.peer);
  }
  if (open) finish(dial, *open, now);
  return open.has_value();
}

void Dialer::start(const DialPtr& dial, Instant now) {
  running_.push_back(dial);
  dial->deadline = now + timeout;
  for (const Multiaddr& address : dial->addresses) {
    if (address.is_name() && resolver_ != nullptr) {
      resolve(dial, address);
    } else {
      dial->untried.push_back(address);
    }
  }
  try_next(dial, now);
}

void Dialer::resolve(const DialPtr& dial, const Multiaddr& name) {
  dial->resolving.push_back(name);
  resolver_->resolve(name, [this, name, weak = std::weak_ptr(dial)](
                               Result<std::vector<Multiaddr>> found, Instant now) {
    const DialPtr waiting = weak.lock();
    if (!waiting || waiting->callbacks.empty()) return;
    waiting->resolving.erase(std::ranges::find(waiting->resolving, name));
    if (found) {
      std::ranges::move(*found, std::back_inserter(waiting->untried));
    } else {
      waiting->errors.push_back(found.error());
    }
    // Otherwise an attempt still has its head start.
    if (waiting->next_attempt_at == never) try_next(waiting, now);
  });
}

void Dialer::try_next(const DialPtr& dial, Instant now) {
  dial->next_attempt_at = never;
  for (; !dial->untried.empty(); dial->untried.pop_front()) {
    const Multiaddr& address = dial->untried.front();
    if (dial->next_attempt_at != never) return;
    if (dial->options.public_only && !may_be_public(address)) {
      dial->errors.push_back(
          at_address(address, {ErrorCode::unreachable, "it is not a public address"}));
    } else if (const auto connection = host_->connect(address, now)) {
      dial->connecting[*connection] = address;
      attempts_[*connection] = dial;
      dial->next_attempt_at = now + head_start;
    } else {
      dial->errors.push_back(at_address(address, connection.error()));
    }
  }
  if (dial->resolving.empty() && dial->connecting.empty()) give_up(dial, now);
}

void Dialer::handle_outcome(ConnectionId connection, const Result<void>& outcome, Instant now) {
  const auto attempt = attempts_.extract(connection);
  if (attempt.empty()) return;
  const DialPtr& dial = attempt.mapped();
  const auto address = dial->connecting.extract(connection);
  if (outcome) return finish(dial, connection, now, true);
  dial->errors.push_back(at_address(address.mapped(), outcome.error()));
  try_next(dial, now);
}

void Dialer::give_up(const DialPtr& dial, Instant now) {
  Error error{ErrorCode::unreachable, "cannot connect to the peer"};
  if (dial->addresses.empty()) error.message += ": it has no address";
  for (std::size_t at = 0; at < dial->errors.size(); ++at) {
    if (dial->errors[at].code == ErrorCode::wrong_peer) error.code = ErrorCode::wrong_peer;
    if (at < errors_shown_max) error.message += (at == 0 ? ": " : "; ") + dial->errors[at].message;
  }
  if (!dial->connecting.empty() || !dial->resolving.empty()) {
    const Multiaddr& silent =
        dial->connecting.empty() ? dial->resolving.front() : dial->connecting.begin()->second;
    error.message += fmt::format("{} timed out after {} with no answer from {}",
                                 dial->errors.empty() ? ':' : ';', format_duration(timeout),
                                 silent.without_peer().to_string());
  }
  finish(dial, std::unexpected(error), now);
}

void Dialer::finish(const DialPtr& dial, const Result<ConnectionId>& result, Instant now,
                    bool is_new) {
  if (dial->callbacks.empty()) return;
  dials_.erase(dial->key);
  if (std::erase(running_, dial) == 0) std::erase(queue_, dial);
  for (const auto& [connection, address] : std::exchange(dial->connecting, {})) {
    attempts_.erase(connection);
    host_->disconnect(connection, {ErrorCode::interrupted, "the dial was abandoned"});
  }
  if (result) host_->handle_dialled(*result, dial->options.background, is_new, now);
  for (DialCallback& callback : std::exchange(dial->callbacks, {})) callback(result, now);
}

}  // namespace dagferry::net
