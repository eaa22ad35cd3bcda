#include "repo/store.hpp"

#include "base/random.hpp"
#include "base/text.hpp"
#include "dagferry/address.hpp"
#include "repo/maintenance/damage.hpp"
#include "repo/maintenance/rebuild.hpp"

namespace dagferry::repo {
namespace {

constexpr std::size_t owner_bytes_max = 256;
constexpr std::size_t pack_tag_bytes = 16;

// Once the index has all packs, it gets a location for this hash, in the owner's object. Looking
// that up passes through each of its tables, and so shows whether any was emptied. No block has it.
Cid witness_cid() {
  Bytes bytes{1, ipld::codec::raw, ipld::hash::sha2_256, 32};
  bytes.resize(bytes.size() + bytes.back());
  return Cid::from_bytes(bytes).value_or(Cid());
}

Result<void> record_witness(Repo& repo) {
  const FileRecord record{
      .id = repo.index().new_file_id(), .path = owner_object_of(repo), .import_method = "owner"};
  return repo.index().apply({.files = {record}, .locations = {{witness_cid(), {record.id, 0, 0}}}});
}

Result<std::optional<std::string>> read_owner(const Repo& repo) {
  repo.forget_object_statuses();
  const FileResult<File> file = repo.file_system().open(owner_object_of(repo), O_RDONLY);
  if (!file && file.error().code == ErrorCode::not_found) return std::nullopt;
  if (!file) return std::unexpected<Error>(file.error());
  return std::string(trim(as_text(TRY(file->read_at(0, owner_bytes_max)).view())));
}

// An import passes over an object whose record is current, though its locations may be gone.
Result<void> forget_objects_of(Repo& repo, const ShareRecord& share) {
  if (!is_object_url(share.path)) return {};
  std::vector<FileId> objects;
  for (const FileRecord& record : TRY(repo.index().files_under(share.path))) {
    if (!record.is_pack) objects.push_back(record.id);
  }
  return repo.index().remove_files(objects);
}

// Returns whether the store was empty.
Result<bool> take_store(Repo& repo, const std::string& owner) {
  const bool is_empty = TRY(list_store_packs(repo)).empty();
  // Packs that no root of ours needs may be all that is left of a catalog.
  if (!is_empty) TRY(record_loss(repo, Loss::catalog_rows));
  const File file =
      TRY(repo.file_system().open(owner_object_of(repo), O_WRONLY | O_CREAT | O_EXCL));
  TRY(file.write_at(0, as_bytes(owner + "\n")));
  TRY(file.sync());
  return is_empty;
}

}  // namespace

std::string owner_object_of(const Repo& repo) { return repo.store() + "/owner"; }

std::string new_store_pack(const Repo& repo) {
  std::array<std::uint8_t, pack_tag_bytes> tag{};
  random_bytes(tag);
  return fmt::format("{}/packs/{}.car", repo.store(), to_hex(tag));
}

Result<std::map<std::string, std::uint64_t>> list_store_packs(const Repo& repo) {
  std::map<std::string, std::uint64_t> packs;
  for (const FolderEntry& entry : TRY(repo.file_system().list(repo.store() + "/packs"))) {
    const std::size_t tag_size = entry.name.find_first_not_of("0123456789abcdef");
    if (S_ISREG(entry.status.st_mode) && tag_size == 2 * pack_tag_bytes &&
        entry.name.substr(tag_size) == ".car")
      packs[fmt::format("{}/packs/{}", repo.store(), entry.name)] = size_of(entry.status);
  }
  return packs;
}

Result<bool> is_store_indexed(Repo& repo) {
  for (const FileRecord& record : TRY(repo.index().files_at(owner_object_of(repo)))) {
    if (!TRY(repo.index().find(witness_cid().multihash(), record.id + 1, {})).locations.empty())
      return true;
  }
  return false;
}

Result<void> index_store(Repo& repo, const Watch& watch) {
  if (TRY(is_store_indexed(repo))) return {};
  const Leases::Turn turn = TRY(repo.take_fleet_turn(true, watch));
  if (TRY(is_store_indexed(repo))) return {};
  const std::vector<ShareRecord> shares = TRY(repo.catalog().shares());
  if (watch.on_notice && !shares.empty())
    watch.on_notice("the index lacks the store's packs, so it is being rebuilt");
  // Their checkpoints count on members that are gone.
  for (const ShareRecord& share : shares) {
    if (share.is_unfinished_push() && TRY(repo.catalog().remove_unless_added(share.id)))
      TRY(repo.index().remove_shares({share.id}));
  }
  for (const ShareRecord& share : shares) TRY(forget_objects_of(repo, share));
  TRY(rebuild_index(repo, watch));
  return record_witness(repo);
}

Result<void> open_store(Repo& repo, std::int64_t owner, const Watch& watch) {
  const std::string ours = fmt::format("dagferry {:016x}", owner);
  const bool is_new = !TRY(read_owner(repo)) && TRY(take_store(repo, ours));
  if (TRY(read_owner(repo)) != ours) {
    return fail(ErrorCode::exists,
                "the store {} belongs to another repo or catalog; use another prefix, or if that "
                "one is gone for good, delete the object {}",
                quote(repo.store()), quote(owner_object_of(repo)));
  }
  if (repo.fleet() != nullptr) TRY(repo.fleet()->set_store(repo.store()));
  return is_new ? record_witness(repo) : index_store(repo, watch);
}

}  // namespace dagferry::repo
