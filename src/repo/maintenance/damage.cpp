#include "repo/maintenance/damage.hpp"

namespace dagferry::repo {

namespace {

std::string mark_of(Loss loss) {
  constexpr std::array names{"repo.db", "journal.db", "packs"};
  return damaged_path_of(names.at(std::to_underlying(loss)));
}

}  // namespace

Result<bool> has_loss(const Repo& repo, Loss loss) { return repo.has_mark(mark_of(loss)); }

Result<void> record_loss(const Repo& repo, Loss loss) {
  return TRY(has_loss(repo, loss)) ? Result<void>() : repo.set_mark(mark_of(loss));
}

Result<void> forget_loss(const Repo& repo, Loss loss) { return repo.clear_mark(mark_of(loss)); }

// Asking for each pack in a store would cost too much. A walk finds one that is missing.
Result<bool> may_lack_packed_blocks(Repo& repo) {
  if (repo.fleet() != nullptr) return has_loss(repo, Loss::packed_blocks);
  for (const FileRecord& pack : TRY(repo.index().packs_smaller_than(INT64_MAX))) {
    if (is_object_url(pack.path)) continue;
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
