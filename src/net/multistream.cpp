#include "net/multistream.hpp"

#include <fmt/format.h>

#include "base/varint.hpp"

namespace dagferry::net {
namespace {

constexpr std::string_view greeting = "/multistream/1.0.0";
constexpr std::string_view refusal = "na";
constexpr std::size_t token_bytes_max = 1024;
constexpr std::size_t refusals_max = 32;

std::unexpected<Error> not_libp2p() {
  return fail(ErrorCode::protocol, "what answers there does not speak libp2p");
}

}  // namespace

Multistream::Multistream(Role role, std::vector<std::string> protocols)
    : role_(role), protocols_(std::move(protocols)), tokens_(token_bytes_max) {
  send(greeting);
  if (role_ == Role::opener) send(protocols_.front());
}

Result<void> Multistream::handle_bytes(ByteView& input) {
  // Checked at once, so that another service's banner is not taken for the start of a token.
  if (!greeted_ && !tokens_.in_frame() && !input.empty() && input[0] != greeting.size() + 1) {
    return not_libp2p();
  }
  while (agreed_.empty()) {
    const auto token = TRY(tokens_.read(input));
    if (!token) return {};
    const std::string_view line = as_text(token->view());
    if (!line.ends_with('\n')) return not_libp2p();
    TRY(handle_token(line.substr(0, line.size() - 1)));
  }
  return {};
}

Result<void> Multistream::handle_token(std::string_view token) {
  if (!std::exchange(greeted_, true)) return token == greeting ? Result<void>() : not_libp2p();

  if (role_ == Role::accepter) {
    if (std::ranges::find(protocols_, token) != protocols_.end()) agreed_ = token;
    if (agreed_.empty() && ++refusals_ > refusals_max) {
      return fail(ErrorCode::protocol, "the peer proposes protocols without end");
    }
    send(agreed_.empty() ? refusal : token);
  } else if (token == protocols_[refusals_]) {
    agreed_ = token;
  } else if (token != refusal) {
    return fail(ErrorCode::protocol, "the peer chose a protocol that we did not propose");
  } else if (++refusals_ < protocols_.size()) {
    send(protocols_[refusals_]);
  } else {
    return fail(ErrorCode::unsupported, "the peer does not speak {}",
                fmt::join(protocols_, " or "));
  }
  return {};
}

void Multistream::send(std::string_view token) {
  append_varint(output_, token.size() + 1);
  append(output_, as_bytes(token));
  output_.push_back('\n');
}

}  // namespace dagferry::net
