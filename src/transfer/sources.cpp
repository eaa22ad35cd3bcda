#include "transfer/sources.hpp"

#include "base/text.hpp"

namespace dagferry::transfer {

using graphsync::SourceId;

bool is_gateway_url(std::string_view source) {
  const std::string start = lower_case(source.substr(0, 8));
  return start.starts_with("http://") || start.starts_with("https://");
}

std::string name_of_source(std::string_view address) {
  if (!is_gateway_url(address)) return std::string(address.substr(address.rfind('/') + 1));
  const std::size_t host_at = address.find("//") + 2;
  const std::size_t user_end = address.substr(0, address.find('/', host_at)).rfind('@');
  return escape(user_end == std::string_view::npos ? std::string(address)
                                                   : fmt::format("{}{}", address.substr(0, host_at),
                                                                 address.substr(user_end + 1)));
}

std::vector<SourceAddresses> group_sources(const std::vector<std::string>& addresses) {
  std::vector<SourceAddresses> groups;
  for (const std::string& address : addresses) {
    const auto group =
        std::ranges::find(groups, name_of_source(address),
                          [](const SourceAddresses& one) { return name_of_source(one.front()); });
    if (group == groups.end()) {
      groups.push_back({address});
    } else if (!is_gateway_url(address)) {
      group->push_back(address);
    }
  }
  return groups;
}

Sources::Sources(Services& services, const Record& record, RequestId request,
                 bool first_dial_is_final, Listener listener)
    : services_(&services),
      record_(&record),
      request_(request),
      first_dial_is_final_(first_dial_is_final),
      listener_(std::move(listener)) {
  for (const SourceAddresses& addresses : group_sources(record.addresses))
    sources_.push_back({addresses, {name_of_source(addresses.front())}});
}

Instant Sources::advance(const graphsync::RequestStatus& standing, Instant now) {
  count_shares();
  share_rate(record_->user_paused ? 0 : record_->rate_limit, now);
  if (record_->user_paused || !standing.wants_sources) return check_at_ = never;

  if (check_at_ == never || check_at_ <= now) {
    const MonitorOptions& monitor = record_->monitor;
    const Duration period = std::max<Duration>(
        Duration(monitor.stall_interval) / monitor.stall_checks, std::chrono::milliseconds(1));
    check_at_ = now + period;
    for (SourceId id = 0; id < sources_.size(); ++id) {
      if (sources_[id].state == State::up) check(id, standing.busy_since < now - period, now);
    }
  }
  Instant due = count_in(State::up) > 0 ? check_at_ : never;
  for (SourceId id = 0; id < sources_.size(); ++id) {
    if (sources_[id].state == State::waiting && sources_[id].retry_at <= now) connect(id, now);
    if (sources_[id].state == State::waiting) due = std::min(due, sources_[id].retry_at);
  }
  return due;
}

void Sources::count_shares() {
  for (SourceId id = 0; id < sources_.size(); ++id) {
    Source& source = sources_[id];
    const SourceShare given = services_->engine.requester().source_standing(request_, id).share;
    if (given.blocks <= source.share.blocks) continue;
    source.share.blocks = given.blocks;
    source.share.bytes = given.bytes;
    source.has_answered = true;
    if (source.state != State::up) continue;
    source.attempts = 0;
    source.share.error.reset();
  }
}

void Sources::connect(SourceId id, Instant now) {
  Source& source = sources_[id];
  if (source.attempts > 0) listener_.on_restart(now);
  const std::string& address = source.addresses.front();
  if (is_gateway_url(address)) {
    graphsync::Requester* requester = &services_->engine.requester();
    auto courier = services_->config.open_gateway(
        address, record_->credential_for(source.share.source), record_->ca_file,
        [requester, request = request_](graphsync::Delivery delivery, std::shared_ptr<void> held,
                                        Instant at) {
          requester->handle_delivery(request, std::move(delivery), std::move(held), at);
        });
    if (!courier) return set_back(id, courier.error(), false, {}, now);
    source.state = State::up;
    source.courier = *std::move(courier);
    share_rate(record_->rate_limit, now);
    return requester->attach(request_, id, source.courier, now);
  }
  source.state = State::dialing;
  const auto peer = net::PeerId::parse(source.share.source).value_or(net::PeerId());
  if (const auto open = services_->host.find_connection(peer)) return handle_dialed(id, *open, now);
  services_->dials.dial(
      source.addresses, first_dial_is_final_,
      [weak = weak_from_this(), id](const Result<net::ConnectionId>& connection, Instant at) {
        if (const auto self = weak.lock()) self->handle_dialed(id, connection, at);
      });
}

void Sources::handle_dialed(SourceId id, const Result<net::ConnectionId>& connection, Instant now) {
  listener_.on_change();
  Source& source = sources_[id];
  graphsync::Requester& requester = services_->engine.requester();
  if (!requester.status(request_)) return;
  if (!connection) return set_back(id, connection.error(), true, {}, now);
  if (!requester.attach(request_, id, *connection, {record_->credential_for(source.share.source)},
                        now))
    return set_back(id, {ErrorCode::disconnected, "the peer closed the connection"}, true, {}, now);
  source.state = State::up;
  source.has_answered = true;
  source.connection = *connection;
}

// By the rules for a channel, except that a gateway has no queue to wait in.
void Sources::check(SourceId id, bool is_held_up_here, Instant now) {
  Source& source = sources_[id];
  const MonitorOptions& monitor = record_->monitor;
  const graphsync::SourceStanding standing =
      services_->engine.requester().source_standing(request_, id);
  Reading reading;
  bool expects_data = standing.has_errands && !is_held_up_here;
  if (source.connection) {
    const auto gauge = services_->engine.wire().status(*source.connection);
    const bool is_due = standing.is_sending || gauge.in_message;
    if ((standing.owes_attributes || (standing.has_errands && !is_due)) &&
        monitor.stall_min_bytes > 0)
      services_->host.shorten_keepalive(*source.connection, monitor.stall_interval,
                                        now + monitor.stall_interval);
    expects_data =
        expects_data && is_due && !gauge.is_withholding_credit && !gauge.is_receive_limited;
    reading = read_connection(*services_, *source.connection);
  } else {
    expects_data = expects_data && !source.courier->is_holding_back();
    reading.received_bytes = source.courier->received_bytes();
  }
  if (!expects_data) return source.stall_watch.reset();
  if (!source.stall_watch.check_receiver(reading, monitor)) return;
  const Error stall =
      make_error(ErrorCode::timeout, "stalled: it sent less than {} in {}",
                 format_size(monitor.stall_min_bytes), format_duration(monitor.stall_interval));
  const auto connection = source.connection;
  set_back(id, stall, true, {}, now);
  if (connection) services_->host.disconnect(*connection, stall);
}

void Sources::handle_setback(const graphsync::Setback& setback, Instant now) {
  count_shares();
  Source& source = sources_.at(setback.source);
  if (source.state != State::up) return;
  if (setback.while_idle) return reconnect(setback.source, now);
  source.refused_plain = source.connection && setback.status && !setback.reason;
  set_back(setback.source, setback.error, may_pass(setback, false), setback.retry_after, now);
}

void Sources::set_back(SourceId id, Error error, bool may_pass, Duration wait_min, Instant now) {
  Source& source = sources_[id];
  const MonitorOptions& monitor = record_->monitor;
  let_go(source, now);
  const bool is_mistyped =
      first_dial_is_final_ && !source.has_answered &&
      (error.code == ErrorCode::unreachable || error.code == ErrorCode::wrong_peer);
  const bool is_final =
      !may_pass || is_mistyped || source.attempts >= monitor.max_restarts || record_->last_chance;
  if (is_final && may_pass && source.attempts > 0)
    error =
        fail(fmt::format("gave up after {} with no progress", count_of(source.attempts, "restart")),
             error)
            .error();
  source.share.error = error;
  source.state = is_final ? State::gone : State::waiting;
  // Without the last, every block would count as missing.
  const bool is_last = count_in(State::gone) == sources_.size();
  services_->engine.requester().detach(request_, id, is_final && !is_last, now);
  if (is_last) return;
  std::string next = "the other sources take over";
  if (!is_final) {
    const Duration wait = std::max(
        wait_min,
        services_->dials.backoff(source.share.source, ++source.attempts, monitor.restart_backoff));
    source.retry_at = now + wait;
    next = fmt::format("restart {} of {} in {}", source.attempts, monitor.max_restarts,
                       format_duration(wait));
  }
  listener_.on_trouble(fmt::format("{}: {}; {}", source.share.source, error.message, next), now);
}

void Sources::restart(Instant now) {
  for (SourceId id = 0; id < sources_.size(); ++id) reconnect(id, now);
}

void Sources::reconnect(SourceId id, Instant now) {
  Source& source = sources_[id];
  source.retry_at = now;
  if (source.state != State::up) return;
  let_go(source, now);
  source.state = State::waiting;
  services_->engine.requester().detach(request_, id, false, now);
}

void Sources::let_go(Source& source, Instant now) {
  set_rate(source, 0, now);
  source.connection.reset();
  source.courier = nullptr;
  source.stall_watch.reset();
}

void Sources::share_rate(std::uint64_t total, Instant now) {
  const std::uint64_t each =
      total == 0
          ? 0
          : std::max<std::uint64_t>(total / std::max<std::size_t>(count_in(State::up), 1), 1);
  for (Source& source : sources_) set_rate(source, source.state == State::up ? each : 0, now);
}

void Sources::set_rate(Source& source, std::uint64_t rate, Instant now) const {
  if (std::exchange(source.rate, rate) == rate) return;
  if (source.courier) source.courier->limit_rate(rate);
  if (source.connection)
    services_->engine.wire().cap_rate(*source.connection, true, record_->info.id, rate, now);
}

std::size_t Sources::count_in(State state) const {
  return static_cast<std::size_t>(std::ranges::count(sources_, state, &Source::state));
}

std::optional<Error> Sources::failure() const {
  if (count_in(State::gone) < sources_.size()) return std::nullopt;
  Error all{sources_.front().share.error.value_or(Error()).code,
            sources_.size() > 1 ? "every source failed: " : ""};
  for (const Source& source : sources_) {
    all.message += fmt::format("{}{}: {}", &source == sources_.data() ? "" : "; ",
                               source.share.source, source.share.error.value_or(Error()).message);
  }
  return all;
}

bool Sources::has_refusing_peer() const {
  return std::ranges::any_of(sources_, &Source::refused_plain);
}

std::optional<WaitingOn> Sources::waits_on() const {
  if (count_in(State::up) > 0) return std::nullopt;
  const bool backs_off = std::ranges::any_of(
      sources_, [](const Source& one) { return one.state == State::waiting && one.attempts > 0; });
  return backs_off && count_in(State::dialing) == 0 ? WaitingOn::backoff : WaitingOn::connection;
}

std::vector<SourceShare> Sources::shares() const {
  std::vector<SourceShare> shares;
  shares.reserve(sources_.size());
  for (const Source& source : sources_) shares.push_back(source.share);
  return shares;
}

}  // namespace dagferry::transfer
