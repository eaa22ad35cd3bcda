// The one interface through which a fetch gets blocks. A protocol's client implements it.
#pragma once

#include <functional>
#include <span>
#include <variant>

#include "base/account.hpp"
#include "dagferry/request.hpp"
#include "fetch/remote.hpp"
#include "ipld/block.hpp"
#include "ipld/cursor.hpp"
#include "ipld/selector_syntax.hpp"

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

// What the receiver wants done with a link of an attribute DAG. It chooses for each, in
// breadth-first order.
enum class LinkChoice : std::uint8_t {
  skip,
  // It holds the block, but not all that lies under it.
  enter,
  send,
  // This block and all later ones, with no further choices.
  send_rest,
};

// The modes and dates of the files at a path under the root.
struct Attributes {
  std::vector<std::string> path;
  // For the attribute DAG's root and its first link, which saves round trips.
  std::vector<LinkChoice> choices;
};

struct Request {
  RequestId id = 0;
  Cid root;
  std::variant<OneBlock, Subtree, RestOfWalk, Attributes> shape;
  // The link indexes that lead from the fetch's root to this one, if `needs_paths` is set.
  std::vector<std::uint32_t> path;
  // A guess, from what the link claims.
  std::uint64_t expected_bytes = 0;
  // It only finds out whether an earlier version is here, and a stream may follow.
  bool is_probe = false;
  // The application's priority and extensions.
  std::shared_ptr<const RequestInfo> info;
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
  // Of parts.
  std::size_t in_flight_max = 1;
  bool attributes = false;
  // It gives no blocks, but finds sources. It is asked for the block that the walk awaits if no
  // other source can give that, and answers `dont_have` when it has found all that it can.
  bool searches = false;

  bool operator==(const Capabilities&) const = default;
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
    // It lacks the request's root, or a block on the way to a stream's start.
    dont_have,
    // It is not at fault, and what is still needed may be asked for again: it was busy, the answer
    // broke off, or its capabilities are lower now.
    dropped,
    // It gave up after its last entry. That is its failure, unless no walk can go on from there.
    given_up,
  };

  RequestId request = 0;
  How how = How::finished;
  // Of `dont_have`, as for Blocks, and of `given_up`. A request for attributes that was refused has
  // `rejected`.
  std::optional<Error> why_missing;
};

// A status and extensions that the application's Policy is to see.
struct Response {
  int status = 0;
  Extensions extensions;
  Reservation memory;
};

// The next bytes of the answer to Attributes. The first event may have none.
struct AttributeBytes {
  RequestId request = 0;
  Bytes bytes;
  Reservation memory;
};

// Nothing more comes for the request until it is resumed.
struct Paused {
  RequestId request = 0;
};

using Event = std::variant<Connected, Blocks, Ended, Failed, Response, AttributeBytes, Paused>;

// A peer, a channel or a gateway, as one fetch uses it. It answers connect() with Connected or
// Failed.
class Source : public Remote {
 public:
  [[nodiscard]] virtual Capabilities capabilities() const = 0;
  // Only while it is connected.
  virtual void request(const Request& request, Instant now) = 0;
  // No Ended follows. Ignores a request that has ended.
  virtual void cancel(RequestId request, Instant now) = 0;
  // Is called until it gives nothing: after `wake`, after any other call, at poll_timeout(), and
  // after memory was released.
  virtual std::optional<Event> poll(Instant now) = 0;
  [[nodiscard]] virtual Instant poll_timeout() const { return never; }

  // The source calls this when input from elsewhere has given poll() something to do.
  std::function<void()> wake = [] {};

  // The rest is for protocols that can do more.

  // In place of cancel(), if all that the request can bring has come.
  virtual void finish(RequestId request, Instant now) { cancel(request, now); }
  // False if it cannot pause the request, which is then cancelled. Otherwise Paused follows.
  virtual bool set_paused(RequestId /*request*/, bool /*paused*/, Instant /*now*/) { return false; }
  // Answers the links that the AttributeBytes so far have shown.
  virtual void choose_links(RequestId /*request*/, std::span<const LinkChoice> /*choices*/) {}
  // The application's, for the peer.
  virtual Result<void> send_extensions(const Extensions& /*extensions*/, Instant /*now*/) {
    return {};
  }
  // The fetch takes at most `rate` bytes a second, or any number for zero. With `has_reader`, it
  // may also wait for long on whoever reads its output. The SourceSet enforces the rate; a source
  // uses this to avoid bursts on the wire, and to hold up no other fetch that shares its link.
  virtual void set_pace(std::uint64_t /*rate*/, bool /*has_reader*/, Instant /*now*/) {}
  // The bytes of its requests, in all.
  [[nodiscard]] virtual Traffic traffic() const { return {}; }
};

}  // namespace dagferry::fetch
