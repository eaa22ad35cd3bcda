// What gateways mean by their answers, which is often not what the specification says.
#pragma once

#include "dagferry/cid.hpp"
#include "net/http_client.hpp"

namespace dagferry::gateway {

// How one HTTP request ended.
struct Verdict {
  enum class Kind : std::uint8_t {
    complete,
    // The gateway lacks the root.
    not_found,
    // It will not serve the root, and the user should see why.
    withheld,
    // Either it lacks the next block, or it is failing as a whole.
    ambiguous,
    // It wants fewer requests.
    throttled,
    // It may have the other of the two formats.
    wrong_format,
    failed,
  };

  Kind kind = Kind::complete;
  Error error{};
  Duration retry_after{};
};

namespace quirks {

// How much of an error's body is shown.
inline constexpr std::size_t explanation_bytes_max = 200;
// How much text a gateway may append to a body that it cuts short.
inline constexpr std::size_t appended_bytes_max = 1024;

// For any status but 200.
Verdict judge_status(const net::HttpHead& head, ByteView body, bool sent_token);

// For a body that failed to decode: whether the gateway cut it short and appended an error message.
// `tail` is the body's end, of which the last `undecoded_bytes` follow the last good block.
std::optional<Verdict> judge_appended_text(ByteView tail, std::uint64_t undecoded_bytes);

// For a CAR that broke off, `undecoded_bytes` after its last good block.
Verdict judge_cut_car(const Error& error, bool is_subtree, std::uint64_t undecoded_bytes);

// The empty block, which the specification sets aside for probing a gateway.
Cid probe_cid();

}  // namespace quirks
}  // namespace dagferry::gateway
