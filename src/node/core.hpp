#pragma once

#include "dagferry/node.hpp"
#include "node/access/grant_keeper.hpp"
#include "node/event_hub.hpp"
#include "node/fleet/fleet_agent.hpp"
#include "node/identity.hpp"
#include "node/network.hpp"
#include "node/versions/name_table.hpp"
#include "repo/import/import.hpp"

namespace dagferry::detail {

// Owns the parts of a Node, and wires the network to the repo and the access rules. Safe to use
// from several threads.
class Core {
 public:
  Core(std::unique_ptr<repo::Repo> repo, NodeOptions options)
      : repo_(std::move(repo)), options_(std::move(options)) {
    apply_limits();
  }
  ~Core();
  // Node::open(), on any file system.
  static Result<Node> open_node(FileSystem& file_system, const std::string& repo,
                                NodeOptions options = {});
  static Core& of(Node& node) { return *node.core_; }

  repo::Repo& repo() { return *repo_; }
  Identity& identity() { return identity_; }
  EventHub& events() { return events_; }
  ServedSet& served() { return served_; }
  GrantKeeper& grants() { return grants_; }
  NameTable& names() { return names_; }
  // Its network is always set.
  [[nodiscard]] const RoutingOptions& routing() const { return options_.routing; }
  // Reads all the repo's blocks, whether they are shared or not.
  std::unique_ptr<storage::BlockSource> read_everything();

  // Started on first use, so that local work needs no key and no threads.
  Result<std::shared_ptr<Network>> network();
  // The same for a transfer that reaches no peer, and so can do without a key that is damaged.
  Result<std::shared_ptr<Network>> local_network();
  // Null if it has not been started.
  std::shared_ptr<Network> running_network();

  // Reads the roots, the names and the grants from the catalog, and puts them in force.
  Result<void> load_shares();
  // Call both after the served set has changed.
  void apply_limits();
  // Ends the requests and transfers that the rules no longer allow. `ended` are the grants that
  // have just been revoked, or have expired.
  void apply_rules(const std::vector<repo::GrantRecord>& ended = {});
  // Call it after a name has changed, and is on offer as it should be. It ignores an empty one.
  Result<void> note_name(std::string_view name);
  // Answers the peers that wait for a version, if there is one now.
  void wake_followers();
  // Closes the connections of those who are fetching under the grant, so that they try again later.
  void disconnect_holders(const repo::GrantRecord& grant);
  [[nodiscard]] Limits limits() const { return served_.rules()->limits.value_or(options_.limits); }
  Result<void> count_if_refused(const std::string& peer, Result<void> verdict);
  [[nodiscard]] std::uint64_t requests_refused() const { return requests_refused_; }

  // A copy of `listening`.
  std::vector<net::Multiaddr> bound_addresses() {
    const std::scoped_lock lock(listening_mutex);
    return listening;
  }

  // Held by whoever changes what the node listens on.
  std::mutex listening_mutex;
  std::vector<net::Multiaddr> listening;
  std::size_t listener_count = 0;
  // Of the calls of serve() that have any. The oldest take the place of the node's own.
  std::map<ServedSet::Id, RoutingOptions> serving_routing;

  const Time opened_at = calendar_time();
  std::atomic<std::uint64_t> gateway_sent_bytes = 0;

 private:
  Result<void> check_request(const std::string& peer, const std::string& proof) const;
  Result<void> check_root(const std::string& peer, const std::string& proof, const Cid& root,
                          const repo::Shares& private_shares) const;
  Result<std::optional<graphsync::StoredAttributes>> find_attributes(
      const std::string& peer, const graphsync::AttributeRequest& request);
  graphsync::Config graphsync_config();
  datatransfer::Config transfer_config();

  std::unique_ptr<repo::Repo> repo_;
  Identity identity_{*repo_};
  NodeOptions options_;
  EventHub events_;
  ServedSet served_;
  NameTable names_{*repo_, served_};
  GrantKeeper grants_{*repo_, served_, std::bind_front(&Core::apply_rules, this)};
  std::mutex mutex_;
  std::shared_ptr<Network> network_;
  // Set if the network runs under a throwaway key, which no peer may see.
  std::optional<Error> key_damage_;
  std::atomic<std::uint64_t> requests_refused_ = 0;
  std::unique_ptr<FleetAgent> fleet_agent_;
};

// Fails with `invalid_argument` unless it can be dialled.
Result<net::Multiaddr> parse_source(std::string_view text);

}  // namespace dagferry::detail
