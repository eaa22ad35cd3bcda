#include "transfer/manager.hpp"

#include <climits>

#include "base/limits.hpp"
#include "base/text.hpp"
#include "transfer/vouchers.hpp"

namespace dagferry::transfer {
namespace {

constexpr Duration farewell_time = std::chrono::milliseconds(500);

std::unexpected<Error> fail_unknown_channel() {
  return fail(ErrorCode::rejected, "the request names no open channel");
}

Result<void> check_opening(const Message& opening) {
  if (opening.root.empty() || opening.selector.empty() || !opening.voucher) {
    return fail(ErrorCode::rejected, "the opening lacks its root, its selector or its voucher");
  }
  if (opening.selector.size() > limits::channel_selector_bytes) {
    return fail(ErrorCode::rejected, "a channel's selector may take {}",
                format_size(limits::channel_selector_bytes));
  }
  if (const auto fits = check_voucher(*opening.voucher); !fits)
    return fail(ErrorCode::rejected, "{}", fits.error().message);
  return {};
}

}  // namespace

Manager::Manager(net::Host& host, graphsync::Engine& engine, Config config)
    : config_(std::move(config)),
      engine_(&engine),
      random_(config_.seed),
      messenger_(host),
      ledger_(
          config_,
          [this](const TransferId& id) {
            const Channel* channel = find(id);
            return channel != nullptr ? std::optional(channel->record().to_row()) : std::nullopt;
          },
          [this](const TransferId& id, const Result<void>& result, Instant now) {
            if (Channel* channel = find(id)) channel->handle_saved(result, now);
          }),
      dials_(config_),
      slots_(config_.limits),
      services_{config_, host, engine, messenger_, ledger_, dials_, slots_, directory_, random_} {
  host.set_limits(config_.limits);
  engine.attribute_server().set_push_check(
      [this](const net::PeerId& peer, std::uint64_t wire_id, const Cid& root) {
        const Initiator* push = find_live_push(peer, wire_id);
        return push != nullptr && push->record().info.root == root;
      });
}

// One by one, since a channel that goes passes its slot on to another.
Manager::~Manager() {
  while (!channels_.empty()) channels_.extract(channels_.begin());
}

TransferId Manager::new_id() {
  while (true) {
    TransferId id = fmt::format("{:012x}", random_() >> 16U);
    if (!channels_.contains(id)) return id;
  }
}

Channel* Manager::find(const TransferId& id) const {
  const auto found = channels_.find(id);
  return found == channels_.end() ? nullptr : found->second.get();
}

Channel* Manager::find(const net::PeerId& peer, const Message& message) const {
  const auto found = directory_.by_wire.find({!message.is_from_initiator(), peer, message.wire_id});
  return found == directory_.by_wire.end() ? nullptr : find(found->second);
}

void Manager::add(std::shared_ptr<Channel> channel) {
  const Record& record = channel->record();
  if (!record.key.empty()) by_key_[record.key] = channel->id();
  if (!record.info.is_initiator) {
    ++opened_by_[record.info.peer];
    ++opened_by_peers_;
  }
  channels_[record.info.id] = std::move(channel);
}

void Manager::remove(const Channel& channel) {
  const Record& record = channel.record();
  if (const auto keyed = by_key_.find(record.key);
      keyed != by_key_.end() && keyed->second == channel.id()) {
    by_key_.erase(keyed);
  }
  if (!record.info.is_initiator) {
    if (--opened_by_.at(record.info.peer) == 0) opened_by_.erase(record.info.peer);
    --opened_by_peers_;
  }
  if (channel.is_journaled()) ++finished_[record.info.status];
  channels_.extract(channels_.find(channel.id()));
}

void Manager::restore(Record record, Instant now) {
  const net::PeerId peer = net::PeerId::parse(record.info.peer).value_or(net::PeerId());
  stored_.push_back(record.info.id);
  if (record.info.is_initiator) {
    const auto channel = std::make_shared<Initiator>(services_, std::move(record), peer, true);
    add(channel);
    channel->restore(now);
  } else {
    const auto channel = std::make_shared<Respondent>(services_, std::move(record), peer, true);
    add(channel);
    if (channel->record().is_ending()) channel->touch();
  }
}

void Manager::wake_stored(Instant now) {
  if (closing_ || std::exchange(woke_stored_, true)) return;
  ledger_.start_trimming(now);
  for (const TransferId& id : std::exchange(stored_, {})) {
    if (Channel* channel = find(id)) channel->wake(now);
  }
}

Initiator& Manager::open(TransferSpec opening, Instant now) {
  const auto keyed = by_key_.find(opening.record.key);
  auto* channel = keyed == by_key_.end() ? nullptr : dynamic_cast<Initiator*>(find(keyed->second));
  const bool is_taken = channel != nullptr && channel->has_caller();
  const bool continues = channel != nullptr && !is_taken && !channel->record().is_ending();
  if (!continues) {
    Record record = opening.record;
    if (is_taken) record.key.clear();
    record.info.id = new_id();
    record.info.peer = opening.record.addresses.empty()
                           ? opening.peer.to_string()
                           : name_of_source(opening.record.addresses.front());
    record.info.created = config_.calendar.time_of(now);
    const auto made = std::make_shared<Initiator>(services_, std::move(record), opening.peer,
                                                  !opening.record.addresses.empty());
    add(made);
    channel = made.get();
  }
  channel->open(std::move(opening), continues, now);
  if (closing_) channel->sleep(now);
  return *channel;
}

// Whoever has been idle the longest goes. Its peer loses nothing: a restart opens it anew.
bool Manager::make_room_for(const net::PeerId& peer, Instant now) {
  const Limits& limits = config_.limits;
  const auto counted = opened_by_.find(peer.to_string());
  const bool peer_is_full = counted != opened_by_.end() &&
                            counted->second >= limits.waiting_per_peer + limits.running_per_peer;
  if (!peer_is_full && opened_by_peers_ < limits.waiting + limits.running) return true;

  // A sample is enough, and keeps a flood of openings cheap.
  constexpr std::size_t candidates_max = 256;
  Respondent* oldest = nullptr;
  const WireKey first{false, peer_is_full ? peer : net::PeerId()};
  auto next = directory_.by_wire.lower_bound(peer_is_full ? first : evicted_last_);
  for (std::size_t count = 0; count < candidates_max; ++count, ++next) {
    const bool at_end = next == directory_.by_wire.end() || next->first.we_initiate ||
                        (peer_is_full && next->first.peer != peer);
    evicted_last_ = at_end ? WireKey() : next->first;
    if (at_end) break;
    auto* one = dynamic_cast<Respondent*>(find(next->second));
    if (one->is_idle() &&
        (oldest == nullptr || one->record().info.created < oldest->record().info.created))
      oldest = one;
  }
  if (oldest != nullptr) {
    oldest->evict({ErrorCode::busy, "it was idle, and had to make room for newer transfers"}, now);
  }
  // A peer that has none may always have one, so that others cannot shut it out.
  return oldest != nullptr || counted == opened_by_.end();
}

Result<Channel*> Manager::admit(const net::PeerId& peer, const Message& opening, Instant now) {
  TRY(check_opening(opening));
  const std::string& type = opening.voucher->type;
  const std::string self = services_.host.key().public_key().peer_id().to_string();
  Record record{
      .info = {.id = new_id(),
               .is_pull = opening.is_pull,
               .is_initiator = false,
               .protocol =
                   type == filecoin::proposal_type ? Protocol::filecoin : Protocol::data_transfer,
               .peer = peer.to_string(),
               .wire_id = opening.wire_id,
               .root = opening.root,
               .selector = opening.selector,
               .name = opening.is_pull ? "" : name_in(*opening.voucher).substr(0, NAME_MAX),
               .vouchers = {without_token(*opening.voucher, peer.to_string(), self)},
               .detached = true,
               .created = config_.calendar.time_of(now)},
      .monitor = config_.responder_monitor(),
      .has_custom_voucher = !config_.own_voucher_types.contains(type)};
  if (config_.gate) TRY(config_.gate(record.info));
  if (!make_room_for(peer, now)) return fail(ErrorCode::busy, "too many transfers are open");
  const auto channel = std::make_shared<Respondent>(services_, std::move(record), peer, false);
  add(channel);
  channel->wake(now);
  return channel.get();
}

void Manager::handle_asked(RequestId request, const graphsync::RequestReceived& asked,
                           Instant now) {
  if (asked.subrequest.channel) return handle_subrequest(request, asked, now);
  const std::vector<Message> messages = messages_in(asked.info->extensions);
  const Message message = messages.empty() ? Message() : messages.front();
  const bool opens = message.is_from_initiator() && message.opens();
  Result<Channel*> channel = messages.empty() ? nullptr : find(asked.peer, message);
  if (closing_ || (*channel != nullptr && (*channel)->record().is_ending() && opens)) {
    channel = fail(ErrorCode::busy, "the {} is closing", closing_ ? "node" : "channel");
  } else if (*channel == nullptr && opens && message.is_pull) {
    channel = admit(asked.peer, message, now);
  } else if (message.is_from_initiator() &&
             (*channel == nullptr || (*channel)->record().is_ending())) {
    return reopen_pull(request, asked, message);
  } else if (*channel == nullptr || (*channel)->record().is_ending() ||
             (!message.is_request && !(*channel)->is_awake())) {
    channel = fail_unknown_channel();
  }
  hand_over(request, asked, message, channel, now);
}

Initiator* Manager::find_live_push(const net::PeerId& peer, std::uint64_t wire_id) const {
  auto* push = dynamic_cast<Initiator*>(find(peer, {.is_request = false, .wire_id = wire_id}));
  const bool is_live = push != nullptr && push->is_awake() && !push->record().is_ending() &&
                       !push->record().info.is_pull;
  return is_live ? push : nullptr;
}

void Manager::handle_subrequest(RequestId request, const graphsync::RequestReceived& asked,
                                Instant now) {
  Initiator* push = find_live_push(asked.peer, asked.subrequest.channel.value_or(0));
  if (push != nullptr && offers_subrequests(push->record().info.vouchers.front())) {
    return push->handle_subrequest(request, asked, now);
  }
  hand_over(request, asked, {},
            closing_ ? fail(ErrorCode::busy, "the node is closing") : fail_unknown_channel(), now);
}

void Manager::hand_over(RequestId request, const graphsync::RequestReceived& asked,
                        const Message& message, const Result<Channel*>& channel, Instant now) {
  if (channel) return (*channel)->handle_asked(request, asked, message, now);
  const auto reason = graphsync::Reason::of(channel.error());
  const bool opens = message.is_from_initiator() && message.opens();
  engine_->responder().dismiss(
      request, graphsync::Status::failed_unknown, reason,
      opens ? as_answer_extensions(refusal_of(message, reason)) : Extensions(), now);
}

// Go drops the blocks that are in flight when it pauses, and resumes with a bare update. We may
// have sent our last block by then, and finished. The look-up comes after any commit under way.
void Manager::reopen_pull(RequestId request, const graphsync::RequestReceived& asked,
                          const Message& update) {
  const auto row = std::make_shared<std::optional<storage::JournalRow>>();
  looked_up_.insert(request);
  config_.run_journal(
      {[journal = config_.journal, key = journal_key(asked.info->peer, update.wire_id), row] {
         *row = journal->latest_of(key).value_or(std::nullopt);
       },
       [this, request, asked, update, row](Instant now) {
         looked_up_.erase(request);
         const Result<Record> earlier = *row ? Record::from_row(**row) : fail_unknown_channel();
         Result<Channel*> channel = fail_unknown_channel();
         if (!engine_->status(request)) return;
         if (earlier && earlier->info.is_pull && !closing_ && find(asked.peer, update) == nullptr) {
           const TransferInfo& info = earlier->info;
           channel = admit(asked.peer,
                           {.wire_id = info.wire_id,
                            .voucher = info.vouchers.at(0),
                            .is_pull = true,
                            .root = info.root,
                            .selector = info.selector},
                           now);
         }
         hand_over(request, asked, update, channel, now);
       }});
}

// Duplicates, and messages about a channel that is unknown or finished, are normal.
void Manager::handle_received(const Messenger::Received& received, Instant now) {
  const Message& message = received.message;
  const bool opens = message.is_from_initiator() && message.opens();
  Result<Channel*> channel = find(received.peer, message);
  if (opens && (closing_ || (*channel != nullptr && (*channel)->record().is_ending()))) {
    channel = fail(ErrorCode::busy, "the {} is closing", closing_ ? "node" : "channel");
  } else if (opens && *channel == nullptr) {
    channel = message.is_pull ? fail(ErrorCode::rejected, "a pull opens with a GraphSync request")
                              : admit(received.peer, message, now);
  }
  if (!channel) {
    return messenger_.send(received.connection, {},
                           refusal_of(message, graphsync::Reason::of(channel.error())));
  }
  if (*channel == nullptr) return;
  if (const auto line = directory_.by_connection.find(received.connection);
      line != directory_.by_connection.end()) {
    ++line->second.messages_heard;
  }
  (*channel)->handle_message(received.connection, message, now);
}

void Manager::handle_notice(graphsync::Notice notice, Instant now) {
  if (const auto* asked = std::get_if<graphsync::RequestReceived>(&notice.body))
    return handle_asked(notice.request, *asked, now);
  const auto owner = directory_.by_request.find(notice.request);
  if (owner != directory_.by_request.end())
    channels_.at(owner->second)->handle_notice(std::move(notice), now);
}

bool Manager::handle_news(Instant now) {
  if (auto notice = engine_->poll_notice()) {
    handle_notice(*std::move(notice), now);
    return true;
  }
  const std::optional<Messenger::News> news = messenger_.poll();
  if (!news) return false;
  if (const auto* received = std::get_if<Messenger::Received>(&*news)) {
    handle_received(*received, now);
  } else if (const auto* delivered = std::get_if<Messenger::Delivered>(&*news)) {
    delivered->callback(delivered->result);
  } else {
    const auto& [connection, error] = std::get<Messenger::Disconnected>(*news);
    while (directory_.by_connection.contains(connection)) {
      channels_.at(*directory_.by_connection.at(connection).transfers.begin())
          ->handle_disconnected(error);
    }
  }
  return true;
}

void Manager::settle(Instant now) {
  for (bool acted = true; acted;) {
    engine_->settle(now);
    acted = false;
    while (handle_news(now)) acted = true;
    for (const TransferId& id : std::exchange(directory_.touched, {})) {
      Channel* channel = find(id);
      if (channel == nullptr) continue;
      acted = true;
      channel->reconcile(now);
      if (channel->is_gone()) remove(*channel);
    }
  }
  if (closing_) ledger_.flush();
  ledger_.settle(now);
}

void Manager::handle_timeout(Instant now) {
  engine_->handle_timeout(now);
  messenger_.handle_timeout(now);
  if (farewell_until_ <= now) farewell_until_ = never;
  while (!directory_.timers.empty() && directory_.timers.begin()->first <= now) {
    channels_.at(directory_.timers.begin()->second)->handle_timer();
  }
}

Instant Manager::poll_timeout() const {
  return std::min({engine_->poll_timeout(), messenger_.poll_timeout(), ledger_.poll_timeout(),
                   farewell_until_,
                   directory_.timers.empty() ? never : directory_.timers.begin()->first});
}

void Manager::close(Instant now) {
  closing_ = true;
  farewell_until_ = now + farewell_time;
  for (const auto& [id, channel] : channels_) channel->sleep(now);
}

bool Manager::is_closed() const {
  return closing_ && ledger_.is_idle() && (messenger_.is_idle() || farewell_until_ == never) &&
         std::ranges::all_of(channels_, [](const auto& one) { return one.second->is_at_rest(); });
}

void Manager::set_limits(const Limits& limits, Instant now) {
  config_.limits = limits;
  slots_.fill();
  engine_->set_limits(limits, now);
  services_.host.set_limits(limits);
}

void Manager::revoke(const std::function<Result<void>(const Record&)>& test, Instant now) {
  for (const auto& [id, channel] : channels_) {
    if (channel->record().info.is_initiator) continue;
    if (auto allowed = test(channel->record()); !allowed) channel->evict(allowed.error(), now);
  }
}

}  // namespace dagferry::transfer
