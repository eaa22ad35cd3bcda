#include "repo/repo.hpp"

#include <cerrno>

#include "base/backoff.hpp"
#include "base/random.hpp"
#include "base/text.hpp"
#include "ipld/block.hpp"
#include "postgres/catalog.hpp"
#include "postgres/index.hpp"
#include "postgres/journal.hpp"
#include "repo/maintenance/damage.hpp"
#include "repo/maintenance/rebuild.hpp"
#include "repo/store.hpp"
#include "s3/object_file_system.hpp"

namespace dagferry::repo {
namespace {

constexpr std::size_t identity_bytes_max = 16 << 10;
constexpr std::string_view identity_setting = "identity";
// With less free space than this, scratch data stays in memory.
constexpr std::uint64_t scratch_room_bytes = 16 << 20;

constexpr std::size_t store_url_bytes_max = 2048;
constexpr Duration fleet_turn_interval = std::chrono::milliseconds(100);

// A random number that tells this repo from others.
Result<std::int64_t> own_id(Catalog& catalog) {
  if (const auto known = TRY(catalog.setting("id"))) return *known;
  const std::int64_t id = random_number();
  TRY(catalog.set_setting("id", id));
  return id;
}

std::int64_t digest_of_key(ByteView key) {
  return key.empty() ? 0 : static_cast<std::int64_t>(read_big_endian_word(ipld::sha256(key)));
}

Result<std::string> make_repo_folder(FileSystem& file_system, std::string folder) {
  while (folder.size() > 1 && folder.ends_with('/')) folder.pop_back();
  TRY(file_system.make_folders(folder, 0700));
  return file_system.resolve(folder);
}

// We may have just made any of these folders, except one that we may not read.
Result<void> sync_folders_above(FileSystem& file_system, std::string path) {
  while (path != "/") {
    path = parent_of(path);
    const auto folder = file_system.open(path, O_RDONLY | O_DIRECTORY);
    if (!folder && folder.error().number == EACCES) break;
    TRY(file_system.sync_folder(path));
  }
  return {};
}

std::uint64_t file_bytes_under(FileSystem& file_system, const std::string& folder) {
  std::uint64_t total = 0;
  for (const FolderEntry& entry : file_system.list(folder).value_or(std::vector<FolderEntry>())) {
    if (S_ISREG(entry.status.st_mode)) total += size_of(entry.status);
    if (S_ISDIR(entry.status.st_mode))
      total += file_bytes_under(file_system, folder + "/" + entry.name);
  }
  return total;
}

}  // namespace

Repo::Claim::~Claim() {
  const std::scoped_lock lock(repo_->mutex_);
  repo_->claimed_.erase(path_);
}

Result<std::unique_ptr<Repo>> Repo::open(const std::string& folder, const Watch& watch,
                                         FileSystem& file_system, const StorageOptions& storage) {
  const std::string store = storage.store.empty() ? "" : TRY(parse_object_url(storage.store));
  auto repo = std::make_unique<Repo>();
  Result<std::string> made = make_repo_folder(file_system, folder);
  if (!made) return fail("cannot use the repo " + quote(folder), made.error());
  repo->folder_ = *std::move(made);
  repo->objects_ = std::make_shared<s3::ObjectFileSystem>(file_system, repo->folder_);
  repo->file_system_ = repo->objects_.get();
  repo->lock_ = TRY(file_system.open(repo->path_of("lock"), O_RDWR | O_CREAT, 0600));
  if (!TRY(repo->lock_.try_lock())) {
    return fail(ErrorCode::repo_in_use, "the repo {} is in use by another program",
                quote(repo->folder_));
  }
  repo->reserve_ = std::make_unique<Reserve>(file_system, repo->folder_);
  Result<void> opened = repo->open_databases(watch);
  if (!opened && opened.error().code == ErrorCode::disk_full) {
    const Reserve::Loan loan = repo->reserve_->borrow();
    opened = repo->open_databases(watch);
  }
  TRY(opened);
  TRY(storage.catalog.empty() ? repo->use_store(store, watch)
                              : repo->join_fleet({store, storage.catalog}, watch));
  return repo;
}

Result<void> Repo::use_store(const std::string& given, const Watch& watch) {
  const std::string path = path_of("store");
  const auto file =
      TRY(file_system_->status_of(path)) ? TRY(file_system_->open(path, O_RDONLY)) : File();
  if (file.is_open())
    store_ = TRY(parse_object_url(as_text(TRY(file.read_at(0, store_url_bytes_max)).view())));
  if (!given.empty() && !store_.empty() && given != store_)
    return fail(ErrorCode::invalid_argument, "this repo has the store {}; give that, or none",
                quote(store_));
  if (store_.empty()) store_ = given;
  if (store_.empty()) return {};
  TRY(open_store(*this, TRY(own_id(*catalog_)), watch));
  return file.is_open() ? Result<void>() : file_system_->write_whole_file(path, as_bytes(store_));
}

Result<void> Repo::join_fleet(const StorageOptions& storage, const Watch& watch) {
  shared_.own_catalog =
      TRY(SqliteCatalog::open(*file_system_, path_of("fleet.db"), watch.on_notice));
  shared_.fleet =
      TRY(postgres::Fleet::join(storage.catalog, TRY(own_id(*catalog_)), storage.store));
  shared_.catalog = std::make_unique<postgres::Catalog>(*fleet(), *shared_.own_catalog);
  shared_.index = TRY(postgres::Index::open(*fleet()));
  shared_.journal = std::make_unique<postgres::Journal>(*fleet());
  store_ = storage.store.empty() ? fleet()->store() : storage.store;
  return open_store(*this, fleet()->id(), watch);
}

Result<void> Repo::open_databases(const Watch& watch) {
  // A new repo gets packs/ last, so with that folder an empty database is a damaged one.
  const bool has_packs = TRY(file_system_->status_of(path_of("packs"))).has_value();
  const bool is_new = !has_packs && !TRY(file_system_->status_of(path_of("index.db")));
  for (const char* name : {"repo.db", "journal.db", "index.db"}) {
    if (has_packs &&
        TRY(file_system_->status_of(path_of(name))).value_or(FileStatus()).st_size == 0)
      TRY(mark_as_stale(*file_system_, path_of(name)));
  }
  if (!catalog_)
    catalog_ = TRY(SqliteCatalog::open(*file_system_, path_of("repo.db"), watch.on_notice));
  if (!journal_)
    journal_ = TRY(SqliteJournal::open(*file_system_, path_of("journal.db"), watch.on_notice));
  journal_->use_reserve(*reserve_);
  if (is_new) {
    TRY(forget_loss(*this, Loss::catalog_rows));
    TRY(forget_loss(*this, Loss::journal_rows));
  }
  TRY(open_index(watch));
  if (!has_packs) {
    TRY(sync_folders_above(*file_system_, path_of("packs")));
    TRY(file_system_->make_folders(path_of("packs"), 0700));
    TRY(file_system_->sync_folder(folder_));
  }
  // A catalog that has lost rows would give a new share the ID, and the members, of an old one.
  TRY(catalog_->skip_share_ids(index_->last_share()));
  if (TRY(has_loss(*this, Loss::catalog_rows))) {
    TRY(catalog_->adopt_orphaned_roots());
    TRY(reconcile_shares(*this));
  }
  return remove_shares(TRY(catalog_->abandoned_shares()));
}

Result<void> Repo::open_index(const Watch& watch) {
  const std::string path = path_of("index.db");
  // This mark exists until the new index is whole.
  const std::string rebuilding = damaged_path_of(path);
  index_ = nullptr;
  auto index = SqliteIndex::open(*file_system_, path, watch.on_notice);
  if (!index && index.error().code != ErrorCode::corrupt) return std::unexpected(index.error());
  index_ = std::move(index).value_or(nullptr);
  if (index_ && !TRY(file_system_->status_of(rebuilding))) return {};

  if (watch.on_notice)
    watch.on_notice("the repo's index is lost or damaged, so it is being rebuilt");
  index_ = nullptr;
  TRY(file_system_->open(rebuilding, O_WRONLY | O_CREAT | O_TRUNC, 0600));
  TRY(file_system_->sync_folder(folder_));
  TRY(remove_database(*file_system_, path));
  index_ = TRY(SqliteIndex::open(*file_system_, path));
  TRY(file_system_->make_folders(path_of("packs"), 0700));
  TRY(rebuild_index(*this, watch));
  TRY(file_system_->remove(rebuilding));
  return file_system_->sync_folder(folder_);
}

std::string Repo::path_of(std::string_view name) const {
  return is_object_url(name) ? std::string(name) : fmt::format("{}/{}", folder_, name);
}

Result<bool> Repo::has_mark(const std::string& name) const {
  if (fleet() != nullptr) return fleet()->has_mark(name);
  return TRY(file_system_->status_of(path_of(name))).has_value();
}

Result<std::set<std::string>> Repo::marks_in(const std::string& folder) const {
  std::set<std::string> marks;
  if (fleet() != nullptr) {
    for (std::string& name : TRY(fleet()->marks())) {
      if (name.starts_with(folder + "/")) marks.insert(std::move(name));
    }
  } else if (TRY(file_system_->status_of(path_of(folder)))) {
    for (const std::string& name : TRY(file_system_->list_names(path_of(folder))))
      marks.insert(fmt::format("{}/{}", folder, name));
  }
  return marks;
}

Result<void> Repo::set_mark(const std::string& name) const {
  if (fleet() != nullptr) return fleet()->set_mark(name, true);
  const std::string parent = parent_of(path_of(name));
  if (parent != folder_) TRY(file_system_->make_folders(parent, 0700));
  TRY(file_system_->open(path_of(name), O_WRONLY | O_CREAT, 0600));
  if (parent != folder_) TRY(file_system_->sync_folder(parent));
  return file_system_->sync_folder(folder_);
}

Result<void> Repo::clear_mark(const std::string& name) const {
  if (fleet() != nullptr) return fleet()->set_mark(name, false);
  TRY(file_system_->remove_if_present(path_of(name)));
  return {};
}

void Repo::forget_object_statuses() const { objects_->forget_statuses(); }

std::unique_ptr<Repo::Claim> Repo::claim(const std::string& path) {
  const std::scoped_lock lock(mutex_);
  if (!claimed_.insert(path).second) return nullptr;
  return std::make_unique<Claim>(*this, path);
}

Result<std::unique_ptr<Repo::Claim>> Repo::claim_everywhere(const std::string& name) {
  std::unique_ptr<Claim> claimed = claim(name);
  if (!claimed || fleet() == nullptr) return claimed;
  claimed->in_fleet_ = TRY(fleet()->try_lock(name, false));
  return claimed->in_fleet_ ? std::move(claimed) : nullptr;
}

Result<Leases::Turn> Repo::take_fleet_turn(bool is_collector, const Watch& watch) const {
  if (fleet() == nullptr) return nullptr;
  for (bool is_first = true;; is_first = false) {
    if (Leases::Turn turn = TRY(fleet()->try_lock("collecting", !is_collector))) {
      // The last holder may have removed what the caches still have.
      TRY(fleet()->read_revision());
      return turn;
    }
    if (is_first && watch.on_notice) {
      watch.on_notice(is_collector
                          ? "waiting for an add, a gc, a verify or a doctor in the fleet to end"
                          : "waiting for a gc in the fleet to end");
    }
    if (!sleep_unless_stopped(fleet_turn_interval, watch.stop)) return fail_interrupted();
  }
}

Result<void> Repo::remove_shares(const Shares& shares) {
  // In this order, a crash leaves members that belong to nothing, and not a share without them.
  for (const ShareId share : shares) TRY(catalog().remove_share(share));
  // The collector clears away the members for whose removal there is no room now.
  const Result<void> removed = index().remove_shares(shares);
  return !removed && removed.error().code == ErrorCode::disk_full ? Result<void>() : removed;
}

Result<void> Repo::empty_logs() {
  for (const Result<void>& done :
       {catalog_database().checkpoint(), index_database().checkpoint()}) {
    if (!done && done.error().code != ErrorCode::disk_full) return done;
  }
  return {};
}

Result<void> Repo::relocate(const std::function<Result<void>()>& work) {
  ++relocations_;
  Result<void> done = work();
  ++relocations_;
  return done;
}

Result<bool> Repo::forget_files(const std::vector<FileId>& files) {
  ++relocations_;
  Result<bool> removed = index().remove_unused_files(files);
  ++relocations_;
  return removed;
}

std::uint64_t Repo::disk_bytes() const { return file_bytes_under(*file_system_, folder_); }

Result<Database> Repo::open_scratch(const char* schema) const {
  // On a full disk the repo must still be checked, and whoever is making room must not need any.
  std::uint64_t room = scratch_room_bytes;
  if (reserve_->is_lent())
    room += 2 * size_of(TRY(file_system_->status_of(path_of("index.db"))).value_or(FileStatus()));
  if (TRY(file_system_->space_at(folder_)).free_bytes < room)
    return Database::open_scratch(*file_system_, ":memory:", schema);
  std::array<std::uint8_t, 8> name{};
  random_bytes(name);
  const std::string path = path_of("scratch-" + to_hex(name));
  auto database = Database::open_scratch(*file_system_, path, schema);
  std::ignore = file_system_->remove(path);
  return database;
}

Result<Bytes> Repo::read_key_file() const {
  const auto file = file_system_->open(path_of("identity.key"), O_RDONLY);
  if (!file && file.error().code == ErrorCode::not_found) return Bytes();
  if (!file) return std::unexpected(file.error());
  return to_bytes(TRY(file->read_at(0, identity_bytes_max)).view());
}

Result<Bytes> Repo::read_identity() {
  Bytes key = TRY(read_key_file());
  const std::int64_t recorded = TRY(catalog_->setting(identity_setting)).value_or(0);
  const bool is_there = TRY(file_system_->status_of(path_of("identity.key"))).has_value();
  if (recorded != 0 ? recorded == digest_of_key(key) : is_there != key.empty()) return key;
  return fail(ErrorCode::corrupt, "the repo's key {} is {}; 'dagferry doctor' says what to do",
              quote(path_of("identity.key")), is_there ? "damaged, or was replaced" : "gone");
}

// In this order, a crash leaves no record that disagrees with the file.
Result<void> Repo::write_identity(ByteView key) {
  TRY(record_identity({}));
  TRY(file_system_->write_whole_file(path_of("identity.key"), key));
  return record_identity(key);
}

Result<void> Repo::record_identity(ByteView key) {
  const std::int64_t digest = digest_of_key(key);
  if (TRY(catalog_->setting(identity_setting)).value_or(0) == digest) return {};
  return catalog_->set_setting(identity_setting, digest);
}

}  // namespace dagferry::repo
