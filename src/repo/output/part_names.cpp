#include "repo/output/part_names.hpp"

#include "base/text.hpp"
#include "ipld/block.hpp"

namespace dagferry::repo {
namespace {

constexpr std::size_t tag_digits = 16;
// With the tags and the suffixes, within the usual 255 bytes.
constexpr std::size_t staging_stem_bytes_max = 200;

std::string with_suffix(std::string_view stem, const std::string& request) {
  constexpr std::string_view ending = ".part";
  std::string path;
  path.reserve(stem.size() + 1 + tag_digits + ending.size());
  path.append(stem).append(".").append(request, 0, tag_digits).append(ending);
  return path;
}

}  // namespace

std::string staging_suffix_of(const std::string& request) { return with_suffix({}, request); }

// A long name is cut, and told from others by its hash.
std::string staging_path_of(const std::string& path, const std::string& request) {
  const std::size_t name_at = path.rfind('/') + 1;
  if (path.size() - name_at <= staging_stem_bytes_max) return with_suffix(path, request);
  std::size_t cut = name_at + staging_stem_bytes_max;
  while (cut > name_at && (static_cast<std::uint8_t>(path[cut]) & 0xC0U) == 0x80) --cut;
  const std::string hash = to_hex(ipld::sha256(as_bytes(request + path.substr(name_at))));
  return fmt::format("{}.{}{}", path.substr(0, cut), hash.substr(0, tag_digits),
                     staging_suffix_of(request));
}

bool is_staging_path_of(const std::string& path, const std::string& request) {
  const std::string suffix = staging_suffix_of(request);
  return path.ends_with(suffix) || path.ends_with(aside_path_of(suffix));
}

}  // namespace dagferry::repo
