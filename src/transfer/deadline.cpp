#include "transfer/deadline.hpp"

#include "base/result.hpp"
#include "base/text.hpp"

namespace dagferry::transfer {
namespace {

std::string_view what_took_too_long(const Record& record, WaitingOn waiting_on) {
  switch (waiting_on) {
    case WaitingOn::slot:
      return "other transfers kept it waiting for";
    case WaitingOn::decision:
      return "the validator did not answer within";
    case WaitingOn::pause:
      return "the application kept the request paused for";
    case WaitingOn::peer_pause:
      return "the peer kept the request paused for";
    case WaitingOn::voucher:
      return "no voucher met the terms within";
    case WaitingOn::restart:
      return "the initiator did not restart it within";
    case WaitingOn::completion:
      return "the peer did not confirm the end within";
    case WaitingOn::search:
      return "no provider gave the next block within";
    default:
      if (!record.accepted) return "the peer did not accept the transfer within";
      return record.is_receiver() ? "the peer sent no block for" : "the peer took no block for";
  }
}

std::chrono::milliseconds time_allowed(const Record& record) {
  if (record.data_done) return record.monitor.complete_timeout;
  return record.accepted ? record.monitor.idle_timeout : record.monitor.accept_timeout;
}

}  // namespace

void renew_deadline(Record& record, Time now) {
  const Time latest = now + time_allowed(record);
  if (record.user_paused) {
    record.info.deadline = record.complete_by = std::nullopt;
  } else if (record.data_done) {
    // Only new progress clears `complete_by`, so neither asking again nor a clock that is set back
    // puts it off.
    record.info.deadline = record.complete_by =
        std::min(record.complete_by.value_or(latest), latest);
  } else {
    record.info.deadline = latest;
  }
}

bool resume_deadline(Record& record, Time now) {
  const std::optional<Time> stored = record.info.deadline;
  renew_deadline(record, now);
  if (stored && (*stored > now || !record.accepted || record.last_chance)) {
    // The stored deadline is later than a new one only if the clock was set back.
    record.info.deadline = std::min(stored, record.info.deadline);
    return false;
  }
  // The time went by while we were down, which the peer is not to blame for.
  record.last_chance = stored.has_value();
  record.complete_by.reset();
  renew_deadline(record, now);
  return true;
}

Error deadline_error(const Record& record, WaitingOn waiting_on, bool is_connected) {
  const std::string allowed = format_duration(time_allowed(record));
  if (!is_connected && record.info.error && record.info.is_initiator)
    return fail("no progress for " + allowed, *record.info.error).error();
  return make_error(ErrorCode::timeout, "{} {}", what_took_too_long(record, waiting_on), allowed);
}

}  // namespace dagferry::transfer
