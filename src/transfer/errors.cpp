#include "transfer/errors.hpp"

#include "base/result.hpp"
#include "base/text.hpp"

namespace dagferry::transfer {

Error outline_of(const Error& error) {
  switch (error.code) {
    case ErrorCode::disk_full:
      return {error.code, "its disk is full"};
    // Every release tries again after `busy`.
    case ErrorCode::unavailable:
      return {ErrorCode::busy, "its storage is unavailable"};
    case ErrorCode::exists:
      return {error.code, "something is in the way of its output"};
    case ErrorCode::io:
    case ErrorCode::broken_pipe:
    case ErrorCode::not_found:
    case ErrorCode::source_changed:
    case ErrorCode::invalid_argument:
      return {ErrorCode::io, "it could not read or store the data"};
    default:
      return error;
  }
}

Skipped outline_of(const Skipped& skipped) {
  constexpr std::size_t entries_max = 8;
  constexpr std::size_t text_bytes_max = 400;
  Skipped outline{.count = skipped.count};
  for (const SkippedEntry& entry : skipped.entries) {
    if (outline.entries.size() == entries_max) break;
    // A reason may name our own path, before the system's text.
    std::string reason = entry.reason;
    if (reason.contains('/')) reason.erase(0, reason.rfind(": ") + 2);
    if (reason.contains('/')) reason = "it could not be made";
    outline.entries.push_back(
        {entry.path.substr(0, text_bytes_max), reason.substr(0, text_bytes_max)});
  }
  return outline;
}

Error partial_error(const Missing& missing, const Skipped& skipped) {
  if (missing.count == 0 && !skipped.entries.empty()) {
    const SkippedEntry& first = skipped.entries.front();
    return make_error(ErrorCode::not_found,
                      "it is partial: the receiver could not make {} of the entries, first {} ({})",
                      skipped.count, quote(first.path), first.reason);
  }
  Error error = make_error(ErrorCode::not_found, "it is partial: the source lacks {} of the blocks",
                           missing.count > 0 ? std::to_string(missing.count) : "some");
  if (missing.links.empty()) return error;
  const MissingLink& first = missing.links.front();
  if (!first.path.empty()) error.message += ", first at " + quote(first.path);
  if (!first.reason.empty()) error.message += fmt::format(" ({})", first.reason);
  return error;
}

}  // namespace dagferry::transfer
