// The one interface through which a fetch gets blocks. A protocol's client implements it.
#pragma once

#include <functional>
#include <variant>

#include "base/account.hpp"
#include "base/time.hpp"
#include "dagferry/progress.hpp"
#include "dagferry/request.hpp"
#include "ipld/block.hpp"
#include "ipld/cursor.hpp"
#include "ipld/selector_syntax.hpp"
#include "net/link_stats.hpp"

namespace dagferry::fetch {

// Never reused within a fetch.
using RequestId = std::uint64_t;

struct OneBlock {};
// The root and the blocks under it, in any order that has parents before their children.
struct Subtree {};
// A stream: every load of a walk, in the walk's order.
struct RestOfWalk {
  ipld::Query query;
  // Where a source with the capability `cursors` starts.
  std::optional<ipld::Cursor> start;
  // For any other source: the number of loads whose blocks are not to be sent.
  std::uint64_t skip_first = 0;
};

struct Request {
  RequestId id = 0;
  Cid root;
  std::variant<OneBlock, Subtree, RestOfWalk> shape;
  // The link indexes that lead from the fetch's root to this one, if `needs_paths` is set.
  std::vector<std::uint32_t> path;
};

// What a source can be asked for. It may lower any of these as it learns its peer's limits.
struct Capabilities {
  // OneBlock and Subtree. Together they are called parts.
  bool blocks = true;
  bool subtrees = false;
  // RestOfWalk, and its `start`.
  bool streams = false;
  bool cursors = false;
  // It serves a part only if it is told where that lies in the DAG.
  bool needs_paths = false;
  // It cuts a walk of a whole DAG at this depth. Zero is no limit.
  std::uint32_t depth_max = 0;
  std::size_t in_flight_max = 1;
};

// What a source says about one block.
struct Entry {
  enum class Kind : std::uint8_t {
    present,
    missing,
    // The source has sent this subtree before, and does not walk it again.
    repeat,
  };

  Cid cid;
  Kind kind = Kind::present;
  // Null unless the source sent bytes that hash to `cid`.
  std::shared_ptr<const ipld::Block> block;
};

// The source takes requests from now on.
struct Connected {};

struct Blocks {
  RequestId request = 0;
  std::vector<Entry> entries;
  // Why the last entry is missing, if the source said so. The code is `source_changed` or
  // `not_found`.
  std::optional<Error> why_missing;
  // Of a stream: it began at the request's `start`.
  bool began_at_start = false;
  std::size_t wire_bytes = 0;
  // Lives until the fetch has used the entries. A source stops its peer while much is reserved.
  Reservation memory;
};

// The last event of a request, unless the whole source fails.
struct Ended {
  enum class How : std::uint8_t {
    // The source has sent all that it has.
    finished,
    // It lacks the request's root.
    dont_have,
    // It is not at fault, and what is still needed may be asked for again: it was busy, the answer
    // broke off, or its capabilities are lower now.
    dropped,
  };

  RequestId request = 0;
  How how = How::finished;
  // Of `dont_have`, as for Blocks.
  std::optional<Error> why_missing;
};

// The source is disconnected, and all its requests have ended.
struct Failed {
  Error error;
  // Connecting again may help.
  bool is_retryable = true;
  // How long the source asks to be left alone.
  Duration retry_after{};
};

// A status and extensions that the application's Policy is to see.
struct Response {
  int status = 0;
  Extensions extensions;
};

using Event = std::variant<Connected, Blocks, Ended, Failed, Response>;

// What the stall detector and the user are told of a connected source.
struct Activity {
  net::LinkStats link;
  // Bytes should be arriving now. They are not due while a request waits in the peer's queue.
  bool data_is_due = false;
  // It is we who keep the source waiting: `disk` or `rate_limit`.
  std::optional<WaitingOn> held_back_by;
};

// A peer, a channel or a gateway, as one fetch uses it. It owns no socket, thread or clock. It
// never retries by itself after Failed: the SourceSet decides whether and when to connect again.
class Source {
 public:
  virtual ~Source() = default;

  // A peer's ID, or a URL without its password. Safe to print.
  [[nodiscard]] virtual std::string name() const = 0;
  [[nodiscard]] virtual Capabilities capabilities() const = 0;
  [[nodiscard]] virtual Activity activity() const = 0;

  // Is answered by Connected or Failed, within a deadline of the source's own.
  virtual void connect(Instant now) = 0;
  // Ends its requests, and drops the events that were not polled. With `stall`, the link is not to
  // be used again.
  virtual void disconnect(const std::optional<Error>& stall, Instant now) = 0;
  // Only while it is connected.
  virtual void request(const Request& request, Instant now) = 0;
  // No Ended follows. Ignores a request that has ended.
  virtual void cancel(RequestId request, Instant now) = 0;
  // Asks it to receive at most this many bytes a second, or any number for zero. The SourceSet
  // enforces the rate anyway; a source that follows it avoids bursts on the wire.
  virtual void limit_rate(std::uint64_t /*rate*/, Instant /*now*/) {}

  // Is called until it gives nothing: after `wake`, after any call above, at poll_timeout(), and
  // after memory was released.
  virtual std::optional<Event> poll(Instant now) = 0;
  [[nodiscard]] virtual Instant poll_timeout() const { return never; }

  // The source calls this when input from elsewhere has given poll() something to do.
  std::function<void()> wake = [] {};
};

}  // namespace dagferry::fetch
