#pragma once

#include "fetch/source.hpp"
#include "proto/bitswap/client.hpp"

namespace dagferry::bitswap {

// A Bitswap peer as the source of one fetch. A peer sends only what it was asked for, so the
// source bounds its memory, and keeps to a rate, by the wants that it lets out.
class PeerSource final : public fetch::Source, public std::enable_shared_from_this<PeerSource> {
 public:
  struct Options {
    // Each ends in the same peer ID, and there is at least one.
    std::vector<net::Multiaddr> addresses;
    net::DialOptions dial;
    TransferId transfer;
    // The peer has refused GraphSync, which an error is then to say too.
    bool is_fallback = false;
  };

  // `client` must outlive it.
  PeerSource(Client& client, Options options) : client_(&client), options_(std::move(options)) {}
  PeerSource(const PeerSource&) = delete;
  PeerSource& operator=(const PeerSource&) = delete;
  ~PeerSource() override { detach(); }

  [[nodiscard]] std::string name() const override;
  [[nodiscard]] fetch::Capabilities capabilities() const override;
  [[nodiscard]] fetch::Activity activity() const override;
  [[nodiscard]] std::optional<WaitingOn> waiting_on() const override;
  [[nodiscard]] Traffic traffic() const override { return traffic_; }
  void connect(Instant now) override;
  void disconnect(const std::optional<Error>& stall, Instant now) override;
  void request(const fetch::Request& request, Instant now) override;
  void cancel(RequestId request, Instant now) override;
  void set_pace(std::uint64_t rate, bool has_reader, Instant now) override;
  std::optional<fetch::Event> poll(Instant now) override;

  // From the client. A want that it takes ends with one of the handlers, or with a cancel.
  std::optional<std::pair<RequestId, Cid>> take_next_want();
  void handle_block(RequestId request, std::shared_ptr<const ipld::Block> block,
                    std::size_t wire_bytes);
  void handle_lack(RequestId request);
  void handle_failure(fetch::Failed failure);

  [[nodiscard]] const TransferId& transfer() const { return options_.transfer; }

 private:
  struct Wanted {
    Cid cid;
    std::uint64_t expected_bytes;
  };

  void handle_dialed(const Result<net::ConnectionId>& connection);
  void detach();
  void emit(fetch::Event event);
  Wanted end_want(RequestId request);
  // What may be asked for, or waiting for the fetch, at once.
  [[nodiscard]] std::uint64_t window_bytes() const;
  [[nodiscard]] bool can_ask() const;

  Client* client_;
  Options options_;
  std::optional<net::ConnectionId> connection_;
  // Counts dials, so that the result of an earlier one is known for that.
  std::uint64_t dials_ = 0;
  std::uint64_t rate_ = 0;

  std::map<RequestId, Wanted> unsent_;
  std::map<RequestId, Wanted> sent_;
  std::uint64_t sent_expected_bytes_ = 0;
  // Of recent blocks, for a DAG whose links give no sizes or wrong ones.
  std::uint64_t usual_block_bytes_ = 0;

  std::deque<fetch::Event> events_;
  std::shared_ptr<Account> memory_ = std::make_shared<Account>();
  Traffic traffic_;
};

}  // namespace dagferry::bitswap
