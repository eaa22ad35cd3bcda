// The public checks, with which a program can refuse a setting before it opens a node.

#include <algorithm>

#include "dagferry/node.hpp"
#include "node/transfer_specs.hpp"
#include "repo/space_guard.hpp"

namespace dagferry {

Result<void> check_token(std::string_view token) {
  constexpr std::size_t token_bytes_max = 1024;
  const auto is_visible = [](char c) { return c > ' ' && c < 0x7F; };
  if (!token.empty() && token.size() <= token_bytes_max && std::ranges::all_of(token, is_visible))
    return {};
  return fail(ErrorCode::invalid_argument,
              "a token must have 1 to {} ASCII characters, and no spaces", token_bytes_max);
}

Result<void> check_options(const MonitorOptions& options) {
  TRY(detail::checked(options));
  return {};
}

Result<void> check_free_space(const std::filesystem::path& path, std::uint64_t bytes,
                              std::optional<std::uint64_t> free_space_floor) {
  const repo::SpaceFloor by_disk_size;
  repo::SpaceGuard guard(posix_file_system(), by_disk_size);
  guard.override_floor(free_space_floor);
  return guard.spend(path, bytes);
}

}  // namespace dagferry
