#pragma once

#include "proto/datatransfer/channel.hpp"

namespace dagferry::datatransfer {

// The GraphSync responses by which a channel sends its data: one to the request for its root, or
// many to the requests for parts. They are counted, paused, paced and ended together.
class Responses {
 public:
  // What the end of a response means for the channel.
  struct End {
    // The response for the root has gone out whole: `completed_full` or `completed_partial`.
    std::optional<graphsync::Status> status;
    // A response could not be delivered.
    std::optional<Error> lost;
    // We refused to go on, and our status has told the peer. Go takes no notice of `cancelled`.
    std::optional<Error> refusal;
  };

  Responses(Context& context, Channel& channel)
      : context_(&context), channel_(&channel), transfer_(&channel.transfer()) {}
  Responses(const Responses&) = delete;
  Responses& operator=(const Responses&) = delete;
  ~Responses();

  [[nodiscard]] bool is_for_root(const graphsync::RequestReceived& received) const;
  // It replaces all earlier requests. `before` is the connection that those came on.
  void take_root(RequestId request, const graphsync::RequestReceived& received,
                 std::optional<net::ConnectionId> before, Instant now);
  void take_part(RequestId request);
  // Fills in the terms that follow from the record.
  void admit(RequestId request, graphsync::Responder::Terms terms, Instant now);
  End handle_notice(const graphsync::Notice& notice, Instant now);

  // Applies the record's data limit and rate.
  void apply_limits(Instant now);
  void set_paused(bool paused, Instant now);
  void dismiss(graphsync::Status status, const Error& why, Instant now,
               const Extensions& extensions = {});
  // Once the transfer has finished and is saved.
  void dismiss_if_finished(Instant now);

  // Zero if there is none.
  [[nodiscard]] RequestId root() const { return root_; }
  [[nodiscard]] bool is_empty() const { return counted_.empty(); }
  // The peer asks for parts, so it is normal that none is open.
  [[nodiscard]] bool serves_parts() const { return serves_parts_; }
  [[nodiscard]] bool is_sending_root() const { return root_ != 0 && first().payload_bytes > 0; }
  // Without the link's figures.
  [[nodiscard]] fetch::Activity activity() const;
  [[nodiscard]] WaitingOn waiting_on() const;
  [[nodiscard]] transfer::Channel::Status status() const;

 private:
  // What the record has been told of one response.
  struct Counted {
    Progress progress;
    std::uint64_t payload_bytes = 0;
  };

  void count(RequestId request, const graphsync::RequestStatus& status, Instant now);
  void note_changed_files(const Missing& changed, bool has_paths);
  [[nodiscard]] std::optional<Error> refusal_in(const graphsync::ResponseEnded& ended) const;
  // Of the root's response, or else of the oldest part's.
  [[nodiscard]] graphsync::RequestStatus first() const;
  [[nodiscard]] graphsync::Responder& responder() const { return context_->engine.responder(); }

  Context* context_;
  Channel* channel_;
  transfer::Transfer* transfer_;
  RequestId root_ = 0;
  std::map<RequestId, Counted> counted_;
  std::uint64_t transferred_before_root_ = 0;
  bool serves_parts_ = false;
  bool is_paused_by_application_ = false;
  std::shared_ptr<graphsync::RateGroup> rate_group_ = std::make_shared<graphsync::RateGroup>();
};

}  // namespace dagferry::datatransfer
