#pragma once

#include "base/os/file_system.hpp"
#include "dagferry/progress.hpp"
#include "dagferry/storage.hpp"
#include "postgres/fleet.hpp"
#include "repo/db/delivery_table.hpp"
#include "repo/db/manifest.hpp"
#include "repo/db/sqlite_catalog.hpp"
#include "repo/db/sqlite_journal.hpp"
#include "repo/disk_pool.hpp"
#include "repo/index/sqlite_index.hpp"
#include "repo/leases.hpp"
#include "repo/reserve.hpp"
#include "repo/space_guard.hpp"

namespace dagferry::s3 {
class ObjectFileSystem;
}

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
    friend class Repo;

    Repo* repo_;
    std::string path_;
    postgres::Fleet::Lock in_fleet_;
  };

  // Makes the repo on first use. Fails with `repo_in_use` if another process owns it.
  // Salvages a catalog or a journal that is damaged, and rebuilds such an index.
  static Result<std::unique_ptr<Repo>> open(const std::string& folder, const Watch& watch = {},
                                            FileSystem& file_system = posix_file_system(),
                                            const StorageOptions& storage = {});

  [[nodiscard]] const std::string& folder() const { return folder_; }
  // A URL stays as it is.
  [[nodiscard]] std::string path_of(std::string_view name) const;
  // It also reaches objects, by their URLs.
  [[nodiscard]] FileSystem& file_system() const { return *file_system_; }
  // The URL under which new packs are written. Empty if they go into the folder.
  [[nodiscard]] const std::string& store() const { return store_; }
  // Null unless the index, the catalog and the journal are in PostgreSQL.
  [[nodiscard]] postgres::Fleet* fleet() const { return shared_.fleet.get(); }
  BlockIndex& index() { return shared_.index ? *shared_.index : *index_; }
  Catalog& catalog() { return shared_.catalog ? *shared_.catalog : *catalog_; }
  storage::Journal& journal() { return shared_.journal ? *shared_.journal : *journal_; }
  SqliteJournal& local_journal() { return *journal_; }
  Manifest manifest() { return Manifest(own_tables()); }
  DeliveryTable deliveries() { return DeliveryTable(own_tables()); }
  Leases& leases() { return leases_; }
  DiskPool& disk_pool() { return disk_pool_; }

  // For the checks and the upkeep that only a SQLite file needs.
  SharedDatabase& catalog_database() { return catalog_->database(); }
  SharedDatabase& index_database() { return index_->database(); }
  SharedDatabase& journal_database() { return journal_->database(); }

  // A mark is a flag that outlives damage to the catalog: an empty file, by its path in the folder.
  // A fleet has them in a table.
  [[nodiscard]] Result<bool> has_mark(const std::string& name) const;
  [[nodiscard]] Result<std::set<std::string>> marks_in(const std::string& folder) const;
  [[nodiscard]] Result<void> set_mark(const std::string& name) const;
  [[nodiscard]] Result<void> clear_mark(const std::string& name) const;

  // For a check, which must not rely on what was heard of objects before it began.
  void forget_object_statuses() const;

  // Relative to the folder.
  static std::string pack_name(FileId id) { return fmt::format("packs/{:08}.car", id); }
  // Packs up to this one are not appended to, so that the collector can have them.
  void retire_packs(FileId newest) { retired_up_to_ = newest; }
  [[nodiscard]] bool is_retired(FileId pack) const { return pack <= retired_up_to_; }
  // Runs `work`, which removes locations of blocks that have been copied or are not needed.
  Result<void> relocate(const std::function<Result<void>()>& work);
  // The same, by dropping these files' records as in BlockIndex::remove_unused_files().
  Result<bool> forget_files(const std::vector<FileId>& files);
  // Changes just before and just after such work, so that a Reader can tell when to look again.
  [[nodiscard]] std::uint64_t relocations() const {
    return relocations_ +
           (fleet() != nullptr ? static_cast<std::uint64_t>(fleet()->revision()) : 0);
  }

  SpaceFloor& free_space_floor() { return free_space_floor_; }
  // The size of the repo's own files.
  [[nodiscard]] std::uint64_t disk_bytes() const;
  // A database whose file has no name, and so cannot be left behind.
  [[nodiscard]] Result<Database> open_scratch(const char* schema) const;

  // Null if the path is already claimed.
  std::unique_ptr<Claim> claim(const std::string& path);
  // The same among all nodes of a fleet.
  Result<std::unique_ptr<Claim>> claim_everywhere(const std::string& name);
  // In a fleet, a collection runs alone, while imports and checks run side by side. This waits for
  // the turn of either kind, and gives null outside a fleet.
  Result<Leases::Turn> take_fleet_turn(bool is_collector, const Watch& watch) const;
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
  // The members are in the order of their dependencies.
  struct Shared {
    std::unique_ptr<SqliteCatalog> own_catalog;
    std::unique_ptr<postgres::Fleet> fleet;
    std::unique_ptr<Catalog> catalog;
    std::unique_ptr<BlockIndex> index;
    std::unique_ptr<storage::Journal> journal;
  };

  SharedDatabase& own_tables() {
    return (shared_.own_catalog ? shared_.own_catalog : catalog_)->database();
  }
  Result<void> join_fleet(const StorageOptions& storage, const Watch& watch);
  Result<void> use_store(const std::string& given, const Watch& watch);
  Result<void> open_databases(const Watch& watch);
  Result<void> open_index(const Watch& watch);

  std::shared_ptr<s3::ObjectFileSystem> objects_;
  FileSystem* file_system_ = nullptr;
  std::string folder_;
  std::string store_;
  // Declared first, so that it is released after the databases have closed.
  File lock_;
  std::unique_ptr<Reserve> reserve_;
  std::unique_ptr<SqliteCatalog> catalog_;
  std::unique_ptr<SqliteIndex> index_;
  std::unique_ptr<SqliteJournal> journal_;
  Shared shared_;
  std::mutex mutex_;
  std::set<std::string> claimed_;
  Leases leases_;
  std::atomic<FileId> retired_up_to_ = 0;
  std::atomic<std::uint64_t> relocations_ = 0;
  SpaceFloor free_space_floor_;
  DiskPool disk_pool_;
};

}  // namespace dagferry::repo
