#pragma once

#include "base/timers.hpp"
#include "net/host.hpp"
#include "net/quic/memory.hpp"
#include "net/quic/quic_session.hpp"

namespace dagferry::net {

// libp2p over QUIC v1. It owns no socket and no clock: a driver implements Sockets, passes on what
// arrives, calls flush() after every input, and handle_timeout() when that is due.
class QuicTransport final : public Transport, private QuicSession::Carrier {
 public:
  // A socket is known by the address that it is bound to. None of these may call the transport.
  class Sockets {
   public:
    virtual ~Sockets() = default;
    // Returns the address with its real port.
    virtual Result<quic::Endpoint> open(const quic::Endpoint& address) = 0;
    virtual void close(const quic::Endpoint& socket) = 0;
    // Fails if the system has no way to the address. A socket that is full drops them.
    virtual Result<void> send(const quic::Endpoint& socket, const quic::Datagrams& datagrams) = 0;
    // The driver calls flush() when that ends.
    [[nodiscard]] virtual bool is_full(const quic::Endpoint& socket) const = 0;
    // Only to check the dates of certificates.
    [[nodiscard]] virtual std::time_t calendar_time() const = 0;
  };

  // Adds itself to the host.
  QuicTransport(Host& host, Sockets& sockets, quic::MemoryLimits limits = {});

  void handle_datagrams(const quic::Endpoint& socket, quic::Datagrams datagrams, Instant now);
  // ICMP says that nobody listens at `remote`, and quotes the start of what we sent there.
  void handle_refusal(const quic::Endpoint& remote, ByteView quoted, Instant now);
  void handle_timeout(Instant now);
  [[nodiscard]] Instant poll_timeout() const;
  // Sends what there is. True if there is more, or if the host may have more to do.
  bool flush(Instant now);
  // Ends every connection, without a word to the host, which must not run any more.
  void say_goodbye();
  // Whether a connection is left, which may be one that only delivers its last bytes.
  [[nodiscard]] bool has_connections() const { return !links_.empty(); }

 private:
  struct Socket {
    bool is_listening = false;
    std::size_t link_count = 0;
  };
  struct Link {
    quic::Endpoint socket;
    std::shared_ptr<quic::Streams> streams;
    // Empty when the host has no session for it.
    std::optional<ConnectionId> id;
    // When we first sent.
    Instant started_at = never;
    // It closes once its bytes are delivered, and at this time at the latest.
    bool is_leaving = false;
    Instant leave_by = never;
    // Why it must end at the next flush().
    std::optional<Error> failure;
    quic::Memory::Share memory;
  };
  struct Punch {
    quic::Endpoint socket;
    Instant next_at;
    Instant until;
  };

  [[nodiscard]] Result<void> check(const Multiaddr& address) const override;
  std::unique_ptr<Session> dial(ConnectionId id, const Multiaddr& address) override;
  void punch(const Multiaddr& address, Instant now) override;
  Result<Multiaddr> listen(const Multiaddr& address) override;
  void stop_listening() override;

  void on_output(quic::Tag tag) override { active_.insert(tag); }
  void on_go_away(quic::Tag tag) override;
  void on_close(quic::Tag tag) override;

  quic::Library& library();
  quic::Library::Setup make_setup(const quic::Path& path, quic::Streams& streams);
  std::unique_ptr<Session> make_session(quic::Tag tag, ConnectionId id);
  [[nodiscard]] std::optional<quic::Endpoint> listener_for(const quic::Endpoint& remote) const;
  Result<quic::Endpoint> socket_for(const quic::Endpoint& remote);
  void close_unused_sockets();

  void read(quic::Tag tag, const quic::Datagrams& datagrams, Instant now);
  void admit(const quic::Endpoint& socket, const quic::Datagrams& first, Instant now);
  [[nodiscard]] bool is_under_load() const;
  void handle_stray(const quic::Endpoint& socket, const quic::Datagrams& stray, Instant now);
  bool may_answer_stranger(Instant now);
  void send_one(const quic::Endpoint& socket, const quic::Path& path, ByteView datagram);
  void send_punches(Instant now);

  bool flush(quic::Tag tag, Link& link, Instant now);
  Result<bool> send_burst(Link& link, Instant now);
  void end(quic::Tag tag, const Error& error, Instant now);

  Host* host_;
  Sockets* sockets_;
  quic::Memory memory_;
  // Made at its first use, because most commands have none.
  std::shared_ptr<quic::Library> library_;
  std::map<quic::Endpoint, Socket> open_sockets_;
  std::map<quic::Tag, Link> links_;
  quic::Tag last_tag_ = 0;
  std::set<quic::Tag> active_;
  // The handshakes of peers that have yet to show that the address is theirs.
  std::set<quic::Tag> unvalidated_;
  Timers<quic::Tag> timers_;
  std::map<quic::Endpoint, Punch> punches_;
  // The answers to datagrams of no connection, in the second that began at `answering_since_`.
  std::size_t answer_count_ = 0;
  Instant answering_since_;
  Bytes output_;
};

}  // namespace dagferry::net
