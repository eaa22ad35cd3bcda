#include "repo/output/destination_lock.hpp"

#include "base/text.hpp"
#include "ipld/block.hpp"

namespace dagferry::repo {
namespace {

// Other releases must choose the same byte for a name.
constexpr std::uint64_t first_lock_byte = std::uint64_t{1} << 61U;

std::uint64_t lock_byte_of(const std::string& path) {
  const auto hash = ipld::sha256(as_bytes(path.substr(path.rfind('/') + 1)));
  return first_lock_byte + (read_big_endian_word(hash) % first_lock_byte);
}

// Nothing if we may not read the folder, in which case it cannot be locked.
Result<std::optional<File>> open_to_lock(FileSystem& file_system, const std::string& folder) {
  FileResult<File> opened = file_system.open(folder, O_RDONLY | O_DIRECTORY);
  if (opened) return *std::move(opened);
  if (opened.error().number == EACCES) return std::nullopt;
  return std::unexpected(opened.error());
}

}  // namespace

std::unexpected<Error> fail_other_writer(const std::string& path) {
  return fail(ErrorCode::exists, "another transfer is writing {}", quote(path));
}

// A folder takes only shared locks, so each writer locks first and then looks for another. A file
// system that has no locks fails both calls, and is written without them.
Result<File> lock_destination(FileSystem& file_system, const std::string& path) {
  File lock;
  for (std::string entry = path; entry != "/"; entry = parent_of(entry)) {
    std::optional<File> parent = TRY(open_to_lock(file_system, parent_of(entry)));
    if (!parent) continue;
    if (entry == path) std::ignore = parent->lock_shared(lock_byte_of(entry));
    if (parent->is_locked_by_another(lock_byte_of(entry), 1).value_or(false))
      return fail_other_writer(entry);
    if (entry == path) lock = *std::move(parent);
  }
  return lock;
}

Result<void> check_no_writer_in(FileSystem& file_system, const std::string& folder) {
  const std::optional<File> opened = TRY(open_to_lock(file_system, folder));
  if (!opened || !opened->is_locked_by_another(first_lock_byte, first_lock_byte).value_or(false))
    return {};
  return fail(ErrorCode::exists, "another transfer is writing in {}", quote(folder));
}

}  // namespace dagferry::repo
