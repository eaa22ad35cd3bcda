#include "repo/exclusions.hpp"

#include <ranges>

#include "base/text.hpp"

namespace dagferry::repo {
namespace {

constexpr std::size_t ignore_file_bytes_max = 256 << 10;

}  // namespace

Result<std::vector<std::string>> read_ignore_file(FileSystem& file_system,
                                                  const std::string& path) {
  const auto file = file_system.open(path, O_RDONLY | O_NONBLOCK);
  if (!file && file.error().code == ErrorCode::not_found) return {};
  if (!file) return std::unexpected<Error>(file.error());
  if (!S_ISREG(TRY(file->status()).st_mode)) return {};
  const SharedBytes content = TRY(file->read_at(0, ignore_file_bytes_max + 1));
  if (content.size() > ignore_file_bytes_max) {
    return fail(ErrorCode::invalid_argument, "{} is larger than {}", quote(path),
                format_size(ignore_file_bytes_max));
  }
  const bool is_ours = path.ends_with(ignore_file_name);
  const std::string text = to_utf8(as_text(content.view()));
  if (text.contains('\0') || (is_ours && !is_utf8(text)))
    return fail(ErrorCode::invalid_argument, "{} is not UTF-8; save it as that", quote(path));
  std::vector<std::string> lines;
  for (std::string_view line : split(text, is_ours ? "\r\n" : "\n")) {
    if (line.ends_with('\r')) line.remove_suffix(1);
    lines.emplace_back(line);
  }
  if (const auto rules = is_ours ? IgnoreRules::of(lines) : IgnoreRules(); !rules)
    return fail(escape(path), rules.error());
  return lines;
}

Result<bool> Exclusions::excludes(std::string_view path, bool is_folder) {
  while (!folders_.empty() && !path.starts_with(folders_.back().prefix)) folders_.pop_back();
  if (folders_.empty()) TRY(enter(""));
  for (std::size_t slash = 0;
       (slash = path.find('/', folders_.back().prefix.size())) != std::string_view::npos;)
    TRY(enter(path.substr(0, slash + 1)));
  return decide(path, is_folder);
}

Result<void> Exclusions::enter(std::string_view prefix) {
  Folder folder{std::string(prefix),
                !prefix.empty() && decide(prefix.substr(0, prefix.size() - 1), true)};
  for (const std::string_view name : {git_ignore_file_name, ignore_file_name}) {
    if (folder.is_excluded || (name == git_ignore_file_name && !obeys_git_)) continue;
    const std::string path = fmt::format("{}/{}{}", top_, prefix, name);
    for (const std::string& line : TRY(read_ignore_file(*file_system_, path)))
      folder.rules.add_like_git(line);
  }
  folders_.push_back(std::move(folder));
  return {};
}

bool Exclusions::decide(std::string_view path, bool is_folder) const {
  if (folders_.back().is_excluded) return true;
  std::optional<bool> verdict = patterns_.excludes(path, is_folder);
  for (const Folder& folder : std::views::reverse(folders_)) {
    if (!verdict) verdict = folder.rules.excludes(path.substr(folder.prefix.size()), is_folder);
  }
  return verdict.value_or(false);
}

}  // namespace dagferry::repo
