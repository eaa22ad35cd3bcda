// The library's entry point. Everything else in this folder is reached from here.
#pragma once

#include "dagferry/events.hpp"
#include "dagferry/limits.hpp"
#include "dagferry/name_version.hpp"
#include "dagferry/policy.hpp"
#include "dagferry/storage.hpp"
#include "dagferry/transfer.hpp"
#include "dagferry/transfers.hpp"

namespace dagferry {

// With the first two, which are IPIP-499's, the same input gets the same CID as in Kubo. `sync`
// cuts files by their content, so that a new version shares most blocks with the last.
enum class Profile : std::uint8_t { unixfs_v1_2025, unixfs_v0_2015, sync };

// What a folder leaves out, beside what its .dagferryignore files name.
struct ExcludeOptions {
  // In gitignore's syntax. They decide before any file does.
  std::vector<std::string> patterns;
  bool obeys_gitignore = false;
};

struct ImportOptions {
  // By default `unixfs_v1_2025`. For a name it is the one that the name had, or else `sync`.
  std::optional<Profile> profile;
  // Copies the data into the repo. Otherwise the repo refers to it where it is.
  bool copy = false;
  // Records modes and mtimes, which changes the CIDs.
  bool preserve = false;
  // Treats a CAR as a plain file, and not as the DAG inside it.
  bool as_file = false;
  ExcludeOptions exclude;
};

struct AddRequest {
  // A file, a folder or a CAR, or the s3:// URL of one.
  std::filesystem::path path;
  // If not negative, this is read to its end instead. It is not closed.
  int descriptor = -1;
  ImportOptions options;
  // If not, it is only hashed, as for a push, and a node that serves the repo does not offer it.
  bool share = true;
  // In place of the one in the node's Limits.
  std::optional<std::uint64_t> free_space_floor;
  // For Node::add(). Its roots are from then on served only under a grant: see access.hpp.
  bool is_private = false;

  // If set, it becomes the next version of this name, and a CAR is a file: see names.hpp.
  std::string name;
  // How many versions the name retains. By default as many as before, or else one. With more than
  // one, the data is copied into the repo.
  std::optional<std::uint32_t> versions;
  // Otherwise an empty source fails with `source_changed`, unless the last version was empty too.
  bool allow_empty = false;
  // For Node::add(), without a name. It only gives the roots, and stores nothing.
  bool only_hash = false;
};

struct Root {
  enum class Origin : std::uint8_t { added, served, fetched, pushed };

  Cid cid;
  // What it was read from or written to. Empty for a stream, and for a push that came to the repo.
  std::filesystem::path path;
  Origin origin = Origin::added;
  // All of it can be read now. Unknown for what was fetched.
  std::optional<bool> complete;
  // Of its blocks, with a repeated subtree counted at each place. Unknown for what was fetched.
  std::optional<std::uint64_t> bytes;
  // It is served only under a grant.
  bool is_private = false;
  // When it came to the repo. Unknown if that was before release 0.2.0.
  std::optional<Time> created;
  // Both are set if it is a version of a name.
  std::string name;
  std::uint64_t sequence = 0;
};

struct Added {
  // One, but any number for a CAR.
  std::vector<Root> roots;
  Missing missing;
  // Entries that could not be read, and that the root leaves out.
  Skipped skipped;
};

struct Entry {
  enum class Type : std::uint8_t { file, folder, symlink, other, missing };

  // Raw bytes, which need escaping for display.
  std::string name;
  Cid cid;
  Type type = Type::other;
  // Of a file.
  std::optional<std::uint64_t> size;
};

// Who may fetch, as in ServeOptions.
struct AccessRules {
  std::optional<std::vector<std::string>> allow;
  std::vector<std::string> tokens;

  // Anyone may fetch.
  [[nodiscard]] bool is_open() const { return !allow && tokens.empty(); }
  bool operator==(const AccessRules&) const = default;
};

// Fails with `invalid_argument` unless the token can be sent. The error never repeats it.
Result<void> check_token(std::string_view token);

struct ServeOptions {
  // Only these are served. With none, every root that is or gets added or pushed to the repo is.
  std::vector<AddRequest> sources;
  // Multiaddrs. With none: every interface, on a port that the repo remembers.
  std::vector<std::string> listen;
  // Hears of pushes, and of trouble with the sources, on a worker thread. Safe to print.
  std::function<void(std::string_view)> on_notice;

  // The IDs of the peers that may push with our voucher, or "any".
  std::vector<std::string> accept_push;
  // If set, pushes are written into this folder: as files, or else as a CAR. They are not served.
  std::filesystem::path inbox;
  // For the channels that peers open.
  MonitorOptions monitor;

  // With either of these, a peer must be listed or present a token, whatever protocol or voucher
  // it uses. One that `accept_push` names may push all the same. An empty list allows nobody.
  std::optional<std::vector<std::string>> allow;
  std::vector<std::string> tokens;
  // The largest push, with a repeated subtree counted at each place.
  std::optional<std::uint64_t> push_quota;
  // In place of the node's own, for as long as it serves.
  std::optional<Limits> limits;
  // Hears the rules that hold in place of `allow` and `tokens`, when another call of serve() has
  // made them stricter. It may be called on the thread of that call.
  std::function<void(const AccessRules&)> on_restricted;
  // If set, it hears of each push that has arrived, in place of `on_notice`.
  std::function<void(std::string_view)> on_received;
  // Each sender's pushes go into a folder in the inbox that is named by its peer ID.
  bool inbox_per_sender = false;
  // Each push that arrives whole is remembered for Serving::next_delivery().
  bool record_deliveries = false;

  // Up to four relays through which peers can reach the node, each ending in /p2p/RELAY_ID. serve()
  // waits for their first answers. Trouble goes to `on_notice`, and it keeps trying. With none,
  // `announce` looks for public ones if the node has no public address.
  std::vector<std::string> relays;

  // Makes the roots known in the DHT, also those that are added later, as long as anyone may fetch
  // them. Trouble goes to `on_notice`.
  bool announce = false;
  // For announcing. While it serves, they also take the place of the node's own.
  RoutingOptions routing;
  // Hears, on a thread of its own, that announcing has begun and when it has caught up, and of
  // relays that it gains.
  std::function<void(std::string_view)> on_announced;

  // Publishes a new version whenever a source changes. Each needs a path and a name.
  bool watch = false;
  // Hears of each such version, on a thread of its own. Trouble goes to `on_notice`.
  std::function<void(const NameVersion&)> on_version;
};

namespace detail {
class Core;
struct ServingState;
}  // namespace detail

// A push that has arrived whole.
struct Delivery {
  TransferId transfer;
  Cid root;
  // A peer ID.
  std::string sender;
  // Empty without an inbox.
  std::filesystem::path path;
};

// What one call of Node::serve() offers, until this is destroyed. It must not outlive its Node.
class Serving {
 public:
  explicit Serving(std::shared_ptr<const detail::ServingState> state) : state_(std::move(state)) {}

  [[nodiscard]] const std::vector<Root>& roots() const;
  // To give to peers, ending in /p2p/PEER_ID. The likeliest to be reachable are first.
  [[nodiscard]] const std::vector<std::string>& addresses() const;
  // As bound, with the real ports.
  [[nodiscard]] const std::vector<std::string>& listening() const;

  // Takes on new rules and limits, and ends the transfers that they no longer allow. It ignores
  // `sources`, `listen`, `relays`, `announce`, `routing`, `watch` and the callbacks. After an error
  // the old ones hold.
  [[nodiscard]] Result<void> update(const ServeOptions& options) const;

  // The oldest that has not been acknowledged, also from before a crash. `on_received` is called
  // after each new one is recorded.
  [[nodiscard]] Result<std::optional<Delivery>> next_delivery() const;
  [[nodiscard]] Result<void> acknowledge(const Delivery& delivery) const;

 private:
  std::shared_ptr<const detail::ServingState> state_;
};

struct PeerInfo {
  std::string peer;
  // Both are the peer's own words, escaped.
  std::string agent;
  std::vector<std::string> protocols;
  std::chrono::microseconds round_trip{};
};

struct NodeOptions {
  Limits limits;
  std::shared_ptr<Policy> policy;
  // By the type of a channel's first voucher. They replace the library's own for the same type.
  std::map<std::string, std::shared_ptr<Validator>> validators;
  // For `open` alone, which takes long if it has to rebuild a lost or damaged index.
  Watch opening;
  // Opening a node contacts nobody. Only a search for providers, a name, or announcing does.
  RoutingOptions routing;
  StorageOptions storage;
};

// One repo, its identity and its connections. Every function is safe to call from several threads
// at once. Failures are returned, not thrown.
class Node {
 public:
  // Makes the repo on first use. Fails with `repo_in_use` if another Node has it, in any process.
  static Result<Node> open(const std::filesystem::path& repo, NodeOptions options = {});

  Node(Node&& other) noexcept;
  Node& operator=(Node&& other) noexcept;
  // Interrupts transfers, and waits until they have saved. No call may be under way.
  ~Node();

  // An Ed25519 key is made on first use.
  Result<std::string> peer_id();
  // Takes a libp2p private key in its protobuf form, raw or in base64. Fails with `exists` if the
  // repo has another and `replace` is false, and with `repo_in_use` once the node has used its own.
  Result<void> import_identity(std::span<const std::uint8_t> key, bool replace);

  // Blocks while it hashes. An unchanged file is not read again.
  Result<Added> add(const AddRequest& request, const Watch& watch = {});
  // Walks each shared root, and hashes the files that seem to have changed.
  Result<std::vector<Root>> roots(const Watch& watch = {});
  // A folder's entries, a file itself, or another block's links. Only the repo is read.
  Result<void> list(const Target& target, const std::function<void(const Entry&)>& on_entry);
  // The same from the request's sources or providers, which are asked only for the folder and for
  // the first block of each entry whose link does not tell enough. Nothing is stored. The request's
  // destination, scope and selector are ignored. Fails with `unsupported` unless the target is
  // UnixFS.
  Result<void> list_remote(const GetRequest& request,
                           const std::function<void(const Entry&)>& on_entry,
                           const Watch& watch = {});

  // Blocks while it hashes the sources. Several calls add up; they must agree on all but
  // `sources` and the callbacks, or leave the rest as it is by default. Each keeps the access rules
  // under which it began, which other calls can only make stricter.
  Result<Serving> serve(const ServeOptions& options, const Watch& watch = {});

  // The token is among those that serve() accepts at this moment.
  [[nodiscard]] bool accepts_token(std::string_view token) const;

  // Both block until the transfer has ended. A fetch's disk work runs on the caller's thread.
  // `watch.stop` interrupts: the transfer is then paused, and the same request continues it.
  Outcome get(const GetRequest& request, const Watch& watch = {});
  Outcome push(const PushRequest& request, const Watch& watch = {});
  // The same, in the background. They fail here only if the request is invalid, or if a detached
  // transfer cannot be stored. A push first checks what it has to send.
  // `watch` is only for what comes before the start, such as resolving a name.
  Result<Transfer> start(const GetRequest& request, const Watch& watch = {});
  Result<Transfer> start_push(const PushRequest& request, const Watch& watch = {});
  // Blocks until it knows the root that the target's name stands for, and verifies IPNS records.
  // Gateways among the sources are asked too. get() and start() do this themselves, but keep the
  // root of a fetch that they continue. A target without a name is returned as it is. For a
  // peer's name, it is as Names::resolve().
  Result<Target> resolve_name(const GetRequest& request, const Watch& watch = {});
  // Connects to a peer, asks who it is, and pings it.
  Result<PeerInfo> probe(std::string_view address, const Watch& watch = {});

  // Both return at once, and ignore a request that has ended.
  // Answers a request that Policy::on_request() left open.
  void decide(RequestId id, Admission admission);
  // Pauses, resumes, ends or updates a request in either direction.
  void steer(RequestId id, Verdict verdict);

  Result<Subscription> subscribe(const EventFilter& filter = {});

 private:
  friend class detail::Core;
  friend class Diagnostics;
  friend class Transfers;
  friend class Upkeep;
  explicit Node(std::unique_ptr<detail::Core> core);

  std::unique_ptr<detail::Core> core_;
};

// Fails with `invalid_argument` where a request with these options would.
Result<void> check_options(const MonitorOptions& options);
// For a program's own files. Fails with `disk_full` if `bytes` more at `path` would leave less free
// than the floor, which is as in Limits.
Result<void> check_free_space(const std::filesystem::path& path, std::uint64_t bytes,
                              std::optional<std::uint64_t> free_space_floor = {});

// "MAJOR.MINOR.PATCH"
std::string_view version();

}  // namespace dagferry
