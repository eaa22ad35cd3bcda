#include "store/repo.hpp"

#include "base/random.hpp"
#include "base/text.hpp"
#include "store/rebuild.hpp"

namespace dagferry::store {
namespace {

constexpr std::uint64_t spare_bytes = 512 << 10;
constexpr std::size_t identity_bytes_max = 16 << 10;
// It is there from when damage is seen until the new index is whole.
constexpr std::string_view stale_mark_name = "index.stale";

Result<std::string> make_repo_folder(FileSystem& file_system, std::string folder) {
  while (folder.size() > 1 && folder.ends_with('/')) folder.pop_back();
  TRY(file_system.make_folders(folder, 0700));
  return file_system.resolve(folder);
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
                                         FileSystem& file_system) {
  auto repo = std::make_unique<Repo>();
  repo->file_system_ = &file_system;
  Result<std::string> made = make_repo_folder(file_system, folder);
  if (!made) return fail("cannot use the repo " + quote(folder), made.error());
  repo->folder_ = *std::move(made);
  repo->lock_ = TRY(file_system.open(repo->path_of("lock"), O_RDWR | O_CREAT, 0600));
  if (!TRY(repo->lock_.try_lock())) {
    return fail(ErrorCode::repo_in_use, "the repo {} is in use by another program",
                quote(repo->folder_));
  }
  repo->catalog_ = TRY(Catalog::open(file_system, repo->path_of("repo.db")));
  repo->journal_ = TRY(Journal::open(file_system, repo->path_of("journal.db")));
  TRY(repo->open_index(watch));
  TRY(file_system.make_folders(repo->path_of("packs"), 0700));
  TRY(repo->remove_shares(TRY(repo->catalog_->abandoned_shares())));
  return repo;
}

Result<void> Repo::open_index(const Watch& watch) {
  const std::string path = path_of("index.db");
  // A new repo gets that folder only after its index.
  const bool is_lost = TRY(file_system_->status_of(path_of("packs"))) &&
                       TRY(file_system_->status_of(path)).value_or(FileStatus()).st_size == 0;
  if (!is_lost && !TRY(file_system_->status_of(path_of(stale_mark_name)))) {
    auto index = Index::open(*file_system_, path);
    if (!index && index.error().code != ErrorCode::corrupt) return std::unexpected(index.error());
    index_ = std::move(index).value_or(nullptr);
  }
  if (!index_) {
    if (watch.on_notice)
      watch.on_notice("the repo's index is lost or damaged, so it is being rebuilt");
    TRY(mark_index_as_stale());
    for (const std::string& name : {path + "-wal", path})
      TRY(file_system_->remove_if_present(name));
    index_ = TRY(Index::open(*file_system_, path));
    TRY(file_system_->make_folders(path_of("packs"), 0700));
    TRY(rebuild_index(*this, watch));
    TRY(file_system_->remove(path_of(stale_mark_name)));
  }
  index_->on_damage([this](Error& error) {
    if (mark_index_as_stale()) error.message += "; it will be rebuilt when the repo is next opened";
  });
  return {};
}

Result<void> Repo::mark_index_as_stale() const {
  TRY(file_system_->open(path_of(stale_mark_name), O_WRONLY | O_CREAT, 0600));
  return file_system_->sync_folder(folder_);
}

std::string Repo::path_of(std::string_view name) const {
  return fmt::format("{}/{}", folder_, name);
}

std::unique_ptr<Repo::Claim> Repo::claim(const std::string& path) {
  const std::scoped_lock lock(mutex_);
  if (!claimed_.insert(path).second) return nullptr;
  return std::make_unique<Claim>(*this, path);
}

Result<void> Repo::remove_shares(const Shares& shares) {
  // In this order, a crash leaves members that belong to nothing, and not a share without them.
  for (const ShareId share : shares) TRY(catalog_->remove_share(share));
  return index_->remove_shares(shares);
}

Result<void> Repo::forget_files(const std::vector<FileId>& files) {
  ++relocations_;
  Result<void> removed = index_->remove_files(files);
  ++relocations_;
  return removed;
}

std::uint64_t Repo::disk_bytes() const { return file_bytes_under(*file_system_, folder_); }

Result<Database> Repo::open_scratch(const char* schema) const {
  std::array<std::uint8_t, 8> name{};
  random_bytes(name);
  const std::string path = path_of("scratch-" + to_hex(name));
  auto database = Database::open_scratch(*file_system_, path, schema);
  std::ignore = file_system_->remove(path);
  return database;
}

void Repo::keep_spare_space() const {
  const auto spare = file_system_->open(path_of("spare"), O_WRONLY | O_CREAT | O_EXCL, 0600);
  if (spare && !spare->allocate(spare_bytes)) release_spare_space();
}

void Repo::release_spare_space() const { std::ignore = file_system_->remove(path_of("spare")); }

Result<Bytes> Repo::read_identity() const {
  const auto file = file_system_->open(path_of("identity.key"), O_RDONLY);
  if (!file && file.error().code == ErrorCode::not_found) return Bytes();
  if (!file) return std::unexpected(file.error());
  return to_bytes(TRY(file->read_at(0, identity_bytes_max)).view());
}

Result<void> Repo::write_identity(ByteView key) const {
  return file_system_->write_whole_file(path_of("identity.key"), key);
}

}  // namespace dagferry::store
