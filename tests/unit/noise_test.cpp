// Our Noise channel, against a peer that is put together here from the documented format.
#include "base/protobuf.hpp"
#include "net/security/noise_channel.hpp"
#include "net/security/noise_handshake.hpp"
#include "support/check.hpp"

namespace dagferry::test {
namespace {

using namespace net;

class NoisePeer : public testing::Test {
 protected:
  static Bytes framed(ByteView message) {
    Bytes out;
    append_big_endian(out, message.size(), 2);
    append(out, message);
    return out;
  }

  noise::Transport shake_hands(std::string_view offer) {
    const PrivateKey identity = PrivateKey::generate();
    Bytes signed_text = to_bytes(as_bytes("noise-libp2p-static-key:"));
    append(signed_text, noise::public_key_of({1}));
    protobuf::Writer extensions;
    extensions.add_bytes(55'919, as_bytes(offer));
    protobuf::Writer payload;
    payload.add_bytes(1, identity.public_key().encode());
    payload.add_bytes(2, identity.sign(signed_text));
    payload.add_bytes(4, extensions.finish());

    noise::Handshake handshake(Side::dialer, {}, {1}, {2});
    must(give(framed(must(handshake.write({})))));
    Bytes answer;
    channel->flush(answer);
    must(handshake.read(ByteView(answer).subspan(2)));
    must(give(framed(must(handshake.write(payload.finish())))));
    return handshake.split();
  }

  Result<std::size_t> give(ByteView input) const {
    std::size_t size = 0;
    while (const std::size_t more = TRY(channel->open(input, {})).size()) size += more;
    return size;
  }

  Result<std::size_t> give_message(noise::Transport& peer, std::size_t size) const {
    Bytes message;
    peer.sending.encrypt({}, Bytes(size), message);
    return give(framed(message));
  }

  // Reads Noise messages until they have held this much.
  static void take_messages(noise::Transport& peer, ByteView& sealed, std::size_t size) {
    Bytes plaintext;
    for (std::size_t taken = 0; taken < size; taken += plaintext.size())
      must(peer.receiving.decrypt({}, take(sealed, read_big_endian(take(sealed, 2))), plaintext));
  }

  std::unique_ptr<SecureChannel> channel =
      make_noise_channel(Side::listener, PrivateKey::generate());
};

TEST_F(NoisePeer, ThatOffersAnExtensionStaysWithPlainNoise) {
  noise::Transport peer = shake_hands("dagferry/tls-records/1");
  for (const std::size_t size : {65'519, 65'519, 65'519, 65'519, 65'519, 0, 1, 65'519})
    EXPECT_EQ(must(give_message(peer, size)), size);
  Bytes sealed;
  must(channel->seal(Bytes(400'000), sealed));
  ByteView rest = sealed;
  take_messages(peer, rest, 400'000);
  EXPECT_THAT(rest, testing::IsEmpty());
  EXPECT_THAT(error_of(give(framed(Bytes(40)))), is_error(ErrorCode::protocol, "altered"));
}

}  // namespace
}  // namespace dagferry::test
