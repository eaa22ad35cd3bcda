#include "proto/gateway/client_quirks.hpp"

#include "base/text.hpp"

namespace dagferry::gateway::quirks {
namespace {

std::pair<Verdict::Kind, ErrorCode> meaning_of(int status) {
  using enum Verdict::Kind;
  switch (status) {
    case 404:
      return {not_found, ErrorCode::not_found};
    // boxo answers 410 both for blocked content and for a DAG over its size cap.
    case 410:
    case 451:
      return {withheld, ErrorCode::not_found};
    // For a block that they lack, Kubo and rainbow answer 504 or 502, and older frisbii 500.
    case 500:
    case 502:
    case 504:
      return {ambiguous, ErrorCode::peer_failed};
    // nginx answers 503 over its limits on connections and requests.
    case 429:
    case 503:
      return {throttled, ErrorCode::busy};
    case 408:
      return {failed, ErrorCode::busy};
    case 400:
    case 406:
    case 415:
    case 501:
      return {wrong_format, ErrorCode::protocol};
    case 401:
    case 403:
      return {failed, ErrorCode::rejected};
    default:
      return {failed, status >= 500 ? ErrorCode::peer_failed : ErrorCode::protocol};
  }
}

std::string explanation_in(std::string_view text) {
  return escape(trim(text.substr(0, explanation_bytes_max)));
}

}  // namespace

Verdict judge_status(const net::HttpHead& head, ByteView body, bool sent_token) {
  const auto [kind, code] = meaning_of(head.status);
  const std::string words = head.content_type.contains("html") ? "" : explanation_in(as_text(body));
  const char* advice =
      head.status == 401 && !sent_token
          ? "; to give this gateway a token, put a line 'URL TOKEN' in the token file"
          : "";
  return {kind,
          make_error(code, "it answered with HTTP status {}{}{}{}", head.status,
                     words.empty() ? "" : ": ", words, advice),
          head.retry_after};
}

std::optional<Verdict> judge_appended_text(ByteView tail, std::uint64_t undecoded_bytes) {
  const std::string_view text = as_text(tail);
  // boxo appends this when it times out, which may be in the middle of a block.
  std::size_t start = text.rfind("\n\n[Gateway Error:");
  if (start == std::string_view::npos) {
    // After its first byte, a CAR's section has bytes that are not text.
    if (undecoded_bytes < 2 || undecoded_bytes > text.size()) return std::nullopt;
    start = text.size() - undecoded_bytes;
    const auto is_text = [](char c) { return (c >= ' ' && c <= '~') || c == '\n' || c == '\r'; };
    if (!std::ranges::all_of(text.substr(start), is_text)) return std::nullopt;
  }
  return Verdict{Verdict::Kind::ambiguous,
                 make_error(ErrorCode::disconnected, "the response broke off: {}",
                            explanation_in(text.substr(start)))};
}

// Kubo answers 200 before it looks for a CAR's root. At a block that it lacks it closes the
// connection, and loses what it had buffered of the blocks before.
Verdict judge_cut_car(const Error& error, bool is_subtree, std::uint64_t undecoded_bytes) {
  const bool may_lack_a_block = is_subtree || undecoded_bytes == 0;
  return {may_lack_a_block ? Verdict::Kind::ambiguous : Verdict::Kind::failed, error};
}

Cid probe_cid() { return Cid::parse("bafkqaaa").value(); }

}  // namespace dagferry::gateway::quirks
