#pragma once

#include "base/os/file_system.hpp"
#include "dagferry/progress.hpp"
#include "repo/db/delivery_table.hpp"
#include "repo/db/grant_table.hpp"
#include "repo/db/manifest.hpp"
#include "repo/db/sqlite_catalog.hpp"
#include "repo/db/sqlite_journal.hpp"
#include "repo/disk_pool.hpp"
#include "repo/index/sqlite_index.hpp"
#include "repo/leases.hpp"
#include "repo/reserve.hpp"
#include "repo/space_guard.hpp"

namespace dagferry::repo {

// A repo's folder, owned by this process for as long as the object lives. Safe to use from several
// threads.
class Repo {
 public:
  // The sole right to write one path, within this process.
  class Claim {
   public:
    Claim(Repo& repo, std::string path) : repo_(&repo), path_(std::move(path)) {}
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim();

   private:
    Repo* repo_;
    std::string path_;
  };

  // Makes the repo on first use. Fails with `repo_in_use` if another process owns it.
  // Salvages a catalog or a journal that is damaged, and rebuilds such an index.
  static Result<std::unique_ptr<Repo>> open(const std::string& folder, const Watch& watch = {},
                                            FileSystem& file_system = posix_file_system());

  [[nodiscard]] const std::string& folder() const { return folder_; }
  [[nodiscard]] std::string path_of(std::string_view name) const;
  [[nodiscard]] FileSystem& file_system() const { return *file_system_; }
  BlockIndex& index() { return *index_; }
  Catalog& catalog() { return *catalog_; }
  SqliteJournal& journal() { return *journal_; }
  Manifest manifest() { return Manifest(catalog_->database()); }
  DeliveryTable deliveries() { return DeliveryTable(catalog_->database()); }
  GrantTable grants() { return GrantTable(catalog_->database()); }
  Leases& leases() { return leases_; }
  DiskPool& disk_pool() { return disk_pool_; }

  // For the checks and the upkeep that only a SQLite file needs.
  SharedDatabase& catalog_database() { return catalog_->database(); }
  SharedDatabase& index_database() { return index_->database(); }
  SharedDatabase& journal_database() { return journal_->database(); }

  // Relative to the folder.
  static std::string pack_name(FileId id) { return fmt::format("packs/{:08}.car", id); }
  // Packs up to this one are not appended to, so that the collector can have them.
  void retire_packs(FileId newest) { retired_up_to_ = newest; }
  [[nodiscard]] bool is_retired(FileId pack) const { return pack <= retired_up_to_; }
  // Runs `work`, which removes locations of blocks that have been copied or are not needed.
  Result<void> relocate(const std::function<Result<void>()>& work);
  // The same, by dropping these files' records.
  Result<void> forget_files(const std::vector<FileId>& files);
  // Changes just before and just after such work, so that a Reader can tell when to look again.
  [[nodiscard]] std::uint64_t relocations() const { return relocations_; }

  SpaceFloor& free_space_floor() { return free_space_floor_; }
  // The size of the repo's own files.
  [[nodiscard]] std::uint64_t disk_bytes() const;
  // A database whose file has no name, and so cannot be left behind.
  [[nodiscard]] Result<Database> open_scratch(const char* schema) const;

  // Null if the path is already claimed.
  std::unique_ptr<Claim> claim(const std::string& path);
  Result<void> remove_shares(const Shares& shares);
  // Follows a removal. The logs give the reserve its space back, and losing them can then not undo
  // the removal.
  Result<void> empty_logs();

  // A little space is set aside, so that on a full disk what was verified can still be recorded.
  void keep_spare_space() const { reserve_->keep(); }
  void release_spare_space() const { reserve_->release_spare(); }
  Reserve& reserve() { return *reserve_; }

  // Empty if there is none yet. Fails with `corrupt` if it is not the key that was last recorded.
  Result<Bytes> read_identity();
  Result<void> write_identity(ByteView key);
  // Whatever the file holds, or nothing.
  [[nodiscard]] Result<Bytes> read_key_file() const;
  // An empty key stands for none.
  Result<void> record_identity(ByteView key);

 private:
  Result<void> open_databases(const Watch& watch);
  Result<void> open_index(const Watch& watch);

  FileSystem* file_system_ = nullptr;
  std::string folder_;
  // Declared first, so that it is released after the databases have closed.
  File lock_;
  std::unique_ptr<Reserve> reserve_;
  std::unique_ptr<SqliteCatalog> catalog_;
  std::unique_ptr<SqliteIndex> index_;
  std::unique_ptr<SqliteJournal> journal_;
  std::mutex mutex_;
  std::set<std::string> claimed_;
  Leases leases_;
  std::atomic<FileId> retired_up_to_ = 0;
  std::atomic<std::uint64_t> relocations_ = 0;
  SpaceFloor free_space_floor_;
  DiskPool disk_pool_;
};

}  // namespace dagferry::repo
