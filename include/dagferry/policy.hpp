#pragma once

#include <memory>
#include <optional>

#include "dagferry/channel.hpp"

namespace dagferry {

// What to do with a request that is under way.
struct Verdict {
  enum class Action : std::uint8_t { none, pause, resume, end };

  Action action = Action::none;
  // Sent to the peer: in a response, or in an update to our request.
  Extensions extensions;
  // Why it ends. A dagferry requester is told; on our own request it becomes the error.
  std::string reason;
};

// The answer to a peer's new request.
struct Admission {
  enum class Action : std::uint8_t { accept, accept_paused, reject };

  Action action = Action::accept;
  // Sent with the first response.
  Extensions extensions;
  // Why it is rejected. A dagferry requester is told.
  std::string reason;
  // Served in place of what the node shares, if set.
  std::shared_ptr<BlockStore> store;
  // The request fails after this many loads. Zero is no limit.
  std::uint64_t link_budget = 0;
};

// An application's say in every request. The defaults serve what is shared and change nothing.
//
// Calls come on worker threads, one at a time for each request, and never on the network's. They
// must not throw, and should return promptly: to decide later, return nothing from on_request()
// and call Node::decide(), or pause and call Node::steer(). References are valid during the call.
class Policy {
 public:
  virtual ~Policy() = default;

  // Incoming requests. One that opens a pull goes to its Validator next. This is not asked about
  // those with which a peer takes our own push.
  virtual std::optional<Admission> on_request(const RequestInfo& /*request*/) {
    return Admission{};
  }
  // The block goes out whatever the verdict, in one message with the verdict's extensions.
  virtual Verdict on_block_queued(const RequestInfo& /*request*/, const BlockInfo& /*block*/) {
    return {};
  }
  virtual Verdict on_update(const RequestInfo& /*request*/, const Extensions& /*extensions*/) {
    return {};
  }

  // Outgoing requests. `status` is the GraphSync status code.
  virtual Verdict on_response(const RequestInfo& /*request*/, int /*status*/,
                              const Extensions& /*extensions*/) {
    return {};
  }
  // For each block of the walk once it is stored, also those that were already here. `path` is
  // one that StartPoint accepts.
  virtual Verdict on_block_received(const RequestInfo& /*request*/, const BlockInfo& /*block*/,
                                    std::string_view /*path*/) {
    return {};
  }

  // Transfers that we opened with a voucher of the application's. The last of `voucher_results` is
  // new. A voucher that is returned is sent to the responder.
  virtual std::optional<Voucher> on_voucher_result(const TransferInfo& /*transfer*/) { return {}; }
};

}  // namespace dagferry
