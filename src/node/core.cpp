#include "node/core.hpp"

#include "base/text.hpp"
#include "net/address.hpp"
#include "node/access/granted_source.hpp"
#include "node/builtin_validators.hpp"
#include "node/fetch_plan.hpp"
#include "node/incoming_push.hpp"
#include "node/pull_description.hpp"
#include "proto/datatransfer/migration.hpp"
#include "proto/datatransfer/vouchers.hpp"
#include "repo/attribute_lookup.hpp"

namespace dagferry::detail {
namespace {

// Old journals stored tokens. Replacing them with proofs takes our peer ID, which repo/ lacks.
Result<void> migrate_journal(repo::Repo& repo) {
  std::optional<std::string> self;
  return repo.local_journal().migrate_bodies([&](const storage::JournalRow& row) {
    // Without the key, the stored proofs are of no use, so any ID will do.
    if (!self) {
      const auto key = net::PrivateKey::decode(repo.read_identity().value_or(Bytes()));
      self = key ? key->public_key().peer_id().to_string() : "";
    }
    return datatransfer::replace_stored_tokens(row, *self);
  });
}

Result<RoutingOptions::Network> network_in_environment() {
  const char* text = ::secure_getenv("DAGFERRY_NETWORK");
  if (text == nullptr || *text == '\0') return RoutingOptions::Network::public_ipfs;
  const Result<RoutingOptions::Network> network = parse_network(text);
  return network ? network : fail("DAGFERRY_NETWORK", network.error());
}

}  // namespace

Result<Node> Core::open_node(FileSystem& file_system, const std::string& repo,
                             NodeOptions options) {
  options.limits = with_bounded_times(options.limits);
  TRY(check_options(options.routing));
  if (!options.routing.network) options.routing.network = TRY(network_in_environment());
  auto opened = TRY(repo::Repo::open(repo, std::exchange(options.opening, {}), file_system,
                                     std::exchange(options.storage, {})));
  auto core = std::make_unique<Core>(std::move(opened), std::move(options));
  // A damaged journal must not keep the stored data from being read.
  if (const auto migrated = migrate_journal(core->repo());
      !migrated && migrated.error().code != ErrorCode::corrupt)
    return std::unexpected(migrated.error());
  const postgres::Fleet* fleet = core->repo().fleet();
  const std::int64_t revision = fleet != nullptr ? fleet->revision() : 0;
  TRY(core->load_shares());
  if (fleet != nullptr) core->fleet_agent_ = TRY(FleetAgent::start(*core, revision));
  return Node(std::move(core));
}

// In this order, a share of a private root is known to be private before it is on offer.
Result<void> Core::load_shares() {
  const repo::Shares published = TRY(repo_->catalog().published_shares());
  TRY(grants_.follow_catalog());
  TRY(names_.load());
  TRY(served_.forget_removed(repo_->catalog()));
  served_.add_to_repo(published);
  wake_followers();
  return served_.empty() ? Result<void>() : grants_.start_timer();
}

Core::~Core() {
  fleet_agent_ = nullptr;
  grants_.stop_timer();
  if (!network_) return;
  network_->drain();
  // A Transfer may outlive us and hold the network, so its threads, which use the repo, stop here.
  network_->stop();
}

std::unique_ptr<storage::BlockSource> Core::read_everything() {
  return std::make_unique<repo::Reader>(*repo_, repo::Reader::Options{.always_verify = false});
}

void Core::apply_limits() {
  repo_->free_space_floor().set(limits().free_space_floor);
  const auto network = running_network();
  if (!network) return;
  network->call(
      [this](Network::Parts& parts, Instant now) { parts.stack.set_limits(limits(), now); });
}

void Core::apply_rules(const std::vector<repo::GrantRecord>& ended) {
  const auto network = running_network();
  if (!network) return;
  // For what has no one root, and for a push, which may link to any block that its peer may read.
  // What was opened after a grant's expiry owes nothing to that grant.
  const auto check_grants = [&](const std::string& peer, const std::string& proof,
                                Time opened = {}) -> Result<void> {
    for (const repo::GrantRecord& grant : ended) {
      if (!grant.has_expired(opened) && served_.is_holder(grant, peer, proof))
        return fail(ErrorCode::rejected, "access denied: the grant was revoked, or has expired");
    }
    return {};
  };
  const graphsync::Gate gate = [&](const std::string& peer, const std::string& proof) {
    const Result<void> allowed = check_grants(peer, proof);
    return allowed ? check_request(peer, proof) : allowed;
  };
  network->call([&](Network::Parts& parts, Instant now) {
    const std::shared_ptr<const ServeRules> rules = served_.rules();
    const repo::Shares private_shares = served_.private_shares();
    parts.engine.responder().revoke(
        [&](const RequestInfo& request, const std::string& proof) {
          return check_root(request.peer, proof, request.root, private_shares);
        },
        now);
    parts.engine.attribute_server().revoke(gate);
    parts.name_server.reconsider(now);
    parts.stack.bitswap().server().revoke(gate);
    parts.transfers.revoke(
        [&](const transfer::Record& record) -> Result<void> {
          const TransferInfo& info = record.info;
          const std::string proof = datatransfer::proof_in(info.vouchers.front());
          if (info.is_pull) return check_root(info.peer, proof, info.root, private_shares);
          TRY(served_.check_channel(info));
          TRY(check_grants(info.peer, proof, info.created));
          return record.has_custom_voucher ? Result<void>() : rules->check_pusher(info.peer);
        },
        now);
  });
}

Result<void> Core::note_name(std::string_view name) {
  if (name.empty()) return {};
  TRY(names_.reload(name));
  wake_followers();
  return {};
}

void Core::wake_followers() {
  if (const auto network = running_network())
    network->post([](Network::Parts& parts, Instant now) { parts.name_server.reconsider(now); });
}

void Core::disconnect_holders(const repo::GrantRecord& grant) {
  const auto network = running_network();
  if (!network) return;
  network->call([&](Network::Parts& parts, Instant now) {
    std::set<std::string> holders;
    const auto note = [&](const std::string& peer, const std::string& proof) {
      if (served_.is_holder(grant, peer, proof)) holders.insert(peer);
      return Result<void>();
    };
    parts.engine.responder().revoke(
        [&](const RequestInfo& one, const std::string& proof) { return note(one.peer, proof); },
        now);
    parts.transfers.revoke(
        [&](const transfer::Record& one) {
          return note(one.info.peer, datatransfer::proof_in(one.info.vouchers.front()));
        },
        now);
    for (const net::PeerId& peer : parts.host.peers()) {
      if (!holders.contains(peer.to_string())) continue;
      for (const net::Connection* connection : parts.host.connections_of(peer))
        parts.host.disconnect(connection->id(), {ErrorCode::disconnected, "the send was stopped"});
    }
  });
}

Result<void> Core::check_root(const std::string& peer, const std::string& proof, const Cid& root,
                              const repo::Shares& private_shares) const {
  const ReadScope readable = TRY(served_.authorize(peer, proof));
  const auto is_in = [&](const repo::Shares& shares) {
    return repo_->index().is_shared(root.multihash(), shares).value_or(false);
  };
  if (private_shares.empty() || !is_in(private_shares) || is_in(*readable.shares)) return {};
  return fail(ErrorCode::rejected, "access denied: {} has no grant for this root any more", peer);
}

Result<void> Core::count_if_refused(const std::string& peer, Result<void> verdict) {
  if (verdict) return {};
  ++requests_refused_;
  events_.publish({.kind = Event::Kind::access_refused, .peer = peer, .error = verdict.error()});
  return verdict;
}

Result<void> Core::check_request(const std::string& peer, const std::string& proof) const {
  TRY(served_.authorize(peer, proof));
  return {};
}

Result<std::optional<graphsync::StoredAttributes>> Core::find_attributes(
    const std::string& peer, const graphsync::AttributeRequest& request) {
  // The receiver of our own push may read the attributes of any root, shared or not.
  std::shared_ptr<const repo::Shares> only;
  if (!request.channel) {
    TRY(count_if_refused(peer, check_request(peer, request.proof)));
    only = TRY(served_.authorize(peer, request.proof)).shares;
  }
  auto root = TRY(repo::find_attributes(*repo_, request.root, request.path, only.get()));
  if (!root) return std::nullopt;
  return graphsync::StoredAttributes{
      *std::move(root), std::make_unique<repo::Reader>(*repo_, repo::Reader::Options())};
}

graphsync::Config Core::graphsync_config() {
  graphsync::Config config{
      .limits = options_.limits, .events = &events_, .policy = options_.policy};
  config.make_source = [this](const std::string& peer, const std::string& proof) {
    // If the rules have changed since the gate was passed, the request is about to be revoked.
    return std::make_unique<GrantedSource>(
        *repo_, served_, served_.authorize(peer, proof).value_or(ReadScope()), false);
  };
  config.gate = [this](const std::string& peer, const std::string& proof) {
    return count_if_refused(peer, check_request(peer, proof));
  };
  config.find_attributes = std::bind_front(&Core::find_attributes, this);
  config.on_source_error = [this](const Error& error) { served_.notify(error.message); };
  return config;
}

datatransfer::Config Core::transfer_config() {
  datatransfer::Config config{{.limits = options_.limits,
                               .journal = &repo_->journal(),
                               .events = &events_,
                               .policy = options_.policy},
                              options_.validators};
  add_builtin_validators(config, *repo_, served_);
  config.gate = [this](const TransferInfo& transfer) {
    return count_if_refused(transfer.peer, served_.check_channel(transfer));
  };
  config.responder_monitor = [this] { return served_.rules()->monitor; };
  config.make_fetch =
      [this](const transfer::Record& record,
             const std::shared_ptr<BlockStore>& store) -> Result<fetch::Driver::Setup> {
    if (record.info.is_pull) return TRY(FetchPlan::decode(record.plan)).set_up(*repo_);
    return plan_incoming_push(record, store, *repo_, served_, grants_);
  };
  config.describe_pull = [this](const TransferInfo& pull) {
    const std::string proof = datatransfer::proof_in(pull.vouchers.front());
    const ReadScope readable = served_.authorize(pull.peer, proof).value_or(ReadScope());
    repo::Reader blocks(*repo_, {.only = readable.shares, .always_verify = false});
    return describe_pull(pull, *repo_, blocks);
  };
  config.make_push_source = [this] { return read_everything(); };
  return config;
}

Result<std::shared_ptr<Network>> Core::local_network() {
  auto started = network();
  if (started) return started;
  // On a full disk, a first key cannot be written.
  const ErrorCode code = started.error().code;
  if (code != ErrorCode::disk_full && (code != ErrorCode::corrupt || identity_.check()))
    return started;
  const std::scoped_lock lock(mutex_);
  if (network_) return network_;
  network_ = TRY(Network::start(identity_.use_throwaway_key(), graphsync_config(),
                                transfer_config(), options_.routing));
  key_damage_ = started.error();
  return network_;
}

Result<std::shared_ptr<Network>> Core::network() {
  const std::scoped_lock lock(mutex_);
  if (key_damage_) return std::unexpected(*key_damage_);
  if (network_) return network_;
  std::deque<transfer::Record> stored;
  // A damaged record must not keep the others from running. Listing reports it.
  TRY(repo_->journal().for_each_unfinished([&stored](const storage::JournalRow& row) {
    if (auto record = transfer::Record::from_row(row)) stored.push_back(*std::move(record));
  }));
  network_ = TRY(Network::start(TRY(identity_.use_key()), graphsync_config(), transfer_config(),
                                options_.routing));
  served_.set_peer_id(network_->peer_id().to_string());
  network_->post([this, stored = std::move(stored)](Network::Parts& parts, Instant now) mutable {
    parts.receipts.set_handler(std::bind_front(&ServedSet::note_receipt, &served_));
    parts.name_server.set_lookup([this](const std::string& peer, const names::Question& question) {
      auto versions = names_.look_up(peer, question);
      if (!versions) std::ignore = count_if_refused(peer, std::unexpected(versions.error()));
      return versions;
    });
    for (; !stored.empty(); stored.pop_front())
      parts.transfers.restore(std::move(stored.front()), now);
  });
  return network_;
}

std::shared_ptr<Network> Core::running_network() {
  const std::scoped_lock lock(mutex_);
  return network_;
}

Result<net::Multiaddr> parse_source(std::string_view text) {
  net::Multiaddr address = TRY(net::parse_address(text));
  if (address.peer) return address;
  return fail(ErrorCode::invalid_argument,
              "the address {} lacks its peer ID; it must end in /p2p/PEER_ID", quote(text));
}

}  // namespace dagferry::detail
