#pragma once

#include "base/event_sink.hpp"
#include "base/result.hpp"
#include "transfer/record.hpp"

namespace dagferry::transfer {

using Reply = std::function<void(Result<void>)>;

// The events and replies of one transfer that wait for the journal, so that nobody hears of a
// change that a crash could undo.
class CommitQueue {
 public:
  void add(TransferEvent event, const Record& record) {
    if (events_.size() < events_max || record.is_ending())
      events_.emplace_back(event, record.info.status);
  }
  void add(Reply reply) {
    if (reply) replies_.push_back(std::move(reply));
  }

  void publish(const Record& record, EventSink& sink) {
    const TransferInfo& info = record.info;
    for (const auto& [event, status] : std::exchange(events_, {})) {
      sink.publish({.kind = Event::Kind::transfer_changed,
                    .direction = record.is_receiver() ? Direction::outgoing : Direction::incoming,
                    .peer = info.peer,
                    .error = info.error,
                    .transfer = info.id,
                    .transfer_event = event,
                    .transfer_status = status,
                    .transfer_root = info.root,
                    .transfer_bytes = info.progress.bytes});
    }
  }
  void reply(const Result<void>& result) {
    for (const Reply& reply : std::exchange(replies_, {})) reply(result);
  }

 private:
  // Only a peer that floods us with messages while the disk is stuck can get to this.
  static constexpr std::size_t events_max = 256;

  std::vector<std::pair<TransferEvent, TransferStatus>> events_;
  std::vector<Reply> replies_;
};

}  // namespace dagferry::transfer
