#include "cli/tokens.hpp"

#include <algorithm>

#include "base/random.hpp"
#include "base/text.hpp"
#include "node/hosting.hpp"
#include "store/file_system.hpp"

namespace dagferry::cli {
namespace {

constexpr std::size_t token_file_bytes_max = 1 << 20;
constexpr std::size_t admin_token_bytes = 24;

Result<std::vector<std::string>> tokens_in(std::string_view text, const std::string& origin) {
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  std::vector<std::string> tokens;
  for (const std::string_view line : split(text, "\r\n")) {
    const std::string_view token = trim(line);
    if (token.empty() || token.starts_with('#')) continue;
    if (const Result<void> fits = detail::check_token(token); !fits)
      return fail(
          fmt::format("{}, line {}", origin, std::count(text.begin(), line.begin(), '\n') + 1),
          fits.error());
    tokens.emplace_back(token);
  }
  if (tokens.empty()) return fail(ErrorCode::invalid_argument, "{} has no token", origin);
  return tokens;
}

Result<void> make_admin_token(const std::string& path) {
  std::array<std::uint8_t, admin_token_bytes> secret{};
  random_bytes(secret);
  return store::posix_file_system().write_whole_file(path, as_bytes(to_hex(secret) + "\n"));
}

}  // namespace

Result<std::vector<std::string>> read_tokens(const TokenSource& source, const Caller& caller) {
  if (source.value) return tokens_in(*source.value, "the token's variable");
  if (source.file.empty()) return std::vector<std::string>();
  const Bytes content = TRY(caller.read_file(source.file, token_file_bytes_max));
  return tokens_in(as_text(content), escape(source.file));
}

Result<std::string> token_to_present(const Context& context) {
  const std::vector<std::string> tokens = TRY(read_tokens(context.arguments.token, context.caller));
  return tokens.empty() ? "" : tokens.front();
}

std::string admin_token_path(const std::string& repo) { return repo + "/admin.token"; }

Result<std::string> read_admin_token(const TokenSource& source, const Context& context) {
  if (source.value || !source.file.empty()) return TRY(read_tokens(source, context.caller)).front();
  const std::string path = admin_token_path(context.service.repo());
  if (!TRY(store::posix_file_system().status_of(path))) TRY(make_admin_token(path));
  return TRY(read_tokens({path}, context.caller)).front();
}

}  // namespace dagferry::cli
