// The requests and response headers of specs.ipfs.tech/http-gateways/trustless-gateway.
#pragma once

#include "dagferry/transfer.hpp"
#include "net/http_message.hpp"

namespace dagferry::gateway {

// What a client asks for.
struct Query {
  enum class Format : std::uint8_t { raw, car };

  Format format = Format::raw;
  Target target;
  Scope scope = Scope::all;
  std::optional<ByteRange> bytes;
  bool with_repeats = false;
  // The URL alone does not say which answer this is.
  bool was_negotiated = false;

  // Fails with `invalid_argument` on a mistake, and with `unsupported` if Accept allows nothing
  // that we have.
  static Result<Query> parse(const net::http::Request& request);
};

// Status 200 without its body, or 304. `last` is the block in which the path ends.
net::http::Response response_head(const net::http::Request& request, const Query& query,
                                  const Cid& last, bool is_public);
net::http::Response refusal(int status, std::string_view message);
net::http::Response options_response();

// Ends a CAR that broke off, for a reader that does not see how HTTP frames it. It is the length of
// a section that never comes.
inline constexpr std::uint8_t truncation_mark = 0x7f;

}  // namespace dagferry::gateway
