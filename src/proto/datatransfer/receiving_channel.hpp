#pragma once

#include "proto/datatransfer/channel.hpp"
#include "proto/graphsync/requester.hpp"

namespace dagferry::datatransfer {

// A channel on which we receive the data, so that its peer is a source of the transfer's fetch.
class ReceivingChannel : public virtual Channel, public graphsync::Requester {
 public:
  [[nodiscard]] std::string name() const final { return peer_.to_string(); }
  void keep_alive(const fetch::Activity& activity, Instant now) final { show_life(activity, now); }

  [[nodiscard]] fetch::Activity activity() const final {
    fetch::Activity activity = Requester::activity();
    if (connection_) activity.link = link_stats();
    // As the responder, we ask the peer to pause by a message. As the initiator, the fetch does.
    const bool is_paused = transfer_->peer_says_paused() ||
                           (!record_.info.is_initiator && transfer_->is_paused_here());
    if (is_paused && !is_mid_message()) activity.data_is_due = false;
    return activity;
  }

 protected:
  explicit ReceivingChannel(Context& context) : Requester(context.engine.client()) {}

  void on_response(const Open& /*request*/, const graphsync::Response& response,
                   Instant now) override {
    if (!response.extensions.empty()) handle_extensions(response.extensions, now);
  }

  void report_failure(fetch::Failed failure, Instant now) final {
    detach(now);
    emit(std::move(failure));
  }
};

}  // namespace dagferry::datatransfer
