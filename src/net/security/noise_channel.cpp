#include "net/security/noise_channel.hpp"

#include "base/protobuf.hpp"
#include "base/random.hpp"
#include "net/security/noise_handshake.hpp"

namespace dagferry::net {
namespace {

enum PayloadField : std::uint8_t { field_key = 1, field_signature = 2, field_extensions = 4 };
constexpr std::uint32_t field_muxer = 2;

constexpr std::size_t length_bytes = 2;
// Noise allows four times as much, but progress shows only when a message is whole.
constexpr std::size_t noise_record_bytes = 16 << 10;

noise::Key random_key() {
  noise::Key key{};
  random_bytes(key);
  return key;
}

Bytes signed_text(const noise::Key& static_public_key) {
  Bytes text = to_bytes(as_bytes("noise-libp2p-static-key:"));
  append(text, static_public_key);
  return text;
}

Bytes make_payload(const PrivateKey& identity, const noise::Key& static_key) {
  protobuf::Writer extensions;
  extensions.add_bytes(field_muxer, as_bytes(yamux_protocol));
  protobuf::Writer payload;
  payload.add_bytes(field_key, identity.public_key().encode());
  payload.add_bytes(field_signature, identity.sign(signed_text(noise::public_key_of(static_key))));
  payload.add_bytes(field_extensions, extensions.finish());
  return payload.finish();
}

Result<Secured> check_payload(ByteView payload, const noise::Key& remote_static) {
  std::array<ByteView, field_extensions + 1> fields;
  TRY(protobuf::for_each_field(payload, [&](protobuf::Reader& field) -> Result<void> {
    if (field.tag() < fields.size() && protobuf::is_bytes(field)) {
      const std::uint32_t tag = field.tag();
      fields.at(tag) = protobuf::get_bytes(field);
    } else {
      field.skip();
    }
    return {};
  }));
  const PublicKey key = TRY(PublicKey::decode(fields[field_key]));
  if (!key.verify(signed_text(remote_static), fields[field_signature])) {
    return fail(ErrorCode::protocol, "the peer's Noise signature is invalid");
  }
  Secured secured{key.peer_id()};
  TRY(protobuf::for_each_field(
      fields[field_extensions], [&](protobuf::Reader& field) -> Result<void> {
        if (field.tag() == field_muxer) {
          secured.yamux_agreed |= as_text(protobuf::get_bytes(field)) == yamux_protocol;
        } else {
          field.skip();
        }
        return {};
      }));
  return secured;
}

class NoiseChannel final : public SecureChannel {
 public:
  NoiseChannel(Side side, const PrivateKey& identity, const noise::Key& static_key)
      : handshake_(side, {}, static_key, random_key()),
        payload_(make_payload(identity, static_key)) {
    if (side == Side::dialer) ensure(send_handshake({}).has_value(), "a bare key can be sent");
  }

  Result<ByteView> open(ByteView& input, MutableBytes /*room*/) override {
    while (const auto message = next_message(input)) {
      if (!transport_) {
        TRY(receive_handshake(*message));
        continue;
      }
      TRY(transport_->receiving.decrypt({}, *message, plaintext_));
      if (!plaintext_.empty()) return plaintext_;
    }
    return ByteView();
  }

  void flush(Bytes& out) override { append(out, std::exchange(output_, {})); }

  Result<void> seal(ByteView plaintext, Bytes& out) override {
    if (!transport_) return fail(ErrorCode::protocol, "the Noise handshake has not ended");
    while (!plaintext.empty()) {
      const ByteView part = take(plaintext, record_bytes());
      append_big_endian(out, part.size() + noise::tag_bytes, length_bytes);
      transport_->sending.encrypt({}, part, out);
    }
    return {};
  }

  [[nodiscard]] std::size_t record_bytes() const override { return noise_record_bytes; }
  [[nodiscard]] const Secured* secured() const override { return transport_ ? &secured_ : nullptr; }

 private:
  static std::size_t framed_size(ByteView start) {
    return length_bytes + (start.size() < length_bytes ? 0 : read_big_endian(start.first(2)));
  }

  // Copies only a message that is split between two reads.
  std::optional<ByteView> next_message(ByteView& input) {
    if (partial_.size() == framed_size(partial_)) partial_.clear();
    if (partial_.empty() && input.size() >= framed_size(input)) {
      return take(input, framed_size(input)).subspan(length_bytes);
    }
    while (partial_.size() < framed_size(partial_)) {
      if (input.empty()) return std::nullopt;
      append(partial_, take(input, framed_size(partial_) - partial_.size()));
    }
    return ByteView(partial_).subspan(length_bytes);
  }

  Result<void> receive_handshake(ByteView message) {
    const Bytes payload = TRY(handshake_.read(message));
    if (handshake_.messages() > 1) {
      secured_ = TRY(check_payload(payload, handshake_.remote_static()));
    }
    if (!handshake_.finished()) TRY(send_handshake(payload_));
    if (handshake_.finished()) transport_ = handshake_.split();
    return {};
  }

  Result<void> send_handshake(ByteView payload) {
    const Bytes message = TRY(handshake_.write(payload));
    append_big_endian(output_, message.size(), length_bytes);
    append(output_, message);
    return {};
  }

  noise::Handshake handshake_;
  Bytes payload_;
  std::optional<noise::Transport> transport_;
  Secured secured_;
  Bytes partial_;
  Bytes plaintext_;
  Bytes output_;
};

}  // namespace

std::unique_ptr<SecureChannel> make_noise_channel(Side side, const PrivateKey& identity) {
  return std::make_unique<NoiseChannel>(side, identity, random_key());
}

}  // namespace dagferry::net
