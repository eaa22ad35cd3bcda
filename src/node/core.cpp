#include "node/core.hpp"

#include "base/text.hpp"
#include "ipld/multibase.hpp"

namespace dagferry::detail {
namespace {

// Kubo's configuration has the key in base64.
Result<p2p::PrivateKey> decode_key_file(ByteView content) {
  std::string text(as_text(content));
  std::erase_if(text, [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; });
  const auto decoded = multibase::decode_bare('M', text);
  auto key = p2p::PrivateKey::decode(decoded ? ByteView(*decoded) : content);
  if (!key) return fail("it is not a libp2p private key", key.error());
  return key;
}

}  // namespace

Core::~Core() {
  closing_.request_stop();
  if (!network_) return;
  network_->drain();
  // A Transfer may hold the network for a moment longer, but not its threads: they use the repo.
  network_->stop();
}

Result<p2p::PrivateKey> Core::load_identity() {
  const Bytes stored = TRY(repo_->read_identity());
  if (stored.empty()) {
    p2p::PrivateKey key = p2p::PrivateKey::generate();
    TRY(repo_->write_identity(key.encoded()));
    return key;
  }
  auto key = p2p::PrivateKey::decode(stored);
  if (!key) return fail("cannot use the key in " + quote(repo_->folder()), key.error());
  return key;
}

Result<p2p::PeerId> Core::peer_id() {
  const std::scoped_lock lock(mutex_);
  return TRY(load_identity()).public_key().peer_id();
}

Result<void> Core::import_identity(ByteView key, bool replace) {
  const p2p::PrivateKey imported = TRY(decode_key_file(key));
  const std::scoped_lock lock(mutex_);
  const Bytes stored = TRY(repo_->read_identity());
  if (stored == imported.encoded()) return {};
  if (network_)
    return fail(ErrorCode::repo_in_use, "the repo's identity is in use; stop that first");
  if (!stored.empty() && !replace) {
    return fail(ErrorCode::exists, "the repo already has an identity; replace it with --force");
  }
  return repo_->write_identity(imported.encoded());
}

Result<std::shared_ptr<Network>> Core::network() {
  const std::scoped_lock lock(mutex_);
  if (network_) return network_;
  graphsync::Config config{
      .limits = options_.limits, .events = &events_, .policy = options_.policy};
  config.make_source = [this] {
    return std::make_unique<store::Reader>(
        *repo_, store::Reader::Options{.only = offers_.shares(), .always_verify = false});
  };
  config.on_source_error = [this](const Error& error) { offers_.notify(error.message); };
  network_ = std::make_shared<Network>(TRY(load_identity()), std::move(config));
  return network_;
}

std::shared_ptr<Network> Core::running_network() {
  const std::scoped_lock lock(mutex_);
  return network_;
}

store::ImportSpec import_spec(const AddRequest& request, bool add) {
  const ImportOptions& options = request.options;
  const bool legacy = options.profile == Profile::unixfs_v0_2015;
  return {
      .path = request.descriptor < 0 ? request.path.string() : "",
      .descriptor = request.descriptor,
      .recipe = {legacy ? unixfs::profile_v0 : unixfs::profile_v1, options.copy, options.preserve},
      .as_file = options.as_file,
      .add = add};
}

std::vector<Root> roots_of(const store::ShareRecord& share) {
  std::vector<Root> roots;
  roots.reserve(share.roots.size());
  for (const store::RootRecord& root : share.roots) {
    roots.push_back({root.cid, share.path, share.added ? Root::Origin::added : Root::Origin::served,
                     root.complete, root.bytes});
  }
  return roots;
}

Result<p2p::Address> parse_source(std::string_view text) {
  p2p::Address address = TRY(p2p::Address::parse(text));
  if (address.peer) return address;
  return fail(ErrorCode::invalid_argument,
              "the address {} lacks its peer ID; it must end in /p2p/PEER_ID", quote(text));
}

}  // namespace dagferry::detail
