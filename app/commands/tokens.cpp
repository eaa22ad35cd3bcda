#include "commands/tokens.hpp"

#include <fmt/format.h>
#include <sodium.h>
#include <unistd.h>

#include <algorithm>

#include "dagferry/address.hpp"
#include "dagferry/text.hpp"
#include "support/strings.hpp"

namespace dagferry::app {
namespace {

constexpr std::size_t token_file_bytes_max = 1 << 20;
constexpr std::size_t admin_token_bytes = 24;

struct Tokens {
  std::vector<std::string> plain;
  // From lines of the form "URL TOKEN".
  std::map<std::string, std::string> by_url;
};

enum class Urls : std::uint8_t { refused, allowed };

Result<Tokens> tokens_in(std::string_view text, const std::string& origin, Urls urls) {
  // Some editors put it first.
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  Tokens tokens;
  for (std::size_t at = 0, end = 0; at < text.size(); at = end + 1) {
    end = std::min(text.find_first_of("\r\n", at), text.size());
    const std::string_view content = trim(text.substr(at, end - at));
    if (content.empty() || content.starts_with('#')) continue;
    const std::vector<std::string> words = split(content, " \t");
    const bool has_url = urls == Urls::allowed && words.size() == 2 && is_gateway(words.front());
    const std::string_view token = has_url ? std::string_view(words.back()) : content;
    if (const Result<void> fits = check_token(token); !fits) {
      return fail(
          fmt::format("{}, line {}", origin, std::ranges::count(text.substr(0, at), '\n') + 1),
          fits.error());
    }
    if (has_url) {
      tokens.by_url.emplace(words.front(), token);
    } else {
      tokens.plain.emplace_back(token);
    }
  }
  if (tokens.plain.empty() && tokens.by_url.empty())
    return fail(ErrorCode::invalid_argument, "{} has no token", origin);
  return tokens;
}

Result<Tokens> read_source(const TokenSource& source, const Caller& caller, Urls urls) {
  if (source.value) return tokens_in(*source.value, "the token's variable", urls);
  if (source.file.empty()) return Tokens();
  const std::string content = TRY(caller.read_file(source.file, token_file_bytes_max));
  return tokens_in(content, escape(source.file), urls);
}

// serve reads the same variables, so a token that it accepts may have been meant for it alone.
std::string token_to_present(const Tokens& tokens, const Context& context) {
  if (tokens.plain.empty()) return "";
  if (context.arguments.token.origin != TokenSource::Origin::variable ||
      !context.node.accepts_token(tokens.plain.front()))
    return tokens.plain.front();
  context.console.warn(
      "the token in the environment is one that this repo's serve accepts, so it is not presented; "
      "to present it, give --token-file");
  return "";
}

// A crash can leave the file short, which read_admin_token() mends.
Result<void> make_admin_token(const std::string& path) {
  std::array<std::uint8_t, admin_token_bytes> secret{};
  randombytes_buf(secret.data(), secret.size());
  // A new file is private, whatever mode the old one had.
  ::unlink(path.c_str());
  const Descriptor file = TRY(Descriptor::open(path, O_WRONLY | O_CREAT | O_EXCL | O_SYNC));
  return Stream(file.get(), quote(path), {}).write(fmt::format("{:02x}\n", fmt::join(secret, "")));
}

}  // namespace

Result<std::vector<std::string>> read_tokens(const TokenSource& source, const Caller& caller) {
  return TRY(read_source(source, caller, Urls::refused)).plain;
}

Result<void> add_tokens(const Context& context, GetRequest& request) {
  const TokenSource& source = context.arguments.token;
  Tokens tokens = TRY(read_source(source, context.caller, Urls::allowed));
  // A token from the environment or the configuration was not given for any particular gateway.
  if (source.origin == TokenSource::Origin::flag ||
      !std::ranges::all_of(request.sources, is_gateway))
    request.token = token_to_present(tokens, context);
  request.gateway_tokens = std::move(tokens.by_url);
  return {};
}

Result<void> add_tokens(const Context& context, PushRequest& request) {
  request.token = token_to_present(
      TRY(read_source(context.arguments.token, context.caller, Urls::allowed)), context);
  return {};
}

std::string admin_token_path(const std::string& repo) { return repo + "/admin.token"; }

Result<std::string> read_admin_token(const TokenSource& source, const Context& context) {
  if (source.value || !source.file.empty()) return TRY(read_tokens(source, context.caller)).front();
  const std::string path = admin_token_path(context.service.repo());
  std::error_code absent;
  const std::uintmax_t size = std::filesystem::file_size(path, absent);
  // What is left of a token that was cut short may be easy to guess.
  const bool is_cut = !absent && size < 2 * admin_token_bytes;
  if (is_cut)
    context.console.warn(fmt::format("{} is too short, so it gets a new token", quote(path)));
  if (absent == std::errc::no_such_file_or_directory || is_cut) TRY(make_admin_token(path));
  return TRY(read_tokens({path}, context.caller)).front();
}

}  // namespace dagferry::app
