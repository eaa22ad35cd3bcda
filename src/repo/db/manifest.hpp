#pragma once

#include "ipld/cid.hpp"
#include "repo/db/database.hpp"

namespace dagferry::repo {

// What a file, a folder or a symlink is, apart from its attributes.
struct Content {
  // Stored, so the values stay.
  enum class Kind : std::uint8_t { none = 0, file = 'f', folder = 'd', symlink = 'l' };

  Kind kind = Kind::none;
  // A file's root, which is empty for a range of a file.
  Cid cid;
  // Only for a symlink.
  std::string target;

  bool operator==(const Content&) const = default;
};

// What a fetch wrote at one path. The record is saved before the disk is changed, so until the
// fetch has ended the disk may have the previous content or mode instead.
struct Written {
  std::string path;
  Content content;
  std::optional<mode_t> mode;
  Content previous_content;
  std::optional<mode_t> previous_mode;
  // Of a folder that we have made writable for the time being.
  std::optional<mode_t> mode_to_restore;
};

// The record of what fetches have written, against which an update tells the user's changes from
// the sender's. It is a table of the catalog. Safe to use from several threads.
class Manifest {
 public:
  explicit Manifest(SharedDatabase& database) : database_(&database) {}

  Result<std::optional<Written>> find(const std::string& path);
  // Up to `count` entries directly in a folder.
  Result<std::vector<Written>> find_in(const std::string& folder, std::size_t count);
  // Up to `count` entries that are not confirmed yet, under `folder` and after the path `after`.
  Result<std::vector<Written>> find_unconfirmed(const std::string& folder, const std::string& after,
                                                std::size_t count);
  // All or none, and durable on return.
  Result<void> save(std::span<const Written> entries);

  // These three apply to a path and to all under it.
  // The disk is known to be as recorded, so the previous contents and modes are forgotten.
  Result<void> confirm(const std::string& path);
  Result<void> remove(std::span<const std::string> paths);
  // Comes before a renaming, so that a crash finds the records under either name. A record that
  // `to` itself has stays, if it has a previous content that may still be there.
  Result<void> copy(const std::string& from, const std::string& to);

 private:
  SharedDatabase* database_;
};

}  // namespace dagferry::repo
