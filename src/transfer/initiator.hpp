#pragma once

#include "transfer/sources.hpp"

namespace dagferry::transfer {

// What a user asks for.
struct TransferSpec {
  // With what the request says. The rest is filled in.
  Record record;
  net::PeerId peer;
  // Of a pull.
  std::optional<graphsync::Requester::Setup> fetch;
  // Of a push: its source unless that is the repo, and the links that the source lacks.
  std::shared_ptr<BlockStore> store;
  Missing missing;
  Attendant attendant;
};

// A transfer that we opened. We dial, choose the protocol, and restart.
class Initiator final : public Channel {
 public:
  using Channel::Channel;

  // The first request for it, or one that continues it.
  void open(TransferSpec opening, bool continues, Instant now);
  // Its caller went without a word, which counts as a pause.
  void restore(Instant now);
  void send_voucher(Voucher voucher, Reply reply, Instant now);

  void handle_message(net::ConnectionId connection, const Message& message, Instant now) override;
  void handle_asked(RequestId request, const graphsync::RequestReceived& asked,
                    const Message& message, Instant now) override;
  void handle_subrequest(RequestId request, const graphsync::RequestReceived& asked, Instant now);
  void resume(Reply reply, Instant now) override;
  void restart(Reply reply, Instant now) override;

 private:
  // How far the current attempt has got.
  enum class Stage : std::uint8_t { unsent, backing_off, sent, answered };

  void advance(Instant now) override;
  void handle_setback(const graphsync::Setback& setback, Instant now) override;
  void handle_fetched(Outcome outcome, Instant now) override;
  void handle_served(const graphsync::ResponseEnded& served, Instant now) override;
  void handle_stall(Error error, Instant now) override;
  void handle_standing(const graphsync::RequestStatus& standing, Instant now) override;
  void handle_download_ended(const std::vector<SourceShare>& given, Instant now) override;
  void expire(Instant now) override;
  [[nodiscard]] bool is_known_to_peer() const override;
  [[nodiscard]] std::optional<WaitingOn> role_waits_on() const override;

  // Attempts.
  bool finish_if_done(Instant now);
  bool wait_out_trouble(Instant now);
  void await_peer(Instant now);
  void await_for(Duration patience, Instant now);
  bool is_connected(Instant now);
  void handle_connected(const Result<net::ConnectionId>& connection, Instant now);
  // False unless the download may have all that it needs, but for modes and dates.
  bool try_offline(const Error& why, Instant now);
  void start_fetch(Instant now);
  void announce(Instant now);
  void abandon_attempt(Instant now);

  // Errands.
  [[nodiscard]] bool may_run_errands() const;
  // Or a gateway.
  [[nodiscard]] bool has_several_sources() const;
  void begin_fetch(graphsync::Requester::Setup setup, Instant now);
  void leave_channel();
  void attach_peer(Instant now);
  void advance_sources(Instant now);
  void end_sources(Instant now);

  // The channel on the wire.
  [[nodiscard]] bool has_channel() const {
    return record_.info.protocol != Protocol::graphsync && record_.info.protocol != Protocol::http;
  }
  [[nodiscard]] std::unique_ptr<storage::BlockSource> make_source() const;
  static std::string scope_of(const Cid& root, const DagCbor& selector);
  void renew_wire(const Cid& root, const DagCbor& selector);
  void renew_wire() { renew_wire(record_.info.root, record_.info.selector); }
  Message opening_message(const Cid& root, const DagCbor& selector);
  void handle_verdict(const Message& message, Instant now);
  void handle_refusal(const Message& message, Instant now);
  // False if there is no other protocol to try.
  bool fall_back(const std::string& refusal, Instant now);
  void fail_refused(Error error, Instant now, bool tell_peer);
  void exchange_vouchers();
  // `peer_says` is used if we know of no missing block ourselves.
  void finish_partial(Instant now, const std::string& peer_says = {});

  Stage stage_ = Stage::unsent;
  bool dialing_ = false;
  // A caller who has mistyped an address should hear of that at once.
  bool first_dial_is_final_ = false;
  // The download goes on without its sources.
  bool is_offline_ = false;
  // The wire ID is new, so the next opening is not a restart.
  bool wire_is_fresh_ = false;
  bool sent_restart_ = false;
  // The transfer is new, and the peer has not been asked yet.
  bool never_asked_ = false;
  // Counts openings, so that news of an earlier one is known for that.
  std::uint64_t openings_ = 0;
  Reading awaited_since_;
  // Of the protocols that were tried before this one.
  std::string refusals_;

  // While its download draws on more than one peer, or on a gateway.
  std::shared_ptr<Sources> sources_;

  bool sending_voucher_ = false;
  bool has_new_result_ = false;
  bool asking_policy_ = false;
};

}  // namespace dagferry::transfer
