#include "node/core.hpp"

#include "base/text.hpp"
#include "ipld/multibase.hpp"
#include "node/builtin_validators.hpp"
#include "node/fetch_plan.hpp"
#include "node/incoming_push.hpp"
#include "repo/attribute_lookup.hpp"
#include "transfer/credentials.hpp"

namespace dagferry::detail {
namespace {

// Kubo's configuration has the key in base64.
Result<net::PrivateKey> decode_key_file(ByteView content) {
  std::string text(as_text(content));
  std::erase_if(text, [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; });
  const auto decoded = multibase::decode_bare('M', text);
  auto key = net::PrivateKey::decode(decoded ? ByteView(*decoded) : content);
  if (!key) return fail("it is not a libp2p private key", key.error());
  return key;
}

Result<net::PrivateKey> decode_stored_key(ByteView stored) {
  auto key = net::PrivateKey::decode(stored);
  if (key) return key;
  return fail(ErrorCode::corrupt,
              "the repo's key is damaged ({}); 'dagferry doctor' says what to do",
              key.error().message);
}

}  // namespace

Core::~Core() {
  if (!network_) return;
  network_->drain();
  // A Transfer may hold the network for a moment longer, but not its threads: they use the repo.
  network_->stop();
}

Result<net::PrivateKey> Core::load_identity() {
  const Bytes stored = TRY(repo_->read_identity());
  if (stored.empty()) {
    net::PrivateKey key = net::PrivateKey::generate();
    TRY(repo_->write_identity(key.encoded()));
    return key;
  }
  net::PrivateKey key = TRY(decode_stored_key(stored));
  // A repo of format 1 has no record of its key yet. A full disk only puts that off.
  std::ignore = repo_->record_identity(stored);
  return key;
}

Result<void> Core::check_identity() {
  const std::scoped_lock lock(mutex_);
  const Bytes stored = TRY(repo_->read_identity());
  if (!stored.empty()) TRY(decode_stored_key(stored));
  return {};
}

Result<net::PeerId> Core::peer_id() {
  const std::scoped_lock lock(mutex_);
  return TRY(load_identity()).public_key().peer_id();
}

Result<void> Core::migrate_journal() {
  std::optional<std::string> self;
  return repo_->journal().migrate_bodies([&](const storage::JournalRow& row) {
    // A repo with a transfer has a key, unless that was lost; its proofs are then of no use.
    if (!self) {
      const auto key = net::PrivateKey::decode(repo_->read_identity().value_or(Bytes()));
      self = key ? key->public_key().peer_id().to_string() : "";
    }
    return transfer::replace_stored_tokens(row, *self);
  });
}

Result<net::PeerId> Core::find_peer(std::string_view text) {
  Result<net::PeerId> whole = net::PeerId::parse(text);
  // Tables show an ID as "..tail".
  const std::string_view part = text.substr(std::min(text.find_first_not_of('.'), text.size()));
  if (whole || part.empty()) return whole;
  std::set<std::string> known = TRY(repo_->journal().peers());
  if (const auto running = running_network()) {
    for (const net::PeerId& peer :
         running->call([](auto& parts, Instant) { return parts.host.peers(); }))
      known.insert(peer.to_string());
  }
  std::erase_if(known, [part](const std::string& id) {
    return !id.starts_with(part) && !id.ends_with(part);
  });
  if (known.size() == 1) return net::PeerId::parse(*known.begin());
  if (known.empty())
    return fail(ErrorCode::invalid_argument, "{}, nor the start or the end of a known one",
                whole.error().message);
  return fail(ErrorCode::invalid_argument,
              "{} peers have IDs that start or end with {}; give more of it", known.size(),
              quote(part));
}

Result<void> Core::import_identity(ByteView key, bool replace) {
  const net::PrivateKey imported = TRY(decode_key_file(key));
  const std::scoped_lock lock(mutex_);
  const Bytes stored = TRY(repo_->read_key_file());
  if (stored == imported.encoded()) return repo_->record_identity(stored);
  if (network_)
    return fail(ErrorCode::repo_in_use, "the repo's identity is in use; stop that first");
  if (!stored.empty() && !replace) {
    return fail(ErrorCode::exists, "the repo already has an identity; replace it with --force");
  }
  return repo_->write_identity(imported.encoded());
}

std::unique_ptr<storage::BlockSource> Core::read_everything() {
  return std::make_unique<repo::Reader>(*repo_, repo::Reader::Options{.always_verify = false});
}

void Core::apply_limits() {
  repo_->free_space_floor().set(limits().free_space_floor);
  const auto network = running_network();
  if (!network) return;
  network->call(
      [this](Network::Parts& parts, Instant now) { parts.transfers.set_limits(limits(), now); });
}

void Core::apply_rules() {
  const auto network = running_network();
  if (!network) return;
  network->call([this](Network::Parts& parts, Instant now) {
    const std::shared_ptr<const ServeRules> rules = served_.rules();
    const graphsync::Gate gate = std::bind_front(&Core::check_request, this);
    parts.engine.responder().revoke(gate, now);
    parts.engine.attribute_server().revoke(gate);
    parts.transfers.revoke(
        [&](const transfer::Record& record) -> Result<void> {
          TRY(served_.check_channel(record.info));
          if (record.info.is_pull || record.has_custom_voucher) return {};
          return rules->check_pusher(record.info.peer);
        },
        now);
  });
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
  // A push may draw on all that we hold.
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
    const Grant grant = served_.authorize(peer, proof).value_or(Grant());
    return std::make_unique<repo::Reader>(
        *repo_, repo::Reader::Options{.only = grant.shares, .always_verify = false});
  };
  config.gate = [this](const std::string& peer, const std::string& proof) {
    return count_if_refused(peer, check_request(peer, proof));
  };
  config.find_attributes = std::bind_front(&Core::find_attributes, this);
  config.on_source_error = [this](const Error& error) { served_.notify(error.message); };
  return config;
}

transfer::Config Core::transfer_config() {
  transfer::Config config{.limits = options_.limits,
                          .journal = &repo_->journal(),
                          .events = &events_,
                          .policy = options_.policy,
                          .validators = options_.validators};
  add_builtin_validators(config, *repo_, served_);
  config.gate = [this](const TransferInfo& transfer) {
    return count_if_refused(transfer.peer, served_.check_channel(transfer));
  };
  config.responder_monitor = [this] { return served_.rules()->monitor; };
  config.make_fetch =
      [this](const transfer::Record& record,
             const std::shared_ptr<BlockStore>& store) -> Result<graphsync::Requester::Setup> {
    if (record.info.is_pull) return TRY(FetchPlan::decode(record.plan)).set_up(*repo_);
    return plan_incoming_push(record, store, *repo_, served_);
  };
  config.make_push_source = [this] { return read_everything(); };
  return config;
}

Result<std::shared_ptr<Network>> Core::local_network() {
  auto started = network();
  if (started) return started;
  // On a full disk, a first key cannot be written.
  const ErrorCode code = started.error().code;
  if (code != ErrorCode::disk_full && (code != ErrorCode::corrupt || check_identity()))
    return started;
  const std::scoped_lock lock(mutex_);
  if (network_) return network_;
  key_damage_ = started.error();
  network_ =
      std::make_shared<Network>(net::PrivateKey::generate(), graphsync_config(), transfer_config());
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
  network_ = std::make_shared<Network>(TRY(load_identity()), graphsync_config(), transfer_config());
  served_.set_peer_id(network_->peer_id().to_string());
  network_->post([stored = std::move(stored)](Network::Parts& parts, Instant now) mutable {
    for (; !stored.empty(); stored.pop_front())
      parts.transfers.restore(std::move(stored.front()), now);
  });
  return network_;
}

std::shared_ptr<Network> Core::running_network() {
  const std::scoped_lock lock(mutex_);
  return network_;
}

repo::ImportSpec import_spec(const AddRequest& request, bool add) {
  const ImportOptions& options = request.options;
  const bool legacy = options.profile == Profile::unixfs_v0_2015;
  return {.path = request.descriptor < 0 ? request.path.string() : "",
          .descriptor = request.descriptor,
          .settings = {legacy ? unixfs::profile_v0 : unixfs::profile_v1, options.copy,
                       options.preserve},
          .as_file = options.as_file,
          .add = add,
          .free_space_floor = request.free_space_floor};
}

std::vector<Root> roots_of(const repo::ShareRecord& share) {
  std::vector<Root> roots;
  roots.reserve(share.roots.size());
  const Root::Origin imported = share.added ? Root::Origin::added : Root::Origin::served;
  for (const repo::RootRecord& root : share.roots) {
    roots.push_back({root.cid, share.path, share.was_pushed() ? Root::Origin::pushed : imported,
                     root.complete, root.bytes});
  }
  return roots;
}

Result<net::Multiaddr> parse_source(std::string_view text) {
  net::Multiaddr address = TRY(net::Multiaddr::parse(text));
  if (address.peer) return address;
  return fail(ErrorCode::invalid_argument,
              "the address {} lacks its peer ID; it must end in /p2p/PEER_ID", quote(text));
}

}  // namespace dagferry::detail
