#include "storage/block_index.hpp"

namespace dagferry::storage {
namespace {

constexpr std::string_view damaged_prefix = "damaged ";
constexpr std::size_t files_per_page = 1024;

}  // namespace

std::string Fingerprint::encode() const {
  return is_damaged ? std::string(damaged_prefix) + version : version;
}

Fingerprint Fingerprint::decode(std::string_view stored) {
  const bool is_damaged = stored.starts_with(damaged_prefix);
  return {std::string(stored.substr(is_damaged ? damaged_prefix.size() : 0)), is_damaged};
}

Result<bool> BlockIndex::is_shared(ByteView multihash, const Shares& shares) {
  return TRY(find(multihash, 0, shares)).is_shared;
}

Result<std::optional<FileRecord>> BlockIndex::file(FileId id) {
  std::vector<FileRecord> files = TRY(files_from(id, 1));
  if (files.empty() || files.front().id != id) return std::nullopt;
  return std::move(files.front());
}

Result<void> BlockIndex::for_each_file(
    const std::function<Result<void>(const FileRecord&)>& visit) {
  for (FileId first = 0;;) {
    const std::vector<FileRecord> page = TRY(files_from(first, files_per_page));
    if (page.empty()) return {};
    for (const FileRecord& record : page) TRY(visit(record));
    first = page.back().id + 1;
  }
}

Result<bool> BlockIndex::remove_unused_files(const std::vector<FileId>& files) {
  TRY(remove_files(files));
  return true;
}

}  // namespace dagferry::storage
