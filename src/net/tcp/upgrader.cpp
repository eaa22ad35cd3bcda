#include "net/tcp/upgrader.hpp"

namespace dagferry::net {

Upgrader::Upgrader(const Credentials& credentials, std::optional<PeerId> expected,
                   std::time_t calendar_time)
    : credentials_(&credentials),
      expected_(std::move(expected)),
      calendar_time_(calendar_time),
      security_(negotiate(credentials.security)) {}

Multistream Upgrader::negotiate(std::vector<std::string> protocols) const {
  return {expected_ ? Multistream::Role::opener : Multistream::Role::accepter,
          std::move(protocols)};
}

Result<ByteView> Upgrader::open(ByteView& input, MutableBytes room) {
  if (!channel_) {
    TRY(security_.handle_bytes(input));
    if (security_.agreed().empty()) return ByteView();
    channel_ = security_.agreed() == tls_protocol
                   ? credentials_->tls.make_channel(side(), calendar_time_)
                   : make_noise_channel(side(), credentials_->key);
  }
  while (true) {
    ByteView plaintext = TRY(channel_->open(input, room));
    const bool exhausted = plaintext.empty();
    if (!established_ && channel_->secured() != nullptr) TRY(finish_upgrade(plaintext));
    if (exhausted || (established_ && !plaintext.empty())) return plaintext;
  }
}

Result<void> Upgrader::finish_upgrade(ByteView& plaintext) {
  const Secured& secured = *channel_->secured();
  if (expected_ && secured.peer != *expected_) {
    return fail(ErrorCode::wrong_peer, "wrong peer ID: expected {}, but {} answers there",
                expected_->to_string(), secured.peer.to_string());
  }
  established_ = secured.yamux_agreed;
  if (established_) return {};
  if (!muxer_) muxer_ = negotiate({std::string(yamux_protocol)});
  TRY(muxer_->handle_bytes(plaintext));
  established_ = !muxer_->agreed().empty();
  return {};
}

Result<void> Upgrader::flush(Bytes& out) {
  append(out, security_.take_output());
  if (channel_) channel_->flush(out);
  const Bytes negotiation = muxer_ ? muxer_->take_output() : Bytes();
  return negotiation.empty() ? Result<void>() : channel_->seal(negotiation, out);
}

Result<void> Upgrader::seal(std::span<const SharedBytes> pieces, Bytes& out) {
  // Small pieces are gathered so that they share a record. Large ones are sealed where they lie.
  const std::size_t record = channel_->record_bytes();
  Bytes gathered;
  for (const SharedBytes& piece : pieces) {
    ByteView rest = piece.view();
    if (gathered.size() + rest.size() >= record) {
      if (!gathered.empty()) {
        append(gathered, take(rest, record - gathered.size()));
        TRY(channel_->seal(gathered, out));
        gathered.clear();
      }
      const ByteView whole_records = take(rest, rest.size() / record * record);
      if (!whole_records.empty()) TRY(channel_->seal(whole_records, out));
    }
    append(gathered, rest);
  }
  return gathered.empty() ? Result<void>() : channel_->seal(gathered, out);
}

}  // namespace dagferry::net
