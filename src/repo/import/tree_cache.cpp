#include "repo/import/tree_cache.hpp"

#include "base/text.hpp"
#include "repo/exclusions.hpp"

namespace dagferry::repo {
namespace {

constexpr std::chrono::seconds busy_file_interval{5};

}  // namespace

void TreeCache::note_change(std::string_view path, bool is_replaced) {
  std::vector<std::string_view> names = split(path, "/");
  // New rules can hide or reveal anything in their folder.
  if (!names.empty() &&
      (names.back() == ignore_file_name || names.back() == git_ignore_file_name)) {
    names.pop_back();
    is_replaced = true;
    if (names.empty()) clear();
  }
  CachedFolder* folder = &top_;
  for (std::size_t at = 0; at < names.size() && folder != nullptr; ++at) {
    bool& is_new = folder->changed[std::string(names[at])];
    is_new = is_new || (is_replaced && at + 1 == names.size());
    const auto inner = folder->folders.find(names[at]);
    folder = inner == folder->folders.end() ? nullptr : &inner->second;
  }
}

bool TreeCache::is_busy(const std::string& path, Instant now) {
  const auto is_old = [now](const auto& one) { return now - one.second > busy_file_interval; };
  if (now - swept_at_ > busy_file_interval) {
    std::erase_if(changed_at_, is_old);
    swept_at_ = now;
  }
  const auto [last, is_first] = changed_at_.try_emplace(path, now);
  const bool is_recent = !is_first && !is_old(*last);
  last->second = now;
  return is_recent;
}

}  // namespace dagferry::repo
