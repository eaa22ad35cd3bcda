#include "repo/output/folder_listing.hpp"

#include <algorithm>
#include <boost/locale/encoding_utf.hpp>
#include <clocale>
#include <cwctype>

namespace dagferry::repo {
namespace {

std::wstring fold_case(std::string_view name) {
  static const locale_t unicode = ::newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  auto letters = boost::locale::conv::utf_to_utf<wchar_t>(name.begin(), name.end());
  for (wchar_t& letter : letters) {
    const auto code = std::char_traits<wchar_t>::to_int_type(letter);
    letter =
        static_cast<wchar_t>(unicode != nullptr ? ::towupper_l(code, unicode) : ::towupper(code));
  }
  return letters;
}

}  // namespace

FolderListing::FolderListing(std::vector<std::string> names) {
  entries_.reserve(names.size());
  for (std::string& name : names) entries_.push_back({std::move(name)});
}

void FolderListing::set_inodes(const std::vector<FolderEntry>& entries) {
  has_inodes_ = true;
  for (const FolderEntry& entry : entries) {
    if (const auto index = index_of(entry.name)) entries_[*index].inode = entry.status.st_ino;
  }
}

std::optional<std::size_t> FolderListing::index_of(std::string_view name) const {
  const auto found = std::ranges::lower_bound(entries_, name, std::less(), &Entry::name);
  if (found == entries_.end() || found->name != name) return std::nullopt;
  return found - entries_.begin();
}

// Under FUSE, each spelling of a name can have an inode number of its own.
const std::string* FolderListing::listed_name_of(std::string_view name,
                                                 const FileStatus& status) const {
  if (const auto exact = index_of(name)) return &entries_[*exact].name;
  const std::wstring wanted = fold_case(name);
  auto found = std::ranges::find_if(
      entries_, [&wanted](const Entry& entry) { return fold_case(entry.name) == wanted; });
  const bool may_be_hard_link = !S_ISDIR(status.st_mode) && status.st_nlink > 1;
  if (found == entries_.end() && !may_be_hard_link)
    found = std::ranges::find(entries_, std::optional(status.st_ino), &Entry::inode);
  return found == entries_.end() ? nullptr : &found->name;
}

bool FolderListing::use(std::string_view listed_name) {
  const auto index = index_of(listed_name);
  return !index || !std::exchange(entries_[*index].is_used, true);
}

std::vector<std::string> FolderListing::unused_names() const {
  std::vector<std::string> names;
  for (const Entry& entry : entries_) {
    if (!entry.is_used) names.push_back(entry.name);
  }
  return names;
}

}  // namespace dagferry::repo
