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

bool takes_slot(const DialOptions& options) { return !options.background && !options.punch_for; }

Error no_direct_way(const Multiaddr& circuit) {
  return make_error(
      ErrorCode::unreachable,
      "cannot connect to the peer: no direct connection got through the NATs or firewalls within "
      "{}, and the relay {} only introduces peers. Run 'dagferry relay --allow {}' on a machine "
      "that both can reach, and give that relay's address to the peer's --relay",
      format_duration(Dialer::direct_timeout), relay_of(circuit).without_peer().to_string(),
      circuit.peer.value_or(PeerId()).to_string());
}

}  // namespace

void Dialer::dial(std::vector<Multiaddr> addresses, DialOptions options, DialCallback callback) {
  std::string key = fmt::format("{} {} {} ", options.public_only, options.background,
                                options.punch_for.value_or(Duration()).count());
  for (const Multiaddr& address : addresses) key += address.to_string() + " ";
  DialPtr& dial = dials_[key];
  if (!dial) {
    dial = std::make_shared<Dial>(std::move(key), std::move(addresses), options);
    if (takes_slot(options)) queue_.push_back(dial);
  }
  dial->callbacks.push_back(std::move(callback));
  unchecked_.push_back(dial);
  if (options.urgent && std::erase(queue_, dial) > 0) queue_.push_front(dial);
}

Instant Dialer::poll_timeout() const {
  if (!unchecked_.empty() || can_start()) return Instant::min();
  Instant earliest = never;
  for (const DialPtr& dial : running_) {
    earliest = std::min({earliest, dial->direct.next_at, dial->circuits.next_at, dial->deadline});
  }
  return earliest;
}

void Dialer::handle_timeout(Instant now) {
  for (const DialPtr& dial : std::exchange(unchecked_, {})) {
    if (reuse_connection(dial, now)) continue;
    if (!takes_slot(dial->options) && dial->deadline == never) start(dial, now);
  }
  for (const DialPtr& dial : std::vector(running_)) {
    if (dial->deadline <= now) {
      give_up(dial, now);
    } else if (std::min(dial->direct.next_at, dial->circuits.next_at) <= now) {
      advance(dial, now);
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
  const auto counts = [](const DialPtr& dial) {
    return takes_slot(dial->options) && !dial->callbacks.empty();
  };
  return !queue_.empty() && std::cmp_less(std::ranges::count_if(running_, counts),
                                          std::max<std::size_t>(host_->limits().dials, 1));
}

bool Dialer::reuse_connection(const DialPtr& dial, Instant now) {
  if (dial->callbacks.empty()) return true;
  if (dial->options.punch_for) return false;
  std::optional<ConnectionId> open;
  for (const Multiaddr& address : dial->addresses) {
    if (!open && address.peer) open = host_->find_connection(*address.peer);
  }
  if (open) finish(dial, *open, now);
  return open.has_value();
}

void Dialer::start(const DialPtr& dial, Instant now) {
  running_.push_back(dial);
  dial->deadline = now + dial->options.punch_for.value_or(timeout);
  std::vector<Multiaddr> known;
  for (const Multiaddr& address : dial->addresses) {
    if (address.is_name() && resolver_ != nullptr) {
      resolve(dial, address);
    } else {
      known.push_back(address);
    }
  }
  add_addresses(*dial, std::move(known));
  dial->circuits.next_at = now + relay_delay;
  advance(dial, now);
}

void Dialer::resolve(const DialPtr& dial, const Multiaddr& name) {
  dial->resolving.push_back(name);
  const auto on_resolved = [this, name, weak = std::weak_ptr(dial)](
                               Result<std::vector<Multiaddr>> found, Instant now) {
    const DialPtr waiting = weak.lock();
    if (!waiting || waiting->callbacks.empty()) return;
    waiting->resolving.erase(std::ranges::find(waiting->resolving, name));
    if (!found) waiting->errors.push_back(found.error());
    std::vector<Multiaddr> addresses = std::move(found).value_or(std::vector<Multiaddr>());
    for (Multiaddr& address : addresses) {
      if (is_circuit(name)) address = circuit_through(address, name.peer);
    }
    add_addresses(*waiting, std::move(addresses));
    advance(waiting, now);
  };
  resolver_->resolve(is_circuit(name) ? relay_of(name) : name, on_resolved);
}

void Dialer::add_addresses(Dial& dial, std::vector<Multiaddr> addresses) {
  std::ranges::stable_partition(addresses, std::not_fn(is_quic_address));
  for (Multiaddr& address : addresses)
    (is_circuit(address) ? dial.circuits : dial.direct).addresses.push_back(std::move(address));
}

void Dialer::advance(const DialPtr& dial, Instant now) {
  try_next(dial, dial->direct, now);
  if (dial->connecting.empty() && dial->resolving.empty()) dial->circuits.next_at = now;
  if (dial->limited || dial->callbacks.empty()) dial->circuits = {};
  try_next(dial, dial->circuits, now);
  if (dial->resolving.empty() && dial->connecting.empty() && !dial->limited) give_up(dial, now);
}

void Dialer::try_next(const DialPtr& dial, Untried& untried, Instant now) {
  if (untried.next_at <= now) untried.next_at = never;
  for (; untried.next_at == never && !untried.addresses.empty(); untried.addresses.pop_front()) {
    const Multiaddr& address = untried.addresses.front();
    if (dial->options.public_only && !may_be_public(address)) {
      dial->errors.push_back(
          at_address(address, {ErrorCode::unreachable, "it is not a public address"}));
    } else if (const auto connection = host_->connect(address, now)) {
      dial->connecting[*connection] = address;
      attempts_[*connection] = dial;
      // A punch over TCP must meet the peer's, so none of those waits for another.
      const bool is_next_due = dial->options.punch_for && untried.addresses.size() > 1 &&
                               is_tcp_address(untried.addresses[1]);
      if (!is_next_due) untried.next_at = now + head_start;
    } else {
      dial->errors.push_back(at_address(address, connection.error()));
    }
  }
}

void Dialer::handle_outcome(ConnectionId connection, const Result<void>& outcome, Instant now) {
  const auto attempt = attempts_.extract(connection);
  if (attempt.empty()) return;
  const DialPtr& dial = attempt.mapped();
  Multiaddr address = std::move(dial->connecting.extract(connection).mapped());
  if (outcome && is_circuit(address))
    return handle_circuit(dial, connection, std::move(address), now);
  if (outcome) return finish(dial, connection, now, true);
  dial->errors.push_back(at_address(address, outcome.error()));
  (is_circuit(address) ? dial->circuits : dial->direct).next_at = now;
  advance(dial, now);
}

void Dialer::handle_circuit(const DialPtr& dial, ConnectionId connection, Multiaddr address,
                            Instant now) {
  abandon(*dial, true);
  if (host_->connection(connection)->is_limited()) {
    dial->limited = {connection, std::move(address)};
    dial->deadline = now + direct_timeout;
  } else {
    answer(dial, connection, now, true);
  }
  advance(dial, now);
}

void Dialer::handle_established(const Connection& connection, Instant now) {
  if (connection.is_relayed()) return;
  const auto leads_there = [&](const Multiaddr& one) { return one.peer == connection.peer(); };
  for (const DialPtr& dial : std::vector(running_)) {
    const bool takes_any = dial->limited || dial->options.punch_for || dial->callbacks.empty();
    if (takes_any && std::ranges::any_of(dial->addresses, leads_there))
      finish(dial, connection.id(), now);
  }
}

void Dialer::give_up(const DialPtr& dial, Instant now) {
  if (dial->limited)
    return finish(dial, std::unexpected(no_direct_way(dial->limited->second)), now);
  Error error{ErrorCode::unreachable, "cannot connect to the peer"};
  if (dial->addresses.empty()) error.message += ": it has no address";
  // What a relay says tells most, and would otherwise be cut off.
  std::ranges::stable_partition(
      dial->errors, [](const Error& one) { return one.message.contains("/p2p-circuit"); });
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
  if (std::erase(running_, dial) == 0) std::erase(queue_, dial);
  dial->direct = dial->circuits = {};
  dial->deadline = never;
  abandon(*dial, false);
  // The peer starts a punch only when a circuit is new.
  if (const auto limited = std::exchange(dial->limited, std::nullopt))
    host_->disconnect(limited->first, {ErrorCode::disconnected, "the circuit has done its part"});
  answer(dial, result, now, is_new);
}

void Dialer::abandon(Dial& dial, bool only_circuits) {
  std::erase_if(dial.connecting, [&](const auto& attempt) {
    if (only_circuits && !is_circuit(attempt.second)) return false;
    attempts_.erase(attempt.first);
    host_->disconnect(attempt.first, {ErrorCode::interrupted, "the dial was abandoned"});
    return true;
  });
}

void Dialer::answer(const DialPtr& dial, const Result<ConnectionId>& result, Instant now,
                    bool is_new) {
  if (dial->callbacks.empty()) return;
  dials_.erase(dial->key);
  if (result) host_->handle_dialled(*result, dial->options.background, is_new, now);
  for (DialCallback& callback : std::exchange(dial->callbacks, {})) callback(result, now);
}

}  // namespace dagferry::net
