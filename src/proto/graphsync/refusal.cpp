#include "proto/graphsync/refusal.hpp"

namespace dagferry::graphsync {

Error Refusal::error() const {
  const auto with = [this](ErrorCode code, std::string_view what) {
    const bool is_explained = reason && !reason->message.empty();
    return make_error(code, "{} (GraphSync status {}){}{}", what, std::to_underlying(status),
                      is_explained ? ": " : "", is_explained ? reason->message : "");
  };
  switch (status) {
    case Status::rejected:
    case Status::failed_legal:
      return with(ErrorCode::rejected, "the peer rejected the request");
    case Status::failed_busy:
      return with(ErrorCode::busy, "the peer is too busy; try again later");
    case Status::cancelled:
      return with(ErrorCode::peer_failed, "the peer cancelled the request");
    default:
      return with(ErrorCode::peer_failed, "the peer gave up on the request");
  }
}

// Under a channel, Go cancels a response both to restart the transfer and to end it. If it is the
// end, a data-transfer message follows.
bool Refusal::is_retryable(bool under_channel) const {
  if (status == Status::failed_busy) return true;
  return reason ? graphsync::is_retryable(*reason) : under_channel && status == Status::cancelled;
}

bool is_retryable(const Error& error) {
  using enum ErrorCode;
  return error.code != protocol && error.code != corrupt && error.code != rejected &&
         error.code != unsupported;
}

}  // namespace dagferry::graphsync
