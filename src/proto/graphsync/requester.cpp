#include "proto/graphsync/requester.hpp"

#include "base/random.hpp"
#include "ipld/dag_cbor.hpp"

namespace dagferry::graphsync {
namespace {

using How = fetch::Ended::How;

// How long a slow fetch may hold credit that others need. A cancel wastes what is in flight, so a
// mere reader gets longer where the peer cannot pause.
constexpr Duration credit_hold_max = std::chrono::milliseconds(100);
constexpr Duration credit_hold_before_cancel = std::chrono::seconds(1);
constexpr std::size_t suspend_above_bytes = 3 << 20;
// What was on its way at a pause can unpack to any size. Past this much, it is dropped.
constexpr std::size_t drop_above_bytes = 40 << 20;
constexpr std::size_t resume_below_bytes = 1 << 20;

fetch::Entry::Kind kind_of(Action action) {
  if (action == Action::missing) return fetch::Entry::Kind::missing;
  return action == Action::skipped ? fetch::Entry::Kind::repeat : fetch::Entry::Kind::present;
}

std::optional<Error> why_missing(const Extensions& extensions) {
  const std::optional<Reason> reason = Reason::find(extensions);
  if (!reason) return std::nullopt;
  const bool has_changed = reason->is(ErrorCode::source_changed);
  return Error{has_changed ? ErrorCode::source_changed : ErrorCode::not_found, reason->message};
}

}  // namespace

bool Requester::attach(net::ConnectionId connection, Instant now) {
  detach(now);
  const net::PeerId* peer = client_->wire().attach(connection);
  if (peer == nullptr) return false;
  attached_to_ = connection;
  member_ = client_->add(*this, connection, *peer);
  emit(fetch::Connected{});
  return true;
}

void Requester::detach(Instant now) {
  if (!is_attached()) return;
  while (!open_.empty()) close(open_.begin()->first, true, now);
  client_->attributes().close(member_);
  client_->remove(std::exchange(member_, 0), now);
  is_suspended_ = false;
}

ipld::Query Requester::query_of(const fetch::Request& request) const {
  if (const auto* walk = std::get_if<fetch::RestOfWalk>(&request.shape)) return walk->query;
  if (std::holds_alternative<fetch::OneBlock>(request.shape)) return ipld::Query::one_block();
  const std::uint32_t depth_max = capabilities_.depth_max;
  return depth_max != 0 ? ipld::Query::whole_dag(depth_max) : ipld::Query::whole_dag();
}

void Requester::send(const fetch::Request& request, Extensions extensions, const Subrequest& pass,
                     Instant now) {
  if (const auto* attributes = std::get_if<fetch::Attributes>(&request.shape)) {
    const AttributeRequest asked{request.root, attributes->path, pass.proof, pass.channel,
                                 attributes->choices};
    return client_->attributes().open(member_, {this, request.id, attached_to_, asked.encode()},
                                      now);
  }
  const ipld::Query query = query_of(request);
  const auto* walk = std::get_if<fetch::RestOfWalk>(&request.shape);
  Open open{request.id, walk != nullptr, std::holds_alternative<fetch::OneBlock>(request.shape),
            request.is_probe, query.selector->is_whole_dag()};
  random_bytes(open.wire_id);
  pass.add_to(extensions);
  if (walk != nullptr) {
    has_entries_ = false;
    open.told_rate = client_->is_sharing(member_) ? rate_ : 0;
    extensions.merge(std::exchange(next_extensions_, {}));
    extensions[extension::pause] = encode_value(true);
    if (rate_ != 0) extensions[extension::rate] = encode_value(open.told_rate);
    if (walk->start) extensions[extension::start_at] = encode_start(*walk->start);
    if (walk->skip_first > 0)
      extensions[extension::do_not_send_first] = encode_value(walk->skip_first);
  }
  if (!open.is_one_block) extensions[extension::skip_repeats] = encode_value(true);
  open.told_link_rate = client_->wire().status(attached_to_).link_rate;
  extensions[extension::zstd] = encode_value(open.told_link_rate);
  extensions.insert(request.info->extensions.begin(), request.info->extensions.end());
  // Go would otherwise leave out blocks that it sent for another of our requests.
  extensions.emplace(extension::dedup_by_key, encode_value(to_hex(open.wire_id)));
  open.unsent = {.id = open.wire_id,
                 .root = request.root,
                 .selector = ipld::dag_cbor::encode(query.syntax),
                 .priority = request.info->priority,
                 .extensions = std::move(extensions)};
  client_->add_request(open.wire_id, member_, request.id);
  client_->set_rate(member_, rate_, now);
  // An update must not overtake its request on a new stream.
  if (Outbox* outbox = client_->wire().outbox(attached_to_)) outbox->pin();
  steer(open_[request.id] = std::move(open), now);
}

void Requester::write(const Request& request, Instant now) {
  Frame frame = encode_request(request);
  traffic_.queued_bytes += frame.size;
  client_->wire().send(attached_to_, {std::move(frame), member_}, true, now);
}

void Requester::update(const Open& open, Extensions extensions, Instant now) {
  write({.id = open.wire_id, .type = Request::Type::update, .extensions = std::move(extensions)},
        now);
}

// Only one pause is under way at a time, so each answer belongs to the pause that awaits it.
void Requester::steer(Open& open, Instant now) {
  if (open.unsent && !is_suspended_) write(*std::exchange(open.unsent, std::nullopt), now);
  const bool pauses = open.is_paused_by_fetch || is_suspended_;
  if (open.can_pause && !open.awaits_pause && open.told_paused != pauses) {
    open.told_paused = open.awaits_pause = pauses;
    update(open, {{extension::pause, encode_value(pauses)}}, now);
  }
  // A fetch that has its connection to itself is paced more finely, by credit.
  const std::uint64_t rate = client_->is_sharing(member_) ? rate_ : 0;
  if (open.can_limit_rate && std::exchange(open.told_rate, rate) != rate)
    update(open, {{extension::rate, encode_value(rate)}}, now);
  if (!open.can_compress || open.is_one_block) return;
  const std::uint64_t link_rate = client_->wire().status(attached_to_).link_rate;
  if (link_rate > 2 * open.told_link_rate || 2 * link_rate < open.told_link_rate) {
    open.told_link_rate = link_rate;
    update(open, {{extension::zstd, encode_value(link_rate)}}, now);
  }
}

void Requester::close(RequestId request, bool cancels, Instant now) {
  const Open closed = std::move(open_.extract(request).mapped());
  client_->remove_request(closed.wire_id);
  if (cancels && !closed.unsent) write({.id = closed.wire_id, .type = Request::Type::cancel}, now);
  if (Outbox* outbox = client_->wire().outbox(attached_to_)) outbox->unpin();
}

void Requester::cancel(RequestId request, Instant now) {
  if (open_.contains(request)) close(request, true, now);
  const AttributeClient::Query* query = client_->attributes().find(member_);
  if (query != nullptr && query->request == request) client_->attributes().close(member_);
}

// A response that has sent its last block ends by itself, unless it is paused.
void Requester::finish(RequestId request, Instant now) {
  const auto found = open_.find(request);
  if (found == open_.end()) return;
  close(request, found->second.told_paused || found->second.status == Status::paused, now);
  on_walk_finished(request);
}

void Requester::end_requests(How how, const std::optional<Error>& why, Instant now) {
  while (!open_.empty()) {
    const RequestId request = open_.begin()->first;
    close(request, true, now);
    emit(fetch::Ended{request, how, why});
  }
}

bool Requester::set_paused(RequestId request, bool paused, Instant now) {
  const auto found = open_.find(request);
  if (found == open_.end() || !found->second.can_pause) return false;
  Open& open = found->second;
  open.is_paused_by_fetch = paused;
  if (paused && open.told_paused && !open.awaits_pause) emit(fetch::Paused{request});
  steer(open, now);
  return true;
}

void Requester::choose_links(RequestId /*request*/, std::span<const LinkChoice> choices) {
  client_->attributes().send_choices(member_, choices);
}

Result<void> Requester::send_extensions(const Extensions& extensions, Instant now) {
  TRY(check_sendable(extensions));
  const auto stream = std::ranges::find_if(
      open_, [](const auto& one) { return one.second.is_stream && !one.second.unsent; });
  if (stream != open_.end()) {
    update(stream->second, extensions, now);
  } else {
    for (const auto& [name, value] : extensions) next_extensions_[name] = value;
  }
  return {};
}

void Requester::set_pace(std::uint64_t rate, bool has_reader, Instant now) {
  rate_ = rate;
  has_reader_ = has_reader;
  buffer_.release_used();
  check_at_ = never;
  if (!is_attached()) return;
  // A request that is paused takes nothing of the connection.
  const bool is_active = !open_.empty() && !open_.begin()->second.is_paused_by_fetch;
  // A limited fetch keeps its cap between two parts, or each would start with a burst.
  const bool keeps_cap = open_.empty() && rate != 0 && buffer_.bytes() > 0;
  client_->set_rate(member_, is_active || keeps_cap ? std::optional(rate) : std::nullopt, now);
  if (rate != 0 || has_reader || is_suspended_) make_way_for_others(now);
  client_->attributes().return_credit(member_, now);
}

// A peer's requests share their credit, and our reader may even be waiting for one of the others,
// as in `cmp <(get A) <(get B)`. What has arrived is still used.
void Requester::make_way_for_others(Instant now) {
  const bool can_pause = !open_.empty() && open_.begin()->second.can_pause;
  const Duration patience = can_pause || rate_ != 0 ? credit_hold_max : credit_hold_before_cancel;
  const bool was_suspended = is_suspended_;
  const Instant since = buffer_.holding_since();
  if (is_suspended_ ||
      (since != never && since + patience <= now && client_->is_sharing(member_))) {
    buffer_.release_all();
    is_suspended_ = buffer_.bytes() > (is_suspended_ ? resume_below_bytes : suspend_above_bytes);
  }
  if (buffer_.holding_since() != never) check_at_ = now + patience;
  if (is_suspended_ == was_suspended && !can_pause) return;
  for (auto next = open_.begin(); next != open_.end();) {
    Open& open = (next++)->second;
    const bool can_wait = open.can_pause && buffer_.bytes() <= drop_above_bytes;
    if (is_suspended_ && !can_wait && !open.is_one_block && !open.unsent) {
      emit(fetch::Ended{open.id, How::dropped});
      close(open.id, true, now);
    } else {
      steer(open, now);
    }
  }
}

void Requester::emit(fetch::Event event) {
  events_.push_back(std::move(event));
  wake();
}

std::optional<fetch::Event> Requester::poll(Instant /*now*/) {
  if (events_.empty()) return std::nullopt;
  fetch::Event event = std::move(events_.front());
  events_.pop_front();
  return event;
}

void Requester::handle_response(RequestId request, Response response, Reservation held,
                                Instant now) {
  Open& open = open_.at(request);
  const Extensions& extensions = response.extensions;
  open.status = response.status;
  open.has_entries = open.has_entries || !response.entries.empty();
  if (!extensions.empty()) {
    const auto confirms = [&](const char* name) { return find_flag(extensions, name) == true; };
    open.began_at_start = open.began_at_start || confirms(extension::start_at);
    open.can_limit_rate = open.can_limit_rate || confirms(extension::rate);
    open.can_compress = open.can_compress || confirms(extension::zstd);
    open.can_pause = open.can_pause || (open.is_stream && confirms(extension::pause));
  }
  Reservation memory = buffer_.add(std::move(held), now);
  if (client_->config().policy) {
    fetch::Response seen{std::to_underlying(response.status), extensions};
    take_own(seen.extensions);
    if (response.entries.empty()) seen.memory = std::move(memory);
    emit(std::move(seen));
  }
  on_response(Open(open), response, now);
  if (!open_.contains(request)) return;
  emit_blocks(open, response, std::exchange(memory, {}));
  if (is_terminal(response.status)) {
    const Open ended = open;
    close(request, false, now);
    return handle_end(ended, response, now);
  }
  if (open.awaits_pause && response.status == Status::paused &&
      extensions.contains(extension::pause)) {
    open.awaits_pause = false;
    if (open.is_paused_by_fetch) emit(fetch::Paused{open.id});
  }
  steer(open, now);
}

void Requester::emit_blocks(const Open& open, Response& response, Reservation memory) {
  fetch::Blocks blocks{.request = open.id,
                       .began_at_start = open.began_at_start,
                       .wire_bytes = response.wire_bytes,
                       .memory = std::move(memory)};
  blocks.entries.reserve(response.entries.size());
  for (Entry& entry : response.entries)
    blocks.entries.push_back({std::move(entry.cid), kind_of(entry.action), std::move(entry.block)});
  if (!blocks.entries.empty()) {
    blocks.why_missing = why_missing(response.extensions);
    has_entries_ = has_entries_ || !open.is_probe;
  }
  emit(std::move(blocks));
}

void Requester::handle_end(const Open& open, const Response& response, Instant now) {
  const Refusal refusal{response.status, Reason::find(response.extensions)};
  const std::string code = refusal.reason ? refusal.reason->code : "";
  fetch::Ended ended{open.id, How::dropped};
  if (response.status < Status::rejected) {
    ended.how = How::finished;
    on_walk_finished(open.id);
  } else if (response.status == Status::failed_not_found || code == Reason::bad_start) {
    ended = {open.id, How::dont_have, why_missing(response.extensions)};
  } else if (refusal.may_be_of_depth() && open.is_unlimited && capabilities_.blocks &&
             !capabilities_.needs_paths) {
    capabilities_.depth_max = go_depth_max;
  } else if (response.status == Status::failed_busy && !open_.empty()) {
    capabilities_.in_flight_max = open_.size();
  } else if (response.status == Status::failed_unknown && open.has_entries &&
             !refusal.is_retryable(false)) {
    ended = {open.id, How::given_up, refusal.error()};
    on_walk_finished(open.id);
  } else if (code != Reason::pause_dropped) {
    on_refused(open, refusal, now);
  }
  emit(std::move(ended));
}

// A request that was answered has arrived. If an update to pause or resume went with the stream, a
// new request sets things right.
void Requester::handle_send_failed(const Error& error, Instant now) {
  if (open_.empty()) return;
  const Open& first = open_.begin()->second;
  if (!first.is_stream || !first.status) return handle_failure(error, now);
  if (first.status == Status::paused) end_requests(How::dropped, std::nullopt, now);
}

bool Requester::is_paused_by_peer() const {
  return std::ranges::any_of(open_, [](const auto& one) {
    return one.second.status == Status::paused && !one.second.told_paused;
  });
}

fetch::Activity Requester::activity() const {
  const Wire::ConnectionStatus wire = client_->wire().status(attached_to_);
  fetch::Activity activity{.link = client_->link_stats(attached_to_),
                           .awaits_answer = client_->attributes().find(member_) != nullptr};
  if (open_.empty()) return activity;
  activity.data_is_due = is_mid_message() || std::ranges::any_of(open_, [](const auto& one) {
                           const std::optional<Status>& status = one.second.status;
                           return status && status != Status::acknowledged &&
                                  status != Status::paused && !one.second.told_paused;
                         });
  if (wire.is_withholding_credit) {
    activity.held_back_by = WaitingOn::disk;
  } else if (wire.is_receive_limited || open_.begin()->second.told_rate != 0) {
    activity.held_back_by = WaitingOn::rate_limit;
  }
  return activity;
}

std::optional<WaitingOn> Requester::waiting_on() const {
  if (open_.empty()) return std::nullopt;
  if (is_paused_by_peer()) return WaitingOn::peer_pause;
  if (client_->wire().status(attached_to_).is_receive_limited ||
      open_.begin()->second.told_rate != 0)
    return WaitingOn::rate_limit;
  return has_entries_ ? std::nullopt : std::optional(WaitingOn::peer_queue);
}

}  // namespace dagferry::graphsync
