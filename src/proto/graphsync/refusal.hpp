// What it means when a responder ends a request with a failure, and how Go's quirks show in that.
#pragma once

#include "proto/graphsync/extensions.hpp"
#include "proto/graphsync/message.hpp"

namespace dagferry::graphsync {

// The deepest recursion that a stock Go responder accepts.
inline constexpr std::uint32_t go_depth_max = 100;

struct Refusal {
  Status status;
  // Only dagferry gives one.
  std::optional<Reason> reason;

  [[nodiscard]] Error error() const;
  [[nodiscard]] bool is_retryable(bool under_channel) const;
  // Go rejects a walk that has no limit on its depth like any other request.
  [[nodiscard]] bool may_be_of_depth() const { return status == Status::rejected && !reason; }
};

// Whether asking again may help after a stream or a connection has failed with this.
bool is_retryable(const Error& error);

}  // namespace dagferry::graphsync
