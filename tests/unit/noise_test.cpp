// Our Noise channel, against a peer that is put together here from the documented format.
#include "base/protobuf.hpp"
#include "net/security/noise_channel.hpp"
#include "net/security/noise_handshake.hpp"
#include "net/security/tls_records.hpp"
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

TEST_F(NoisePeer, ThatOffersNothingThatWeKnowStaysWithNoise) {
  noise::Transport peer = shake_hands("dagferry/tls-records/2");
  for (const std::size_t size : {65'519, 65'519, 65'519, 65'519, 65'519, 0, 1, 65'519})
    EXPECT_EQ(must(give_message(peer, size)), size);
  Bytes sealed;
  must(channel->seal(Bytes(400'000), sealed));
  ByteView rest = sealed;
  take_messages(peer, rest, 400'000);
  EXPECT_THAT(rest, testing::IsEmpty());
  EXPECT_THAT(error_of(give(framed(Bytes(40)))), is_error(ErrorCode::protocol, "altered"));
}

TEST_F(NoisePeer, ThatOffersTlsRecordsGetsThemAfter256KiBEachWay) {
  noise::Transport peer = shake_hands("dagferry/tls-records/1");
  tls::RecordLayer records({EVP_aes_128_gcm(), EVP_sha256()}, to_bytes(peer.receiving_secret),
                           to_bytes(peer.sending_secret));
  Bytes sealed;
  must(channel->seal(Bytes((256 << 10) + 3, 'a'), sealed));
  ByteView rest = sealed;
  take_messages(peer, rest, 256 << 10);
  EXPECT_EQ(as_text(must(records.open(rest, {}))), "aaa");

  for (const std::size_t size : {65'519, 65'519, 65'519, 65'519, 67, 1})
    EXPECT_EQ(must(give_message(peer, size)), size);
  sealed.clear();
  records.seal(Bytes(20'000), sealed);
  EXPECT_EQ(must(give(sealed)), 20'000U);
  EXPECT_THAT(error_of(give(sealed)), is_error(ErrorCode::protocol, "not authentic"));
}

// Every release must derive the same. The values are from a second implementation.
TEST(NoiseSecrets, FollowFromTheChainingKey) {
  noise::Handshake dialer(Side::dialer, {}, {0, 1}, {0, 2});
  noise::Handshake listener(Side::listener, {}, {0, 3}, {0, 4});
  must(listener.read(must(dialer.write({}))));
  must(dialer.read(must(listener.write({}))));
  must(listener.read(must(dialer.write({}))));
  EXPECT_EQ(to_bytes(dialer.split().sending_secret),
            from_hex("ab2a6df84d0a233ace6b203a66f111741f028cf53042a78368e1e135a16cc593"));
  EXPECT_EQ(to_bytes(listener.split().sending_secret),
            from_hex("e34025bc5f3c7857f7919346edc40b33f201cde39bac9d205baf8065e5a60ca8"));
}

}  // namespace
}  // namespace dagferry::test
