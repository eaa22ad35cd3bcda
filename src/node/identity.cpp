#include "node/identity.hpp"

#include "ipld/multibase.hpp"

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

Result<net::PrivateKey> Identity::load() {
  const Bytes stored = TRY(repo_->read_identity());
  if (stored.empty()) {
    net::PrivateKey key = net::PrivateKey::generate();
    TRY(repo_->write_identity(key.encoded()));
    return key;
  }
  net::PrivateKey key = TRY(decode_stored_key(stored));
  // A repo of format 1 has not recorded its key. On a full disk, that waits for the next load.
  std::ignore = repo_->record_identity(stored);
  return key;
}

Result<net::PeerId> Identity::peer_id() {
  const std::scoped_lock lock(mutex_);
  return TRY(load()).public_key().peer_id();
}

Result<void> Identity::check() {
  const std::scoped_lock lock(mutex_);
  const Bytes stored = TRY(repo_->read_identity());
  if (!stored.empty()) TRY(decode_stored_key(stored));
  return {};
}

Result<void> Identity::import(ByteView key, bool replace) {
  const net::PrivateKey imported = TRY(decode_key_file(key));
  const std::scoped_lock lock(mutex_);
  const Bytes stored = TRY(repo_->read_key_file());
  if (stored == imported.encoded()) return repo_->record_identity(stored);
  if (is_in_use_)
    return fail(ErrorCode::repo_in_use, "the repo's identity is in use; stop that first");
  if (!stored.empty() && !replace) {
    return fail(ErrorCode::exists, "the repo already has an identity; replace it with --force");
  }
  return repo_->write_identity(imported.encoded());
}

Result<void> Identity::repair(const Watch& watch) {
  const Result<void> checked = check();
  if (checked || checked.error().code != ErrorCode::corrupt) return checked;
  std::unique_lock lock(mutex_);
  if (is_in_use_)
    return fail(ErrorCode::busy, "the repo's key is in use; stop 'dagferry serve' first");
  const Bytes found = TRY(repo_->read_key_file());
  TRY(repo_->write_identity(
      net::PrivateKey::decode(found) ? found : net::PrivateKey::generate().encoded()));
  lock.unlock();
  if (watch.on_notice) watch.on_notice("the repo's peer ID is now " + TRY(peer_id()).to_string());
  return {};
}

Result<net::PrivateKey> Identity::use_key() {
  const std::scoped_lock lock(mutex_);
  net::PrivateKey key = TRY(load());
  is_in_use_ = true;
  return key;
}

net::PrivateKey Identity::use_throwaway_key() {
  const std::scoped_lock lock(mutex_);
  is_in_use_ = true;
  return net::PrivateKey::generate();
}

}  // namespace dagferry::detail
