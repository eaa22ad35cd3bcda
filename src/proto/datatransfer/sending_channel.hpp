#pragma once

#include "proto/datatransfer/channel.hpp"

namespace dagferry::datatransfer {

// A channel on which we send the data, in GraphSync responses: one to the request for its root, or
// many to the requests for parts. They are counted, paused, paced and ended together.
class SendingChannel : public virtual Channel, public fetch::Remote {
 public:
  ~SendingChannel() override;

  void handle_notice(const graphsync::Notice& notice, Instant now) override;
  void handle_saved(Instant now) final;
  void set_sending_paused(bool paused, Instant now) final;
  [[nodiscard]] Status status() const final;

  [[nodiscard]] std::string name() const final { return peer_.to_string(); }
  [[nodiscard]] fetch::Activity activity() const final;
  [[nodiscard]] std::optional<WaitingOn> waiting_on() const final;
  void keep_alive(const fetch::Activity& activity, Instant now) final { show_life(activity, now); }

 protected:
  // The response for the root has gone out to its end.
  virtual void on_root_sent(bool is_partial, Instant now) = 0;
  // See Status::waiting_on.
  [[nodiscard]] virtual std::optional<WaitingOn> awaited() const = 0;
  void report_failure(fetch::Failed failure, Instant now) final;

  // The request replaces all earlier ones. Unless it is for the channel's root, it is refused
  // instead, and this returns false.
  bool take_root(RequestId request, const graphsync::RequestReceived& received, Instant now);
  void take_part(RequestId request);
  // Fills in the terms that follow from the record.
  void admit(RequestId request, graphsync::Responder::Terms terms, Instant now);
  // Applies the record's data limit and rate.
  void apply_limits(Instant now);
  void dismiss(graphsync::Status status, const Error& why, Instant now,
               const Extensions& extensions = {});

  [[nodiscard]] bool has_responses() const { return !counted_.empty(); }
  // Of the root's response, or else of the oldest part's.
  [[nodiscard]] graphsync::RequestStatus first_status() const;

  // The request for the root. Zero if there is none.
  RequestId root_ = 0;
  // The peer asks for parts, so it is normal that none is open.
  bool serves_parts_ = false;

 private:
  void count(RequestId request, const graphsync::RequestStatus& status, Instant now);
  void note_changed_files(const Missing& changed, bool has_paths);
  [[nodiscard]] std::optional<Error> refusal_in(const graphsync::ResponseEnded& ended) const;
  [[nodiscard]] graphsync::Responder& responder() const { return context_->engine.responder(); }

  // What the record has been told of each response.
  std::map<RequestId, graphsync::RequestStatus> counted_;
  std::uint64_t transferred_before_root_ = 0;
  bool is_paused_by_application_ = false;
  std::shared_ptr<graphsync::RateGroup> rate_group_ = std::make_shared<graphsync::RateGroup>();
};

}  // namespace dagferry::datatransfer
