#pragma once

#include "proto/datatransfer/outbound_channel.hpp"
#include "proto/datatransfer/receiving_channel.hpp"

namespace dagferry::datatransfer {

// A peer that we pull from. A stream opens a channel, with our voucher or else Filecoin's, and as a
// last resort goes as plain GraphSync. Parts go many at once: a dagferry peer counts them to the
// channel that they name, and to Go they are plain requests. A peer that serves only channels gets
// one for each part.
class OutboundPull final : public OutboundChannel, public ReceivingChannel {
 public:
  OutboundPull(Context& context, transfer::Transfer& transfer, net::PeerId peer,
               std::unique_ptr<transfer::Record> private_record = nullptr);

  void handle_disconnected(const Error& error, Instant now) override;
  void advance(Instant now) override;
  bool handle_fetched(Outcome& outcome, Instant now) override;
  [[nodiscard]] Status status() const override;

  [[nodiscard]] fetch::Capabilities capabilities() const override;
  void connect(Instant /*now*/) override { dial(); }
  void disconnect(const std::optional<Error>& stall, Instant now) override;
  void request(const fetch::Request& request, Instant now) override;
  void cancel(RequestId request, Instant now) override;
  void handle_failure(const Error& error, Instant now) override;

 private:
  bool on_connected(Instant now) override { return attach(connection_.value_or(0), now); }
  void on_opening_dropped(Instant now) override;
  bool ask_otherwise(const std::string& why, bool by_validator, Instant now) override;
  [[nodiscard]] bool is_known_to_peer() const override;

  void on_response(const Open& request, const graphsync::Response& response, Instant now) override;
  void on_walk_finished(RequestId request) override;
  void on_refused(const Open& request, const graphsync::Refusal& refusal, Instant now) override;

  [[nodiscard]] bool parts_need_channels() const;
  // False if it has to wait for the journal.
  bool try_send(const fetch::Request& request, Instant now);
  void send_part(const fetch::Request& request, Instant now);
  void note_entries(const Open& request, bool is_lack, Instant now);
  bool fall_back(const std::string& refusal, Instant now);
  void use_channels_for_parts(Instant now);

  std::list<fetch::Request> unsent_;
  // The one that opened the current wire ID, and its root if it is for a part.
  RequestId channel_request_ = 0;
  std::optional<Cid> channel_part_;
  // Parts have named the channel, and the peer has not shown whether it understands that.
  bool has_unanswered_parts_ = false;
  // The peer has confirmed that it counts our parts as one transfer.
  bool counts_parts_ = false;
  bool ignores_part_names_ = false;
  bool has_served_parts_ = false;
  bool serves_only_channels_ = false;
  // Of the protocols that were tried before this one.
  std::string refusals_;
};

}  // namespace dagferry::datatransfer
