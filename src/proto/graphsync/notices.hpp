// What the engine tells the layer that owns its requests. Notices wait in a queue, so that the
// owner never runs inside a state change.
#pragma once

#include <deque>
#include <set>
#include <variant>

#include "dagferry/progress.hpp"
#include "net/protocol.hpp"
#include "proto/graphsync/extensions.hpp"
#include "proto/graphsync/message.hpp"

namespace dagferry::graphsync {

inline constexpr std::uint64_t no_allowance_limit = UINT64_MAX;

// Where a request stands, in either direction.
struct RequestStatus {
  Progress progress;
  WaitingOn waiting_on = WaitingOn::peer;
  // Unknown while verdicts wait to be applied.
  std::optional<bool> paused_by_us;
  bool paused_by_peer = false;
  // Ours has a leg open. A peer's has messages that are not yet in the socket.
  bool on_wire = false;
  // When the job that has the request was started.
  Instant busy_since = never;
  // Goes up whenever the walk gets further.
  std::uint64_t advances = 0;
  // Bytes of blocks, which the allowance limits: newly stored, or queued and not given up.
  std::uint64_t payload_bytes = 0;

  // Only of a peer's request: the blocks whose bytes are in the socket.
  std::uint64_t sent_blocks = 0;
  std::uint64_t sent_payload_bytes = 0;
  // We have paused a peer's request, and some of its blocks are still going out.
  bool is_pausing = false;

  // The rest only of our own requests, and of their latest leg.
  bool wants_leg = false;
  bool answered = false;
  // The responder said that it has queued the leg, and nothing since.
  bool acknowledged = false;
  bool has_entries = false;
  // It ran to its end, so the responder has finished with it too.
  bool leg_finished = false;
  // In place of a leg, it wants its sources attached. `wants_leg` is set while the first is not.
  bool wants_sources = false;
  // Its data comes by errands.
  bool runs_errands = false;
  // It has its root block, and cannot use it until its sources have answered on modes and dates.
  bool awaits_attributes = false;
  // That block was here already, so perhaps all are.
  bool can_go_offline = false;
};

// The request's status may have changed.
struct StatusChanged {};

// A peer's request, claimed by the owner, waits for Responder::admit() or Responder::dismiss().
struct RequestReceived {
  net::ConnectionId connection;
  net::PeerId peer;
  std::shared_ptr<const RequestInfo> info;
  // The loads that the peer says it has.
  std::uint64_t skipped;
  Subrequest subrequest;
  // Those named "dagferry/...", which `info` leaves out.
  Extensions own_extensions;
};

// Came with a response, or with an update to a claimed request.
struct ExtensionsReceived {
  Extensions extensions;
};

// Our leg or a source was lost or refused. The request uses up what it has, and then wants another.
struct Setback {
  Error error;
  // Of a refusal.
  std::optional<Status> status;
  std::optional<Reason> reason;
  // Of errands: whose they were, and how long that source wants to be left alone.
  std::size_t source = 0;
  Duration retry_after{};
  // The request was paused, or wanted nothing of its sources, so this has cost it nothing.
  bool while_idle = false;
};

// Under a channel, Go cancels a response both to restart and to end, and for the second its message
// follows.
inline bool may_pass(const Setback& setback, bool under_channel) {
  const ErrorCode code = setback.error.code;
  if (!setback.status)
    return code != ErrorCode::protocol && code != ErrorCode::corrupt && code != ErrorCode::rejected;
  if (setback.status == Status::failed_busy) return true;
  if (setback.reason) return is_retryable(*setback.reason);
  return under_channel && setback.status == Status::cancelled;
}

// Our request has ended.
struct Fetched {
  Outcome outcome;
  RequestStatus last;
};

// A claimed request has ended.
struct ResponseEnded {
  RequestStatus last;
  // Set if our last status was written.
  std::optional<Status> status;
  std::optional<Reason> reason;
  // Set if the response could not be delivered.
  std::optional<Error> error;
  // Blocks whose files have changed. The reasons name our own paths.
  Missing changed;
};

struct Notice {
  RequestId request;
  std::variant<StatusChanged, RequestReceived, ExtensionsReceived, Setback, Fetched, ResponseEnded>
      body;
};

class Notices {
 public:
  void push(Notice notice) { queue_.push_back(std::move(notice)); }
  void changed(RequestId request) { changed_.insert(request); }

  std::optional<Notice> poll() {
    if (queue_.empty() && changed_.empty()) return std::nullopt;
    if (queue_.empty()) return Notice{changed_.extract(changed_.begin()).value(), StatusChanged{}};
    Notice notice = std::move(queue_.front());
    queue_.pop_front();
    return notice;
  }

 private:
  std::deque<Notice> queue_;
  std::set<RequestId> changed_;
};

}  // namespace dagferry::graphsync
