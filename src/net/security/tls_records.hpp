// TLS 1.3 after the handshake (RFC 8446, sections 4.6, 5 and 7). OpenSSL's own record layer copies
// each byte four times between the two ends; this one runs its ciphers on the bytes where they lie.
#pragma once

#include <array>
#include <optional>

#include "net/security/aead.hpp"

namespace dagferry::net::tls {

inline constexpr std::size_t plaintext_bytes_max = 16 << 10;

struct Suite {
  const EVP_CIPHER* cipher;
  const EVP_MD* digest;
};

// Protects the records of one direction.
class TrafficKey {
 public:
  using Use = Aead::Use;

  TrafficKey(Suite suite, Bytes secret, Use use);
  TrafficKey(const TrafficKey&) = delete;
  TrafficKey& operator=(const TrafficKey&) = delete;
  ~TrafficKey();

  // Appends a whole record.
  void seal(std::uint8_t type, ByteView content, Bytes& out);
  // Takes a whole record, and gives its content, type and padding. Nothing if it is not authentic.
  std::optional<ByteView> open(ByteView record, MutableBytes out);
  // Moves on to the next secret.
  void update();
  [[nodiscard]] std::uint64_t records() const { return sequence_; }

 private:
  [[nodiscard]] Bytes expand(std::string_view label, std::size_t size) const;
  void install();
  void begin_record(ByteView header);

  Suite suite_;
  Bytes secret_;
  Use use_;
  std::unique_ptr<Aead> cipher_;
  Aead::Nonce iv_{};
  std::uint64_t sequence_ = 0;
};

// The functions are those of a SecureChannel.
class RecordLayer {
 public:
  RecordLayer(Suite suite, Bytes reading_secret, Bytes writing_secret)
      : reading_(suite, std::move(reading_secret), TrafficKey::Use::opening),
        writing_(suite, std::move(writing_secret), TrafficKey::Use::sealing) {}

  Result<ByteView> open(ByteView& input, MutableBytes room);
  void seal(ByteView plaintext, Bytes& out);

 private:
  // Empty until one is whole.
  Result<ByteView> next_record(ByteView& input);
  Result<void> handle_handshake(ByteView content);

  TrafficKey reading_;
  TrafficKey writing_;
  bool owes_key_update_ = false;
  // A record that is split between two reads.
  Bytes partial_;
  // The same of a handshake message, between two records.
  Bytes handshake_;
  // Records in a row that had no data.
  unsigned idle_records_ = 0;
  std::array<std::uint8_t, plaintext_bytes_max + 1> plaintext_{};
};

}  // namespace dagferry::net::tls
