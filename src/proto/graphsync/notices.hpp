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

// Where the response to a peer's request stands.
struct RequestStatus {
  // By what is in the socket.
  Progress progress;
  WaitingOn waiting_on = WaitingOn::peer;
  // Unknown while verdicts wait to be applied.
  std::optional<bool> paused_by_us;
  bool paused_by_peer = false;
  // It has messages that are not yet in the socket.
  bool on_wire = false;
  // We have paused it, and some of its blocks are still going out.
  bool is_pausing = false;
  // Bytes of blocks that were queued and not given up, which the allowance limits.
  std::uint64_t payload_bytes = 0;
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

// Came with an update to a claimed request.
struct ExtensionsReceived {
  Extensions extensions;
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
  std::variant<StatusChanged, RequestReceived, ExtensionsReceived, ResponseEnded> body;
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
