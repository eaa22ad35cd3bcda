#include "store/repo.hpp"

#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "base/random.hpp"
#include "base/text.hpp"
#include "store/rebuild.hpp"

namespace dagferry::store {
namespace {

constexpr off_t spare_bytes = 512 << 10;
constexpr std::size_t identity_bytes_max = 16 << 10;
// It is there from when damage is seen until the new index is whole.
constexpr std::string_view stale_mark_name = "index.stale";

Result<void> make_private_folder(const std::string& path) {
  if (::mkdir(path.c_str(), 0700) == 0 || errno == EEXIST) return {};
  return fail_on_path("create the folder", path);
}

Result<std::string> make_repo_folder(const std::string& folder) {
  std::error_code error;
  std::filesystem::path path = std::filesystem::absolute(folder, error);
  if (!path.has_filename()) path = path.parent_path();
  if (!error) std::filesystem::create_directories(path.parent_path(), error);
  if (!error) TRY(make_private_folder(path));
  if (!error) path = std::filesystem::canonical(path, error);
  if (error) return fail_system("cannot use the repo " + quote(folder), error.value());
  return path.string();
}

}  // namespace

Repo::Claim::~Claim() {
  const std::scoped_lock lock(repo_->mutex_);
  repo_->claimed_.erase(path_);
}

Result<std::unique_ptr<Repo>> Repo::open(const std::string& folder, const Watch& watch) {
  auto repo = std::make_unique<Repo>();
  repo->folder_ = TRY(make_repo_folder(folder));
  repo->lock_ = TRY(File::open(repo->path_of("lock"), O_RDWR | O_CREAT, 0600));
  if (::flock(repo->lock_.descriptor(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) return fail_on_path("lock", repo->lock_.path());
    return fail(ErrorCode::repo_in_use, "the repo {} is in use by another program",
                quote(repo->folder_));
  }
  repo->catalog_ = TRY(Catalog::open(repo->path_of("repo.db")));
  repo->journal_ = TRY(Journal::open(repo->path_of("journal.db")));
  TRY(repo->open_index(watch));
  TRY(make_private_folder(repo->path_of("packs")));
  TRY(repo->remove_shares(TRY(repo->catalog_->abandoned_shares())));
  return repo;
}

Result<void> Repo::open_index(const Watch& watch) {
  const std::string path = path_of("index.db");
  // A new repo gets that folder only after its index.
  const bool is_lost =
      TRY(status_of(path_of("packs"))) && TRY(status_of(path)).value_or(FileStatus()).st_size == 0;
  if (!is_lost && !TRY(status_of(path_of(stale_mark_name)))) {
    auto index = Index::open(path);
    if (!index && index.error().code != ErrorCode::corrupt) return std::unexpected(index.error());
    index_ = std::move(index).value_or(nullptr);
  }
  if (!index_) {
    if (watch.on_notice)
      watch.on_notice("the repo's index is lost or damaged, so it is being rebuilt");
    TRY(mark_index_as_stale());
    for (const std::string& name : {path + "-wal", path}) {
      if (::unlink(name.c_str()) != 0 && errno != ENOENT) return fail_on_path("delete", name);
    }
    index_ = TRY(Index::open(path));
    TRY(make_private_folder(path_of("packs")));
    TRY(rebuild_index(*this, watch));
    ::unlink(path_of(stale_mark_name).c_str());
  }
  index_->on_damage([this](Error& error) {
    if (mark_index_as_stale()) error.message += "; it will be rebuilt when the repo is next opened";
  });
  return {};
}

Result<void> Repo::mark_index_as_stale() const {
  TRY(File::open(path_of(stale_mark_name), O_WRONLY | O_CREAT, 0600));
  return TRY(File::open(folder_, O_RDONLY)).sync();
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

std::uint64_t Repo::disk_bytes() const {
  std::uint64_t total = 0;
  std::error_code error;
  for (std::filesystem::recursive_directory_iterator next(folder_, error), end;
       !error && next != end; next.increment(error)) {
    const auto status = status_of(next->path()).value_or(std::nullopt);
    if (status && S_ISREG(status->st_mode)) total += static_cast<std::uint64_t>(status->st_size);
  }
  return total;
}

Result<Database> Repo::open_scratch(const char* schema) const {
  std::array<std::uint8_t, 8> name{};
  random_bytes(name);
  const std::string path = path_of("scratch-" + to_hex(name));
  auto database = Database::open_scratch(path, schema);
  ::unlink(path.c_str());
  return database;
}

void Repo::keep_spare_space() const {
  const auto spare = File::open(path_of("spare"), O_WRONLY | O_CREAT | O_EXCL, 0600);
  if (spare && ::fallocate(spare->descriptor(), 0, 0, spare_bytes) != 0) release_spare_space();
}

void Repo::release_spare_space() const { ::unlink(path_of("spare").c_str()); }

Result<Bytes> Repo::read_identity() const {
  const auto file = File::open(path_of("identity.key"), O_RDONLY);
  if (!file && file.error().code == ErrorCode::not_found) return Bytes();
  if (!file) return std::unexpected(file.error());
  return to_bytes(TRY(file->read_at(0, identity_bytes_max)).view());
}

Result<void> Repo::write_identity(ByteView key) const {
  const File file =
      TRY(File::open(path_of("identity.key.new"), O_WRONLY | O_CREAT | O_TRUNC, 0600));
  TRY(file.write_at(0, key));
  TRY(file.sync());
  TRY(rename_file(file.path(), path_of("identity.key"), true));
  return TRY(File::open(folder_, O_RDONLY)).sync();
}

}  // namespace dagferry::store
