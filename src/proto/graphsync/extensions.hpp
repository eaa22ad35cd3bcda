// The extensions that the library itself understands. docs/reference/extensions.md specifies ours.
#pragma once

#include <unordered_set>

#include "dagferry/progress.hpp"
#include "dagferry/request.hpp"
#include "ipld/cursor.hpp"
#include "ipld/dag_cbor.hpp"
#include "ipld/fields.hpp"

namespace dagferry::graphsync {

namespace extension {
inline constexpr const char* do_not_send_cids = "graphsync/do-not-send-cids";
inline constexpr const char* do_not_send_first = "graphsync/do-not-send-first-blocks";
inline constexpr const char* dedup_by_key = "graphsync/dedup-by-key";
inline constexpr const char* start_at = "dagferry/start-at/1";
inline constexpr const char* pause = "dagferry/pause/1";
inline constexpr const char* rate = "dagferry/rate/1";
inline constexpr const char* skip_repeats = "dagferry/skip-repeats/1";
inline constexpr const char* subrequests = "dagferry/subrequests/1";
inline constexpr const char* reason = "dagferry/reason/1";
inline constexpr const char* zstd = "dagferry/zstd/1";
}  // namespace extension

// An extension's value: a flag, a number, or any other type that ipld::to_value() takes.
template <typename T>
DagCbor encode_value(const T& value) {
  return ipld::dag_cbor::encode(ipld::to_value(value));
}

// These give nothing if the extension is absent or of another type. A rate is in bytes a second,
// and zero is no limit.
std::optional<bool> find_flag(const Extensions& extensions, std::string_view name);
std::optional<std::uint64_t> find_rate(const Extensions& extensions);
// What a requester that takes compressed messages says of its link. Zero if it does not know yet.
std::optional<std::uint64_t> find_link_rate(const Extensions& extensions);

DagCbor encode_start(const ipld::Cursor& cursor);

// What a new request asks of the responder.
struct RequestOptions {
  std::unordered_set<Cid> do_not_send;
  std::uint64_t do_not_send_first = 0;
  std::optional<ipld::Cursor> start;
  bool skip_repeats = false;

  // Fails with `invalid_argument` on a value of the wrong form.
  Result<void> read(const Extensions& extensions);
};

// The loads that a request wants left out, by either extension. Zero if that is not well formed.
std::uint64_t skipped_loads(const Extensions& standard, const Extensions& own);

// Those of our extensions that the request announced, as the responder confirms them.
Extensions confirmations(const Extensions& announced);

// Why a request failed, or why a block is missing.
struct Reason {
  // An ErrorCode's name, or one of these two, after which the requester simply asks again.
  static constexpr const char* bad_start = "bad_start";
  static constexpr const char* pause_dropped = "pause_dropped";

  std::string code;
  // Safe to print.
  std::string message;
  // At the end of a push: what its receiver could not make.
  Skipped skipped;

  static Reason of(const Error& error) {
    return {std::string(to_string(error.code)), error.message};
  }
  static std::optional<Reason> find(const Extensions& extensions);
  void add_to(Extensions& extensions) const;
  [[nodiscard]] bool is(ErrorCode error) const { return code == to_string(error); }
};

// The peer may well succeed if it is asked again.
bool is_retryable(const Reason& reason);

// What lets a request in that has no channel of its own.
struct Subrequest {
  // Of a pull: see net::prove().
  std::string proof;
  // Of a push: its wire ID, and the turns from its root to the request's.
  std::optional<std::uint64_t> channel;
  std::vector<std::uint32_t> path;

  // Empty if the extension is absent or malformed. A token in the clear becomes its proof.
  static Subrequest find(const Extensions& extensions, std::string_view from, std::string_view to);
  // Adds nothing if it is empty.
  void add_to(Extensions& extensions) const;
};

// Removes and returns ours, which an application neither sees nor sets.
Extensions take_own(Extensions& extensions);
// Fails with `invalid_argument` unless an application's extensions can be sent as they are.
Result<void> check_sendable(const Extensions& extensions);

}  // namespace dagferry::graphsync
