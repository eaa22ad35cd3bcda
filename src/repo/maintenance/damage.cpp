#include "repo/maintenance/damage.hpp"

namespace dagferry::repo {

std::string path_of_loss(const Repo& repo, Loss loss) {
  constexpr std::array names{"repo.db", "journal.db", "packs"};
  return damaged_path_of(repo.path_of(names.at(std::to_underlying(loss))));
}

Result<bool> has_loss(const Repo& repo, Loss loss) {
  return TRY(repo.file_system().status_of(path_of_loss(repo, loss))).has_value();
}

Result<void> record_loss(const Repo& repo, Loss loss) {
  if (TRY(has_loss(repo, loss))) return {};
  TRY(repo.file_system().open(path_of_loss(repo, loss), O_WRONLY | O_CREAT, 0600));
  return repo.file_system().sync_folder(repo.folder());
}

Result<void> forget_loss(const Repo& repo, Loss loss) {
  TRY(repo.file_system().remove_if_present(path_of_loss(repo, loss)));
  return {};
}

Result<bool> may_lack_packed_blocks(Repo& repo) {
  for (const FileRecord& pack : TRY(repo.index().packs_smaller_than(INT64_MAX))) {
    const auto status = TRY(repo.file_system().status_of(repo.path_of(pack.path)));
    if (!status || size_of(*status) < pack.extent) return true;
  }
  return has_loss(repo, Loss::packed_blocks);
}

Result<void> reconcile_shares(Repo& repo) {
  Catalog& catalog = repo.catalog();

  for (ShareRecord& share : TRY(catalog.shares())) {
    if (!share.roots.empty() || share.key.kind() == ShareKey::Kind::remainder) continue;
    if (share.was_pushed()) {
      TRY(repo.remove_shares({share.id}));
      continue;
    }
    // A tree's key names its root. A CAR's must go, or adding it again would find no roots.
    if (const std::optional<Cid> root = share.key.root_of_tree()) {
      share.roots = {{.cid = *root, .complete = true}};
    } else {
      share.key = ShareKey::remainder(share.id);
    }
    TRY(catalog.save_share(share));
  }
  return {};
}

}  // namespace dagferry::repo
