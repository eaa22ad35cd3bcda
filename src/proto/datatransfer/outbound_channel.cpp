#include "proto/datatransfer/outbound_channel.hpp"

#include "base/text.hpp"
#include "ipld/block.hpp"
#include "proto/datatransfer/vouchers.hpp"
#include "transfer/errors.hpp"

namespace dagferry::datatransfer {
namespace {

// Go answers only once one of its few workers is free, so this is generous.
constexpr int answer_intervals = 10;
// With less traffic in a stall interval, the peer is not busy with our other transfers.
constexpr std::uint64_t busy_link_bytes_min = 1024;

std::string scope_of(const Cid& root, const DagCbor& selector) {
  Bytes both = to_bytes(root.bytes());
  append(both, selector);
  const auto hash = ipld::sha256(both);
  return to_hex(ByteView(hash).first(12));
}

}  // namespace

OutboundChannel::OutboundChannel() {
  if (!private_record_ && record_.info.vouchers.empty()) {
    // The transfer is new, or its last run had no channel, as in a search.
    start_afresh();
  } else if (private_record_ || record_.info.wire_id == 0) {
    renew_wire(record_.info.root, record_.info.selector, record_.info.wire_id);
  }
}

void OutboundChannel::start_afresh() {
  if (record_.wanted_protocol == Protocol::automatic)
    record_.info.protocol = Protocol::data_transfer;
  record_.started = false;
  renew_wire(record_.info.root, record_.info.selector);
}

void OutboundChannel::dial() {
  std::vector<net::Multiaddr> addresses;
  for (const std::string& text : record_.addresses) {
    if (auto address = net::Multiaddr::parse(text)) addresses.push_back(*std::move(address));
  }
  context_->host.dial(std::move(addresses), transfer_->has_caller(),
                      while_alive([this, opening = openings_](
                                      const Result<net::ConnectionId>& connection, Instant now) {
                        // The peer may have come back by itself meanwhile.
                        if (!is_ending() && (opening == openings_ || stage_ == Stage::unsent))
                          handle_dialed(connection, now);
                      }));
}

void OutboundChannel::handle_dialed(const Result<net::ConnectionId>& connection, Instant now) {
  if (!connection) return fail_attempt(connection.error(), true, now);
  const net::Connection* open = context_->host.connection(*connection);
  if (open != nullptr && open->peer() != peer_) {
    // The addresses are of several peers.
    set_wire(open->peer(), record_.info.wire_id);
    transfer_->set_peer(peer_);
    wire_is_fresh_ = true;
    start_afresh();
  }
  if (open != nullptr) set_connection(*connection);
  if (open == nullptr || !on_connected(now))
    fail_attempt({ErrorCode::disconnected, "the peer closed the connection"}, true, now);
}

void OutboundChannel::drop_opening(Instant now) {
  stage_ = Stage::unsent;
  step_at_ = never;
  is_accepted_ = false;
  ++openings_;
  on_opening_dropped(now);
  transfer_->touch();
}

void OutboundChannel::hang_up(const std::optional<Error>& stall, Instant now) {
  drop_opening(now);
  if (!stall || !connection_) return;
  context_->host.disconnect(*connection_, *stall);
  set_connection(std::nullopt);
}

void OutboundChannel::fail_attempt(const Error& error, bool is_retryable, Instant now) {
  report_failure({error, is_retryable}, now);
  drop_opening(now);
}

// A responder ends a pull by itself once it has sent its last status.
void OutboundChannel::tell_of_end(const std::optional<Error>& reason) {
  if (!reason || !record_.wire_spent) Channel::tell_of_end(reason);
}

void OutboundChannel::advance(Instant now) {
  if (record_.wire_scope.empty()) renew_wire(record_.info.root, record_.info.selector);
  if (stage_ == Stage::answered && is_known_to_peer()) tell_of_pause();
  exchange_vouchers();
  if (step_at_ <= now && !transfer_->record().user_paused) check_wait(now);
}

std::string OutboundChannel::proof() const {
  return transfer_->record().credential_for(peer_.to_string());
}

// A channel serves one root and selector, once. A hole that needs a channel of its own, or a DAG
// that goes on below a cut, takes another.
bool OutboundChannel::prepare_wire(const Cid& root, const DagCbor& selector) {
  if (has_channel() && ((record_.wire_spent && !record_.finalizing) ||
                        record_.wire_scope != scope_of(root, selector)))
    renew_wire(root, selector);
  return transfer_->is_saved();
}

void OutboundChannel::renew_wire(const Cid& root, const DagCbor& selector, std::uint64_t wire_id) {
  TransferInfo& info = record_.info;
  if (!record_.wire_spent && info.wire_id != wire_id) post_cancel(std::nullopt);
  // Below 2^63, which is all that older Go peers can read.
  set_wire(peer_, wire_id != 0 ? wire_id : std::max<std::uint64_t>(context_->random() >> 1U, 1));
  record_.wire_scope = scope_of(root, selector);
  record_.wire_spent = record_.peer_complete = record_.finalizing = record_.peer_paused = false;
  wire_is_fresh_ = true;
  told_paused_ = is_accepted_ = false;
  if (!record_.has_custom_voucher) {
    info.vouchers = {
        info.is_pull && info.protocol == Protocol::filecoin
            ? filecoin::proposal(info.wire_id, root, selector)
            : with_proof(info.is_pull ? own_voucher() : info.vouchers.front(), proof())};
  }
  if (!private_record_) transfer_->save();
}

Message OutboundChannel::opening_of(const Cid& root, const DagCbor& selector, bool restarts) const {
  Message message = message_of(restarts ? Message::Type::restart : Message::Type::open);
  message.is_pull = record_.info.is_pull;
  message.root = root;
  message.selector = selector;
  message.voucher = record_.info.vouchers.front();
  return message;
}

Message OutboundChannel::begin_opening(const Cid& root, const DagCbor& selector, bool restarts,
                                       Instant now) {
  stage_ = Stage::sent;
  ++openings_;
  sent_restart_ = restarts;
  wire_is_fresh_ = false;
  if (is_data_done()) {
    await_completion(now);
  } else if (restarts && transfer_->record().accepted) {
    await_for(answer_intervals * record_.monitor.stall_interval, now);
  }
  return opening_of(root, selector, restarts);
}

void OutboundChannel::await_completion(Instant now) {
  await_for(std::min(record_.monitor.stall_interval, record_.monitor.complete_timeout / 2), now);
}

void OutboundChannel::await_for(Duration patience, Instant now) {
  step_at_ = now + patience;
  awaited_since_ = link_stats();
}

// A first opening that gets no answer is waiting in the peer's queue, until the deadline. Only a
// restart and a completion are asked for again, and not while the peer's other transfers move.
void OutboundChannel::check_wait(Instant now) {
  const MonitorOptions& monitor = record_.monitor;
  const bool awaits_answer = stage_ == Stage::sent && !is_data_done();
  const unsigned intervals = awaits_answer ? answer_intervals : 1;
  const net::LinkStats link = link_stats();
  const std::uint64_t moved = std::max(fetch::bytes_moved(awaited_since_, link, true),
                                       fetch::bytes_moved(awaited_since_, link, false));
  step_at_ = never;
  if (!awaits_answer && (!is_data_done() || record_.finalizing)) return;
  if (moved >= std::max(monitor.stall_min_bytes, busy_link_bytes_min) * intervals)
    return await_for(monitor.stall_interval * intervals, now);
  if (!awaits_answer) return on_completion_overdue(now);
  const Error stall =
      make_error(ErrorCode::timeout, "the peer did not answer the restart within {}",
                 format_duration(monitor.stall_interval * intervals));
  report_failure({stall}, now);
  hang_up(stall, now);
}

std::optional<WaitingOn> OutboundChannel::waiting_on_opening() const {
  if (is_data_done() && connection_) return WaitingOn::completion;
  return stage_ == Stage::sent ? std::optional(WaitingOn::acceptance) : std::nullopt;
}

void OutboundChannel::handle_message(net::ConnectionId /*connection*/, const Message& message,
                                     Instant now) {
  if (is_ending() || !has_channel()) return;
  transfer_->touch();
  if (message.type == Message::Type::restart_existing) {
    // While an attempt is under way, this is about the one before it.
    if (stage_ == Stage::answered && !transfer_->record().user_paused)
      fail_attempt({ErrorCode::timeout, "the peer asked for a restart"}, true, now);
  } else if (message.type == Message::Type::cancel) {
    if (record_.info.is_pull && is_data_done() && !record_.finalizing)
      return transfer_->complete(now);
    const auto reason = reason_in(message.voucher);
    if (!reason || !is_retryable(*reason)) return give_up(error_of_peer(reason), now);
    record_.wire_spent = true;
    record_.finalizing = false;
    fail_attempt(error_of_peer(reason), true, now);
  } else if (message.is_verdict()) {
    handle_verdict(message, now);
  } else {
    set_peer_paused(message.paused, now);
  }
}

void OutboundChannel::handle_verdict(const Message& message, Instant now) {
  if (message.voucher && !reason_in(message.voucher) && check_voucher(*message.voucher)) {
    transfer::add_voucher(record_.info.voucher_results, *message.voucher);
    note(TransferEvent::new_voucher_result, now, escape(message.voucher->type));
    has_new_result_ = record_.has_custom_voucher;
  }
  const bool is_free_retrieval = record_.info.protocol == Protocol::filecoin;
  if (!message.accepted ||
      (is_free_retrieval && message.voucher && filecoin::obstacle_in(*message.voucher)))
    return handle_refusal(message, now);
  if (stage_ == Stage::sent) stage_ = Stage::answered;
  is_accepted_ = stage_ == Stage::answered;
  wire_is_fresh_ = false;
  transfer_->note_acceptance(now);
  if (message.type != Message::Type::complete) {
    if (!record_.finalizing) set_peer_paused(message.paused, now);
    return;
  }
  // Complete can overtake the last blocks, and even the acceptance.
  if (record_.peer_complete || (message.paused && record_.finalizing)) return;
  record_.finalizing = message.paused;
  record_.peer_complete = !message.paused;
  record_.wire_spent = record_.info.is_pull;
  note(message.paused ? TransferEvent::responder_begins_finalization
                      : TransferEvent::responder_completes,
       now);
}

void OutboundChannel::handle_refusal(const Message& message, Instant now) {
  const auto reason = reason_in(message.voucher);
  const bool answers_opening = message.opens() && stage_ == Stage::sent;
  record_.wire_spent = !message.accepted;
  if (reason && reason->is(ErrorCode::cancelled)) return give_up(error_of_peer(reason), now);
  if (reason && reason->is(ErrorCode::not_found) && message.type == Message::Type::complete)
    return on_partial(*reason, now);
  if (reason && is_retryable(*reason)) return fail_attempt(error_of_peer(reason), true, now);
  // Go refuses, without a word, to restart a channel that it never saw or that it has finished.
  if (answers_opening && sent_restart_ && !message.voucher) {
    note(TransferEvent::open, now, "the peer would not restart its channel, so we open a new one");
    record_.finalizing = false;
    return drop_opening(now);
  }
  std::string why = "it gave no reason";
  if (message.voucher) {
    why = reason ? reason->message
                 : filecoin::obstacle_in(*message.voucher)
                       .value_or("its reason is a voucher result of type " +
                                 quote(message.voucher->type));
  }
  if (ask_otherwise(why, !message.accepted && message.voucher && !reason, now)) return;
  const Error error{ErrorCode::rejected, "the peer rejected the transfer: " + why};
  tell_of_end(error);
  give_up(error, now);
}

void OutboundChannel::on_partial(const graphsync::Reason& reason, Instant now) {
  Error error = transfer::partial_error(transfer_->missing, transfer_->skipped);
  if (transfer_->missing.count == 0 && transfer_->skipped.count == 0 && !reason.message.empty())
    error.message = reason.message;
  record_.partial = true;
  give_up(std::move(error), now);
}

void OutboundChannel::send_voucher(Voucher voucher, const transfer::Reply& reply, Instant now) {
  Result<void> sendable = check_voucher(voucher);
  if (sendable && !record_.has_custom_voucher) {
    sendable = fail(ErrorCode::invalid_argument,
                    "transfer {} was not opened with a voucher of yours", transfer_->id());
  } else if (sendable && record_.vouchers_owed + 1 >= transfer::vouchers_kept) {
    sendable =
        fail(ErrorCode::busy, "the earlier vouchers of transfer {} have not reached the peer",
             transfer_->id());
  }
  if (!sendable) return reply(sendable);
  note(TransferEvent::new_voucher, now, escape(voucher.type));
  transfer::add_voucher(record_.info.vouchers, std::move(voucher));
  ++record_.vouchers_owed;
  transfer_->when_saved(reply);
}

// A voucher that was lost with its connection is sent again after the restart.
void OutboundChannel::exchange_vouchers() {
  const std::vector<Voucher>& vouchers = record_.info.vouchers;
  if (record_.vouchers_owed > 0 && !is_sending_voucher_ && connection_ &&
      stage_ == Stage::answered) {
    Message message = message_of(Message::Type::voucher);
    message.voucher = vouchers.at(vouchers.size() -
                                  std::min<std::size_t>(record_.vouchers_owed, vouchers.size()));
    is_sending_voucher_ = true;
    post(std::move(message),
         while_alive([this, opening = openings_](const Result<void>& delivered, Instant now) {
           is_sending_voucher_ = false;
           if (delivered) {
             // The transfer may have been continued with another voucher meanwhile.
             if (record_.vouchers_owed > 0) --record_.vouchers_owed;
             transfer_->save();
           } else if (opening == openings_) {
             fail_attempt(fail("cannot send a voucher", delivered.error()).error(), true, now);
           }
         }));
  }
  const Config& config = context_->config;
  if (!has_new_result_ || is_asking_policy_ || !config.policy) return;
  has_new_result_ = false;
  is_asking_policy_ = true;
  config.run(make_job([policy = config.policy,
                       info = transfer_->describe()] { return policy->on_voucher_result(info); },
                      while_alive([this](std::optional<Voucher> answer, Instant now) {
                        is_asking_policy_ = false;
                        if (!answer || is_ending()) return;
                        const auto on_reply = [this, now](const Result<void>& sent) {
                          if (!sent && sent.error().code == ErrorCode::invalid_argument)
                            transfer_->fail_with(sent.error(), now);
                        };
                        send_voucher(*std::move(answer), on_reply, now);
                      })));
}

}  // namespace dagferry::datatransfer
