#include "net/security/tls_records.hpp"

#include <openssl/kdf.h>
#include <openssl/ssl.h>

namespace dagferry::net::tls {
namespace {

using openssl::require;

enum ContentType : std::uint8_t { type_alert = 21, type_handshake = 22, type_data = 23 };
enum MessageType : std::uint8_t { message_ticket = 4, message_key_update = 24 };

constexpr std::size_t header_bytes = 5;
constexpr std::size_t tag_bytes = sizeof(Aead::Tag);
constexpr std::size_t message_header_bytes = 4;
// The largest ticket that the format can hold.
constexpr std::size_t message_bytes_max = (128 << 10) + 512;
// Well within the 2^24.5 that RFC 8446 allows AES-GCM.
constexpr std::uint64_t records_per_key = 1 << 23;
constexpr unsigned idle_records_max = 32;

std::unexpected<Error> broken(std::string_view why) {
  return fail(ErrorCode::protocol, "TLS failed: {}", why);
}

std::size_t record_size(ByteView start) {
  return header_bytes + (start.size() < header_bytes ? 0 : read_big_endian(start.subspan(3, 2)));
}

std::unexpected<Error> fail_with_alert(ByteView alert) {
  if (alert.size() != 2) return broken("an alert is malformed");
  if (alert[1] == SSL_AD_CLOSE_NOTIFY || alert[1] == SSL_AD_USER_CANCELLED)
    return fail(ErrorCode::disconnected, "the peer closed the connection");
  return broken(fmt::format("the peer reports: {}", SSL_alert_desc_string_long(alert[1])));
}

void wipe(Bytes& secret) { OPENSSL_cleanse(secret.data(), secret.size()); }

}  // namespace

TrafficKey::TrafficKey(Suite suite, Bytes secret, Use use)
    : suite_(suite), secret_(std::move(secret)), use_(use) {
  install();
}

TrafficKey::~TrafficKey() { wipe(secret_); }

// HKDF-Expand-Label, with no context.
Bytes TrafficKey::expand(std::string_view label, std::size_t size) const {
  const std::string full_label = fmt::format("tls13 {}", label);
  Bytes info;
  append_big_endian(info, size, 2);
  append_big_endian(info, full_label.size(), 1);
  append(info, as_bytes(full_label));
  info.push_back(0);

  const openssl::KeyContext context(EVP_PKEY_CTX_new_from_name(nullptr, "HKDF", nullptr));
  EVP_PKEY_CTX* hkdf = context.get();
  Bytes out(size);
  require(hkdf != nullptr && EVP_PKEY_derive_init(hkdf) == 1 &&
          EVP_PKEY_CTX_set_hkdf_mode(hkdf, EVP_KDF_HKDF_MODE_EXPAND_ONLY) == 1 &&
          EVP_PKEY_CTX_set_hkdf_md(hkdf, suite_.digest) == 1 &&
          EVP_PKEY_CTX_set1_hkdf_key(hkdf, secret_.data(), static_cast<int>(secret_.size())) == 1 &&
          EVP_PKEY_CTX_add1_hkdf_info(hkdf, info.data(), static_cast<int>(info.size())) == 1 &&
          EVP_PKEY_derive(hkdf, out.data(), &size) == 1);
  return out;
}

void TrafficKey::install() {
  Bytes key = expand("key", static_cast<std::size_t>(EVP_CIPHER_get_key_length(suite_.cipher)));
  cipher_ = make_aead(suite_.cipher, key, use_);
  wipe(key);
  copy_bytes(expand("iv", iv_.size()), iv_);
  sequence_ = 0;
}

void TrafficKey::update() {
  Bytes next = expand("traffic upd", secret_.size());
  wipe(secret_);
  secret_ = std::move(next);
  install();
}

void TrafficKey::begin_record(ByteView header) {
  auto nonce = iv_;
  const MutableBytes tail = MutableBytes(nonce).last(sizeof sequence_);
  copy_bytes(big_endian_word(read_big_endian_word(tail) ^ sequence_++), tail);
  cipher_->begin(nonce, header);
}

void TrafficKey::seal(std::uint8_t type, ByteView content, Bytes& out) {
  const std::size_t start = out.size();
  append_big_endian(out, type_data, 1);
  append_big_endian(out, TLS1_2_VERSION, 2);
  append_big_endian(out, content.size() + 1 + tag_bytes, 2);
  out.resize(out.size() + content.size() + 1 + tag_bytes);
  const MutableBytes record = MutableBytes(out).subspan(start);
  begin_record(record.first(header_bytes));
  cipher_->crypt(content, &record[header_bytes]);
  cipher_->crypt({&type, 1}, &record[header_bytes + content.size()]);
  copy_bytes(cipher_->finish_sealing(), record.last(tag_bytes));
}

std::optional<ByteView> TrafficKey::open(ByteView record, MutableBytes out) {
  if (record.size() <= header_bytes + tag_bytes ||
      record.size() > header_bytes + out.size() + tag_bytes) {
    return std::nullopt;
  }
  begin_record(take(record, header_bytes));
  const ByteView sealed = take(record, record.size() - tag_bytes);
  cipher_->crypt(sealed, out.data());
  Aead::Tag tag{};
  copy_bytes(record, tag);
  if (!cipher_->finish_opening(tag)) return std::nullopt;
  return out.first(sealed.size());
}

Result<ByteView> RecordLayer::next_record(ByteView& input) {
  if (partial_.size() == record_size(partial_)) partial_.clear();
  if (partial_.empty() && input.size() >= record_size(input))
    return take(input, record_size(input));
  while (partial_.size() < record_size(partial_)) {
    if (record_size(partial_) > header_bytes + plaintext_.size() + tag_bytes)
      return broken("a record is too long");
    if (input.empty()) return ByteView();
    append(partial_, take(input, record_size(partial_) - partial_.size()));
  }
  return partial_;
}

Result<ByteView> RecordLayer::open(ByteView& input, MutableBytes room) {
  const MutableBytes out =
      room.size() >= plaintext_.size() ? room.first(plaintext_.size()) : plaintext_;
  while (true) {
    const ByteView record = TRY(next_record(input));
    if (record.empty()) return record;
    const auto opened = record[0] == type_data ? reading_.open(record, out) : std::nullopt;
    if (!opened) return broken("a record is not authentic");
    ByteView content = *opened;
    while (!content.empty() && content.back() == 0) content = content.first(content.size() - 1);
    if (content.empty()) return broken("a record has no type");
    const std::uint8_t type = content.back();
    content = content.first(content.size() - 1);

    if (type == type_alert) return fail_with_alert(content);
    if (type == type_handshake && !content.empty()) {
      TRY(handle_handshake(content));
    } else if (type != type_data || !handshake_.empty()) {
      return broken("a record is out of place");
    } else if (!content.empty()) {
      idle_records_ = 0;
      return content;
    }
    if (++idle_records_ > idle_records_max) return broken("too many records have no data");
  }
}

// We resume no sessions, so a ticket is dropped.
Result<void> RecordLayer::handle_handshake(ByteView content) {
  append(handshake_, content);
  ByteView rest = handshake_;
  while (rest.size() >= message_header_bytes) {
    const std::size_t size = message_header_bytes + read_big_endian(rest.subspan(1, 3));
    if (size > message_bytes_max) return broken("a message is too long");
    if (rest.size() < size) break;
    const ByteView message = take(rest, size);
    if (message[0] == message_ticket) continue;
    if (message[0] != message_key_update || size != message_header_bytes + 1 ||
        message.back() > 1 || !rest.empty()) {
      return broken("a message is out of place");
    }
    reading_.update();
    owes_key_update_ = owes_key_update_ || message.back() == 1;
  }
  handshake_ = to_bytes(rest);
  return {};
}

void RecordLayer::seal(ByteView plaintext, Bytes& out) {
  if (std::exchange(owes_key_update_, false) || writing_.records() >= records_per_key) {
    writing_.seal(type_handshake, std::array<std::uint8_t, 5>{message_key_update, 0, 0, 1, 0}, out);
    writing_.update();
  }
  while (!plaintext.empty()) writing_.seal(type_data, take(plaintext, plaintext_bytes_max), out);
}

}  // namespace dagferry::net::tls
