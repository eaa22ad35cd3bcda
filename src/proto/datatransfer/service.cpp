#include "proto/datatransfer/service.hpp"

#include <climits>

#include "base/limits.hpp"
#include "base/text.hpp"
#include "proto/datatransfer/inbound_pull.hpp"
#include "proto/datatransfer/inbound_push.hpp"
#include "proto/datatransfer/outbound_pull.hpp"
#include "proto/datatransfer/outbound_push.hpp"
#include "proto/datatransfer/vouchers.hpp"

namespace dagferry::datatransfer {
namespace {

Result<void> check_opening(const Message& opening) {
  if (opening.root.empty() || opening.selector.empty() || !opening.voucher)
    return fail(ErrorCode::rejected, "the opening lacks its root, its selector or its voucher");
  if (opening.selector.size() > limits::channel_selector_bytes) {
    return fail(ErrorCode::rejected, "a channel's selector may take {}",
                format_size(limits::channel_selector_bytes));
  }
  if (const auto fits = check_voucher(*opening.voucher); !fits)
    return fail(ErrorCode::rejected, "{}", fits.error().message);
  return {};
}

template <typename Kind>
Result<void> add_to(transfer::Transfer& transfer, const std::shared_ptr<Kind>& channel,
                    [[maybe_unused]] const fetch::SourceSet::Options& options = {}) {
  if constexpr (std::derived_from<Kind, fetch::Source>) {
    return transfer.add_source(channel, options);
  } else {
    transfer.add_channel(channel);
    transfer.supervisor().add(*channel, transfer.record().info.attempts);
    return {};
  }
}

}  // namespace

Service::Service(const Config& config, net::Host& host, graphsync::Engine& engine,
                 transfer::Manager& manager)
    : context_{config, host, engine}, manager_(&manager) {
  engine.attribute_server().set_push_check(
      [this](const net::PeerId& peer, std::uint64_t wire_id, const Cid& root) {
        const Channel* push = find_live_push(peer, wire_id);
        return push != nullptr && push->transfer().record().info.root == root;
      });
}

Result<void> Service::add_channel(transfer::Transfer& transfer,
                                  const fetch::SourceSet::Options& options) {
  const TransferInfo& info = transfer.record().info;
  if (!info.is_initiator) {
    return info.is_pull ? add_to(transfer, std::make_shared<InboundPull>(context_, transfer))
                        : add_to(transfer, std::make_shared<InboundPush>(context_, transfer));
  }
  if (info.is_pull)
    return add_to(transfer, std::make_shared<OutboundPull>(context_, transfer, transfer.peer()),
                  options);
  return add_to(transfer, std::make_shared<OutboundPush>(context_, transfer));
}

Result<void> Service::add_source(transfer::Transfer& transfer,
                                 const transfer::SourceAddresses& addresses,
                                 const fetch::SourceSet::Options& options) {
  const net::PeerId peer = TRY(net::PeerId::parse(transfer::name_of_source(addresses.front())));
  const transfer::Record& shared = transfer.record();
  const bool is_plain = shared.wanted_protocol == Protocol::graphsync;
  auto record = std::make_unique<transfer::Record>(transfer::Record{
      .info = {.protocol = is_plain ? Protocol::graphsync : Protocol::data_transfer,
               .peer = peer.to_string(),
               // Each run uses the same ID, so the peer goes on with the same transfer.
               .wire_id = std::max(std::hash<std::string>()(transfer.id()) >> 1U, 1UZ),
               .root = shared.info.root,
               .selector = shared.info.selector},
      .monitor = shared.monitor,
      .addresses = addresses,
      .wanted_protocol = shared.wanted_protocol});
  return add_to(transfer,
                std::make_shared<OutboundPull>(context_, transfer, peer, std::move(record)),
                options);
}

bool Service::takes_parts() const {
  return context_.config.own_voucher_types.contains(own_voucher_type);
}

Channel* Service::find(const net::PeerId& peer, const Message& message) const {
  const auto found = context_.by_wire.find({!message.is_from_initiator(), peer, message.wire_id});
  return found == context_.by_wire.end() ? nullptr : found->second;
}

Channel* Service::find_live_push(const net::PeerId& peer, std::uint64_t wire_id) const {
  Channel* channel = find(peer, {.is_request = false, .wire_id = wire_id});
  if (channel == nullptr) return nullptr;
  const transfer::Record& record = channel->transfer().record();
  return channel->transfer().is_awake() && !record.is_ending() && !record.info.is_pull ? channel
                                                                                       : nullptr;
}

// Whoever has been idle the longest goes. Its peer loses nothing: a restart opens it anew.
bool Service::make_room_for(const net::PeerId& peer, Instant now) {
  const Limits& limits = context_.config.limits;
  const auto counted = context_.inbound_of.find(peer);
  const bool has_some = counted != context_.inbound_of.end();
  const bool peer_is_full =
      has_some && counted->second >= limits.waiting_per_peer + limits.running_per_peer;
  if (!peer_is_full && context_.inbound < limits.waiting + limits.running) return true;

  // A sample is enough, and keeps a flood of openings cheap.
  constexpr std::size_t candidates_max = 256;
  transfer::Transfer* oldest = nullptr;
  auto next = context_.by_wire.lower_bound(peer_is_full ? WireKey{false, peer} : evicted_last_);
  for (std::size_t count = 0; count < candidates_max; ++count, ++next) {
    const bool at_end = next == context_.by_wire.end() || next->first.we_initiate ||
                        (peer_is_full && next->first.peer != peer);
    evicted_last_ = at_end ? WireKey() : next->first;
    if (at_end) break;
    transfer::Transfer& one = next->second->transfer();
    if (dynamic_cast<InboundChannel&>(*next->second).is_idle() &&
        (oldest == nullptr || one.record().info.created < oldest->record().info.created))
      oldest = &one;
  }
  if (oldest != nullptr)
    oldest->fail_with({ErrorCode::busy, "it was idle, and had to make room for newer transfers"},
                      now);
  // A peer that has none may always have one, so that others cannot shut it out.
  return oldest != nullptr || !has_some;
}

Result<Channel*> Service::find_or_admit(const net::PeerId& peer, const Message& opening,
                                        Instant now) {
  if (manager_->is_closing()) return fail(ErrorCode::busy, "the node is closing");
  if (Channel* known = find(peer, opening)) {
    if (!known->transfer().record().is_ending()) return known;
    return fail(ErrorCode::busy, "the channel is closing");
  }
  TRY(check_opening(opening));
  const Config& config = context_.config;
  const std::string& type = opening.voucher->type;
  transfer::Record record{
      .info = {.is_pull = opening.is_pull,
               .is_initiator = false,
               .protocol =
                   type == filecoin::proposal_type ? Protocol::filecoin : Protocol::data_transfer,
               .peer = peer.to_string(),
               .wire_id = opening.wire_id,
               .root = opening.root,
               .selector = opening.selector,
               .name = opening.is_pull ? "" : name_in(*opening.voucher).substr(0, NAME_MAX),
               .vouchers = {without_token(*opening.voucher, peer.to_string(),
                                          context_.self.to_string())},
               .detached = true},
      .monitor = config.responder_monitor(),
      .has_custom_voucher = !config.own_voucher_types.contains(type)};
  if (config.gate) TRY(config.gate(record.info));
  if (!make_room_for(peer, now)) return fail(ErrorCode::busy, "too many transfers are open");
  manager_->accept(std::move(record), peer, now);
  return find(peer, opening);
}

void Service::handle_request(RequestId request, const graphsync::RequestReceived& received,
                             Instant now) {
  // A request that names a push has not been shown to the policy, so it gets only that push.
  const auto names = channel_of_part(received.own_extensions);
  if (names && takes_parts() && !received.subrequest.channel)
    return handle_part(request, received, *names, now);
  const std::vector<Message> messages = messages_in(received.info->extensions);
  const Message message = messages.empty() ? Message() : messages.front();
  Result<Channel*> channel = std::unexpected(unknown_channel_error());
  Channel* known = messages.empty() ? nullptr : find(received.peer, message);
  const bool is_live = known != nullptr && !known->transfer().record().is_ending();
  if (manager_->is_closing()) {
    channel = fail(ErrorCode::busy, "the node is closing");
  } else if (received.subrequest.channel) {
    if (Channel* push = find_live_push(received.peer, *received.subrequest.channel))
      return push->handle_part(request, received, {}, now);
  } else if (message.is_opening() && (message.is_pull || known != nullptr)) {
    channel = find_or_admit(received.peer, message, now);
  } else if (message.is_from_initiator() && !is_live) {
    return reopen_pull(request, received, message);
  } else if (is_live && (message.is_request || known->transfer().is_awake())) {
    channel = known;
  }
  if (channel) return (*channel)->handle_request(request, received, message, now);
  refuse_request(context_, request, message, channel.error(), now);
}

// If we no longer know the ID, the peer restarts, and the journal then tells how the channel ended.
void Service::handle_part(RequestId request, const graphsync::RequestReceived& received,
                          const Message& names, Instant now) {
  Result<Channel*> channel = fail(ErrorCode::disconnected, "the channel is no longer open");
  if (names.opens() || find(received.peer, names) != nullptr)
    channel = find_or_admit(received.peer, names, now);
  if (channel) return (*channel)->handle_part(request, received, names, now);
  refuse_request(context_, request, names, channel.error(), now);
}

// Go drops the blocks that are in flight when it pauses, and resumes with a bare update. We may
// have sent our last block by then, and finished. The look-up comes after any commit under way.
void Service::reopen_pull(RequestId request, const graphsync::RequestReceived& received,
                          const Message& update) {
  looked_up_.insert(request);
  auto look_up = [journal = context_.config.journal, peer = received.info->peer,
                  id = update.wire_id] { return find_earlier(*journal, peer, id); };
  auto reopen = [this, request, received, update](const std::optional<TransferInfo>& earlier,
                                                  Instant now) {
    looked_up_.erase(request);
    if (!context_.engine.responder().status(request)) return;
    Result<Channel*> channel = std::unexpected(unknown_channel_error());
    if (earlier && earlier->is_pull && find(received.peer, update) == nullptr) {
      channel = find_or_admit(received.peer,
                              {.is_request = true,
                               .wire_id = earlier->wire_id,
                               .voucher = earlier->vouchers.at(0),
                               .is_pull = true,
                               .root = earlier->root,
                               .selector = earlier->selector},
                              now);
    }
    if (channel) return (*channel)->handle_request(request, received, update, now);
    refuse_request(context_, request, update, channel.error(), now);
  };
  context_.config.run_journal(make_job(std::move(look_up), std::move(reopen)));
}

// Duplicates, and messages about a channel that is unknown or finished, are normal.
void Service::handle_received(const Messenger::Received& received, Instant now) {
  const Message& message = received.message;
  Result<Channel*> channel = find(received.peer, message);
  if (message.is_opening()) {
    channel = message.is_pull && *channel == nullptr
                  ? fail(ErrorCode::rejected, "a pull opens with a GraphSync request")
                  : find_or_admit(received.peer, message, now);
  }
  if (!channel) {
    return context_.messenger.send(received.connection, {},
                                   refusal_of(message, graphsync::Reason::of(channel.error())));
  }
  if (*channel == nullptr) return;
  const auto connection = context_.connections.find(received.connection);
  if (connection != context_.connections.end()) ++connection->second.messages_heard;
  (*channel)->handle_message(received.connection, message, now);
}

void Service::handle_notice(const graphsync::Notice& notice, Instant now) {
  if (const auto* received = std::get_if<graphsync::RequestReceived>(&notice.body))
    return handle_request(notice.request, *received, now);
  const auto owner = context_.by_request.find(notice.request);
  if (owner != context_.by_request.end()) owner->second->handle_notice(notice, now);
}

bool Service::handle_next(Instant now) {
  if (const auto notice = context_.engine.poll_notice()) {
    handle_notice(*notice, now);
    return true;
  }
  const std::optional<Messenger::Event> event = context_.messenger.poll();
  if (!event) return false;
  if (const auto* received = std::get_if<Messenger::Received>(&*event)) {
    handle_received(*received, now);
  } else if (const auto* delivered = std::get_if<Messenger::Delivered>(&*event)) {
    delivered->callback(delivered->result, now);
  } else {
    const auto& [connection, error] = std::get<Messenger::Disconnected>(*event);
    while (context_.connections.contains(connection))
      context_.connections.at(connection).channels.begin()->second->handle_disconnected(error, now);
  }
  return true;
}

std::vector<const transfer::Transfer*> Service::transfers_with(const net::PeerId& peer) const {
  std::vector<const transfer::Transfer*> transfers;
  for (const bool we_initiate : {false, true}) {
    const auto last = context_.by_wire.upper_bound({we_initiate, peer, UINT64_MAX});
    for (auto next = context_.by_wire.lower_bound({we_initiate, peer}); next != last; ++next) {
      if (next->second->transfer().is_journaled()) transfers.push_back(&next->second->transfer());
    }
  }
  return transfers;
}

void Service::add_peers(std::set<net::PeerId>& peers) const {
  for (const auto& [key, channel] : context_.by_wire) {
    if (channel->transfer().is_journaled()) peers.insert(key.peer);
  }
}

const transfer::Transfer* Service::owner_of(RequestId request) const {
  const auto found = context_.by_request.find(request);
  return found == context_.by_request.end() ? nullptr : &found->second->transfer();
}

void Service::audit(std::vector<std::string>& faults) const {
  std::vector<RequestId> claimed;
  context_.engine.responder().list_owned(claimed);
  for (const RequestId request : claimed) {
    if (!context_.by_request.contains(request) && !looked_up_.contains(request))
      faults.push_back(fmt::format("request {} belongs to no transfer", request));
  }
  for (const auto& [request, channel] : context_.by_request) {
    if (!context_.engine.responder().status(request))
      faults.push_back(
          fmt::format("transfer {} holds a request that is gone", channel->transfer().id()));
  }
}

}  // namespace dagferry::datatransfer
