// What to fetch or push, and a handle on the transfer while it runs.
#pragma once

#include <chrono>
#include <filesystem>
#include <map>
#include <memory>

#include "dagferry/channel.hpp"
#include "dagferry/routing.hpp"

namespace dagferry {

// A root, and a path of entry names or map keys under it.
struct Target {
  Cid root;
  std::vector<std::string> path;
  // The URL of the gateway, if the target was read from its link. A fetch adds it to its sources.
  std::string gateway;
  // An IPNS key, a DNSLink domain, or '@' and a peer's name, in place of the root.
  // Node::resolve_name() turns it into one.
  std::string name;

  // Reads "CID/a/b", "/ipfs/CID/a/b", "ipfs://CID/a/b", or a gateway's link in the form
  // "https://HOST/ipfs/CID/a/b" or "https://CID.ipfs.HOST/a/b". Only links are percent-decoded, and
  // their query and fragment are ignored. With "ipns" for "ipfs", the last four have a name. So
  // has "@NAME/a/b".
  static Result<Target> parse(std::string_view text);

  // Without the '@'. Empty for any other kind of target.
  [[nodiscard]] std::string_view peer_name() const {
    return name.starts_with('@') ? std::string_view(name).substr(1) : std::string_view();
  }
};

// How much of what the path leads to is wanted. The blocks on the path always come too.
enum class Scope : std::uint8_t {
  all,     // Everything under it.
  entity,  // A whole file, or a folder's listing without its entries.
  block,   // One block.
};

// Both ends are included. A negative position counts from the end: -1 is the last byte.
struct ByteRange {
  std::int64_t from = 0;
  std::int64_t to = -1;
};

// The place in the walk at which to begin. What comes before it is left out, but for the blocks
// on the way.
struct StartPoint {
  // From the root, so it includes the target's path. Segments are joined by '/'.
  std::string path;
  // In the file that the path leads to. The walk begins with the chunk that holds this byte.
  std::uint64_t offset = 0;
};

struct Destination {
  enum class Kind : std::uint8_t {
    files,   // A file or a folder, at `path`.
    car,     // A CARv1 at `path`: in walk order, each CID once, without identity blocks.
    blocks,  // Only the blocks: into `store` if it is set, else into the repo.
  };

  Kind kind = Kind::blocks;
  // A symlink here is followed. If it ends in a slash, a single file goes into that folder.
  std::filesystem::path path;
  // If not negative, a file's bytes or a CAR are streamed here instead. It is not closed. Ignore
  // SIGPIPE, or a reader that goes away ends the process.
  int descriptor = -1;
  std::shared_ptr<BlockStore> store;
  // Replaces files that are in the way. Other files in a folder are left alone.
  bool overwrite = false;
  // Brings the files at `path` up to date. If the repo does not know them, they are hashed first,
  // so that only the changes are fetched. A changed file is built beside the old one, and swapped
  // in. A file that dagferry did not write, or that was edited since, is kept as a conflict unless
  // `overwrite` is set too.
  bool update = false;
  // With `update`: once all has arrived, removes what the DAG does not have.
  bool delete_extra = false;
  // With `update`: only lists the changes in the outcome. It fetches folders, but no file data that
  // it can do without.
  bool dry_run = false;
  // Lifts the limit on DAGs that unpack to over 100 times their own size.
  bool allow_expansion = false;
  // In place of the one in the node's Limits.
  std::optional<std::uint64_t> free_space_floor;
  // For files: what is neither fetched nor deleted, in gitignore's syntax. So is what a
  // .dagferryignore at the top of `path` names, if the user has written that.
  std::vector<std::string> exclude;
};

struct GetRequest {
  Target target;
  // Multiaddrs that end in /p2p/PEER_ID, and URLs or HTTP multiaddrs of trustless gateways. The
  // work is shared among them, unless a voucher or the protocol calls for a channel: the first to
  // connect then gets it all, as does the first of one peer's addresses. With none but this node,
  // and no `search`, only the repo is read.
  std::vector<std::string> sources;
  Destination destination;

  Scope scope = Scope::all;
  // Of a file.
  std::optional<ByteRange> bytes;
  // A selector in DAG-JSON, applied at the target, in place of a scope and a range.
  std::string selector;
  // Not for files.
  std::optional<StartPoint> start;

  std::int32_t priority = 0;
  // Sent with each GraphSync request that the fetch makes.
  Extensions extensions;

  Protocol protocol = Protocol::automatic;
  // In place of ours. There is then no other protocol to fall back on.
  std::optional<Voucher> voucher;
  // For a source that asks for one. A peer gets only a proof of it. A gateway gets it only if that
  // is the one source.
  std::string token;
  // In bytes a second; zero is no limit. A peer's transfers share one stream, so while this one
  // runs, all that comes from its peer is held to it. Several sources get equal parts of it.
  std::uint64_t rate_limit = 0;
  MonitorOptions monitor;
  // For Node::start(). It goes on after a reboot: see Transfers::resume_stored(). Not with a
  // stream or a store.
  bool detached = false;

  // By the URL or multiaddr of a gateway among the sources. A token goes only over HTTPS, or to
  // loopback.
  std::map<std::string, std::string> gateway_tokens;
  // A PEM file that replaces the system's certificates. If empty, the usual variables may name one.
  std::filesystem::path ca_file;
  // Also looks for providers of what is not here. They get no token and no voucher of yours.
  bool search = false;
  // Whom to ask for providers and names.
  RoutingOptions routing;

  // Not for Node::start(). Once all of the root has arrived, the node offers it as if it had been
  // added, under the source's name and sequence number if it has those.
  bool share = false;
  // Ticket::apply_to() sets these two. What is shared is served only under a grant.
  bool is_private = false;
  // The source is a `send`, which Node::get() asks for a newer version if its files have changed.
  bool is_of_send = false;
};

struct PushRequest {
  // The whole DAG under it is sent: from `store` if that is set, else from the repo. It is open
  // only to this peer, for this transfer.
  Cid root;
  // Multiaddrs that end in /p2p/PEER_ID. The first to connect is used.
  std::vector<std::string> addresses;
  // What a dagferry receiver with an inbox calls it, if it can. Not sent with your own voucher.
  std::string name;
  std::shared_ptr<BlockStore> store;

  // In place of ours.
  std::optional<Voucher> voucher;
  // Both as in a GetRequest.
  std::string token;
  std::uint64_t rate_limit = 0;
  MonitorOptions monitor;
  // For Node::start_push(). It goes on after a reboot. Not with a store.
  bool detached = false;
};

namespace detail {
class TransferState;
}

// A transfer that runs in the background. Copies refer to the same one, which goes on if they are
// all destroyed. Safe to use from any thread, also after its Node is gone.
class Transfer {
 public:
  explicit Transfer(std::shared_ptr<detail::TransferState> state) : state_(std::move(state)) {}

  [[nodiscard]] const TransferId& id() const;
  // The GraphSync request of a fetch, which it keeps across restarts unless it is detached.
  [[nodiscard]] RequestId request_id() const;
  [[nodiscard]] Progress progress() const;

  // A fetch blocks until nothing more can arrive and all that did is saved, or until it ends. If
  // the peer does not answer within `timeout`, its request is cancelled and the error is `timeout`;
  // the fetch is paused all the same. From a Policy, return a Verdict instead.
  [[nodiscard]] Result<void> pause(
      std::chrono::milliseconds timeout = std::chrono::seconds(10)) const;
  void resume() const;
  // The peer is told, and it ends as cancelled. What was verified is kept.
  void cancel() const;
  // Blocks until it has ended. It counts as interrupted if its Node closes first.
  [[nodiscard]] Outcome wait() const;

 private:
  std::shared_ptr<detail::TransferState> state_;
};

}  // namespace dagferry
