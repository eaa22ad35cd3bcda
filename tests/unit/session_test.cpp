#include "dagferry/limits.hpp"
#include "net/tcp/upgrader.hpp"
#include "net/yamux/yamux.hpp"
#include "support/check.hpp"

namespace dagferry::test {
namespace {

using namespace net;
using namespace std::chrono_literals;

constexpr std::time_t calendar_time = 1'780'000'000;

class Upgraders : public testing::TestWithParam<std::string_view> {
 protected:
  // One byte at a time.
  static Result<std::string> feed(Upgrader& to, ByteView bytes) {
    std::string plaintext;
    while (!bytes.empty()) {
      ByteView byte = take(bytes, 1);
      for (ByteView part = TRY(to.open(byte)); !part.empty(); part = TRY(to.open(byte)))
        plaintext += as_text(part);
    }
    return plaintext;
  }

  Result<void> shake_hands(Upgrader& dialer) {
    for (int turn = 0; turn < 10; ++turn) {
      Bytes out;
      TRY((turn % 2 == 0 ? dialer : listener).flush(out));
      TRY(feed(turn % 2 == 0 ? listener : dialer, out));
    }
    return {};
  }

  Credentials ours{PrivateKey::generate()};
  Credentials theirs = [] {
    Credentials made(PrivateKey::generate());
    made.security = {std::string(GetParam())};
    return made;
  }();
  Upgrader listener{theirs, std::nullopt, calendar_time};
};

TEST_P(Upgraders, CarryBytesOfAnySizeAndNoticeTampering) {
  Upgrader dialer(ours, theirs.key.public_key().peer_id(), calendar_time);
  must(shake_hands(dialer));
  ASSERT_TRUE(dialer.established() && listener.established());
  EXPECT_EQ(listener.peer(), ours.key.public_key().peer_id());

  const std::vector pieces{SharedBytes(Bytes(3, 'a')), SharedBytes(Bytes(140'000, 'b')),
                           SharedBytes(Bytes(5, 'c'))};
  Bytes sealed;
  must(dialer.seal(pieces, sealed));
  EXPECT_EQ(must(feed(listener, sealed)), "aaa" + std::string(140'000, 'b') + "ccccc");

  sealed.clear();
  must(dialer.seal(std::span(pieces).first(1), sealed));
  sealed.back() ^= 1U;
  EXPECT_EQ(error_of(feed(listener, sealed)).code, ErrorCode::protocol);
}

TEST_P(Upgraders, RefuseAnotherPeerThanTheOneDialled) {
  Upgrader dialer(ours, PrivateKey::generate().public_key().peer_id(), calendar_time);
  EXPECT_THAT(error_of(shake_hands(dialer)),
              is_error(ErrorCode::wrong_peer, theirs.key.public_key().peer_id().to_string()));
  EXPECT_FALSE(listener.established());
}

TEST_P(Upgraders, RefuseAnotherServicesBanner) {
  EXPECT_THAT(error_of(feed(listener, as_bytes("S"))),
              is_error(ErrorCode::protocol, "does not speak libp2p"));
}

TEST_P(Upgraders, ChooseTlsIfTheListenerHasIt) {
  theirs.security.emplace_back(noise_protocol);
  listener = Upgrader(theirs, std::nullopt, calendar_time);
  Upgrader dialer(ours, theirs.key.public_key().peer_id(), calendar_time);
  must(shake_hands(dialer));
  EXPECT_EQ(dialer.security(), GetParam());
}

INSTANTIATE_TEST_SUITE_P(Security, Upgraders, testing::Values(tls_protocol, noise_protocol));

class YamuxSession : public testing::Test, protected Yamux::Listener {
 protected:
  void on_stream_opened(StreamId id) override { log += fmt::format("open {};", id); }
  void on_stream_data(StreamId /*id*/, ByteView data) override { received += data.size(); }
  void on_stream_ended(StreamId id) override { log += fmt::format("end {};", id); }
  void on_stream_reset(StreamId id, std::uint32_t code) override {
    log += fmt::format("reset {} {};", id, code);
  }

  Result<void> give(std::string_view hex) {
    return session.handle_bytes(from_hex(hex), now, *this);
  }

  void carry(Yamux& from, Yamux& to) {
    for (const SharedBytes& piece : from.poll_transmit(SIZE_MAX).pieces)
      must(to.handle_bytes(piece.view(), now, *this));
  }

  Instant now;
  Yamux session{Side::listener, Limits().streams, now};
  std::string log;
  std::size_t received = 0;
};

TEST_F(YamuxSession, EndsOnAViolation) {
  for (const char* frames : {"01 00 0000 00000001 00000000", "00 09 0000 00000001 00000000",
                             "00 01 0001 00000002 00000000", "00 00 0001 00000001 00040001",
                             "00 01 0001 00000001 00000000 00 01 0001 00000001 00000000"}) {
    session = Yamux(Side::listener, Limits().streams, now);
    EXPECT_EQ(error_of(give(frames)).code, ErrorCode::protocol) << frames;
  }
}

TEST_F(YamuxSession, SkipsFramesForForgottenStreamsAndEndsAfterThePayload) {
  must(give("00 00 0000 00000009 00000002 abcd  00 00 0005 00000001 00000002 ab"));
  EXPECT_EQ(log, "open 1;");
  must(give("cd  00 01 0008 00000001 00001002"));
  EXPECT_EQ(log, "open 1;end 1;reset 1 4098;");
  EXPECT_EQ(received, 2U);
}

TEST_F(YamuxSession, TakesNoPayloadBeyondItsCredit) {
  must(give("00 00 0000 00000002 00040001"));
  EXPECT_EQ(session.open(), 2U);
  must(session.handle_bytes(Bytes(0x40001), now, *this));
  EXPECT_EQ(received, 0U);
  EXPECT_THAT(error_of(give("00 00 0008 00000002 00040001")),
              is_error(ErrorCode::protocol, "more than its credit"));
}

TEST_F(YamuxSession, BoundsStreamsAndUnreadAnswers) {
  for (int id = 1; id < 2000; id += 2) must(give(fmt::format("00 01 0001 {:08x} 00000000", id)));
  EXPECT_EQ(std::ranges::count(log, ';'), Limits().streams);
  Result<void> flooded;
  for (int count = 0; count < 200'000 && flooded; ++count)
    flooded = give("00 02 0001 00000000 00000007");
  EXPECT_THAT(error_of(flooded), is_error(ErrorCode::protocol, "does not read"));
}

TEST_F(YamuxSession, ReturnsSomeCreditEverySecondHoweverSlowlyItReads) {
  Yamux sender(Side::dialer, Limits().streams, now);
  const StreamId id = sender.open();
  sender.write(id, SharedBytes(Bytes(1000)));
  carry(sender, session);
  now += 1s;
  session.release_credit(id, 10, now);
  carry(session, sender);
  EXPECT_EQ(sender.send_credit(id), stream_window_bytes_initial - 990);
}

TEST_F(YamuxSession, GrowsTheWindowOnALongLinkOnlyForAReaderThatKeepsUp) {
  for (const Duration pace : {Duration(200ms), Duration(5s)}) {
    Yamux sender(Side::dialer, Limits().streams, now);
    session = Yamux(Side::listener, Limits().streams, now);
    const StreamId id = sender.open();
    for (int ping = 0; ping < 4; ++ping) {
      carry(session, sender);
      now += 200ms;
      carry(sender, session);
    }
    const SharedBytes data{Bytes(stream_window_bytes_max)};
    for (int round = 0; round < 10; ++round) {
      sender.write(id, data);
      carry(sender, session);
      now += pace;
      session.release_credit(id, std::exchange(received, 0), now);
      carry(session, sender);
    }
    EXPECT_EQ(sender.send_credit(id),
              pace == 5s ? stream_window_bytes_initial : stream_window_bytes_max);
  }
}

}  // namespace
}  // namespace dagferry::test
