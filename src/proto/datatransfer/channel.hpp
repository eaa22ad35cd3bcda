#pragma once

#include "proto/datatransfer/context.hpp"
#include "transfer/transfer.hpp"

namespace dagferry::datatransfer {

// A data-transfer channel, in what all roles have in common: its name on the wire, its connection,
// and its messages, which wait until the journal has the record. Each role is an InboundChannel or
// an OutboundChannel, and also a SendingChannel or a ReceivingChannel.
class Channel : public transfer::Channel, public std::enable_shared_from_this<Channel> {
 public:
  // A channel to one of several sources has a `private_record`, which is not stored.
  Channel(Context& context, transfer::Transfer& transfer, net::PeerId peer,
          std::unique_ptr<transfer::Record> private_record = nullptr);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel() override;

  // From the peer.
  virtual void handle_message(net::ConnectionId connection, const Message& message,
                              Instant now) = 0;
  // Its requests for the channel's root and for a part. `message` came with them.
  virtual void handle_request(RequestId request, const graphsync::RequestReceived& received,
                              const Message& message, Instant now);
  virtual void handle_part(RequestId request, const graphsync::RequestReceived& received,
                           const Message& message, Instant now);
  // Of a request that the channel answers.
  virtual void handle_notice(const graphsync::Notice& /*notice*/, Instant /*now*/) {}
  virtual void handle_disconnected(const Error& error, Instant now);

  [[nodiscard]] Instant next_step() const override { return step_at_; }
  void handle_saved(Instant now) override;
  void handle_save_failed(const Error& /*error*/, Instant /*now*/) override { outbox_.clear(); }
  void tell_of_end(const std::optional<Error>& reason) override;

  [[nodiscard]] transfer::Transfer& transfer() const { return *transfer_; }

 protected:
  // The peer knows the channel, or is about to.
  [[nodiscard]] virtual bool is_known_to_peer() const = 0;
  // The data has stopped, and only another opening can start it again.
  virtual void fail_attempt(const Error& error, bool is_retryable, Instant now) = 0;
  // To the transfer's supervisor.
  virtual void report_failure(fetch::Failed failure, Instant now) = 0;

  // For a failure that the peer knows of, and that takes effect at once.
  void give_up(Error error, Instant now);
  // The transfer has no other remote.
  [[nodiscard]] bool is_alone() const { return transfer_->channel() == this; }
  [[nodiscard]] bool is_ending() const { return transfer_->record().is_ending(); }
  [[nodiscard]] bool is_data_done() const { return transfer_->record().data_done; }

  // For a callback that may outlive the channel.
  template <typename Callback>
  auto while_alive(Callback callback) {
    return [weak = weak_from_this(), callback = std::move(callback)](auto&&... arguments) mutable {
      if (const auto self = weak.lock()) {
        callback(std::forward<decltype(arguments)>(arguments)...);
        self->transfer_->touch();
      }
    };
  }

  void set_wire(net::PeerId peer, std::uint64_t wire_id);
  void set_connection(std::optional<net::ConnectionId> connection);
  void set_peer_paused(bool paused, Instant now);
  // For the transfer's timeline, unless the record is private.
  void note(TransferEvent event, Instant now, std::string message = {});

  [[nodiscard]] Message message_of(Message::Type type) const;
  // It goes out once the record is saved.
  void post(Message message, Messenger::Callback callback = {});
  // Takes back those of this type that have not gone out.
  void withdraw(Message::Type type);
  void post_cancel(const std::optional<Error>& reason);
  void tell_of_pause();
  // The messages in a request's update or in a response.
  void handle_extensions(const Extensions& extensions, Instant now);
  void send_completion_request(const Message& message, Instant now);
  [[nodiscard]] net::LinkStats link_stats() const;
  // See fetch::Remote::keep_alive().
  void show_life(const fetch::Activity& activity, Instant now);

  Context* context_;
  transfer::Transfer* transfer_;
  std::unique_ptr<transfer::Record> private_record_;
  // The transfer's, or else the private one.
  transfer::Record& record_;
  net::PeerId peer_;
  std::optional<net::ConnectionId> connection_;
  // advance() has something to do then.
  Instant step_at_ = never;
  // What the peer last heard of our pause.
  bool told_paused_;
  // The peer has ended the transfer, or has been told of the end in another way.
  bool peer_knows_of_end_ = false;

 private:
  // Orders the channels of a connection.
  std::uint64_t serial_;
  std::vector<std::pair<Message, Messenger::Callback>> outbox_;
  bool is_telling_of_pause_ = false;
  net::LinkStats last_link_;
};

// The error for an end that the peer has announced, with or without a reason.
Error error_of_peer(const std::optional<graphsync::Reason>& reason);
// The answer to an opening that gets no channel.
Message refusal_of(const Message& opening, const graphsync::Reason& reason);
// `message` came with the request, and is answered too if it is an opening.
void refuse_request(Context& context, RequestId request, const Message& message, const Error& why,
                    Instant now);
inline Error unknown_channel_error() {
  return {ErrorCode::rejected, "the request names no open channel"};
}

}  // namespace dagferry::datatransfer
