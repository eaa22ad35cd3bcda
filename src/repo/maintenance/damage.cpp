#include "repo/maintenance/damage.hpp"

#include "base/text.hpp"

namespace dagferry::repo {

std::string path_of_loss(const Repo& repo, Loss loss) {
  constexpr std::array names{"repo.db", "journal.db", "packs"};
  return Database::damaged_path_of(repo.path_of(names.at(std::to_underlying(loss))));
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
  TRY(catalog.adopt_orphaned_roots());
  for (ShareRecord& share : TRY(catalog.shares())) {
    if (!share.roots.empty() || share.key.starts_with("rest ")) continue;
    if (share.was_pushed()) {
      TRY(repo.remove_shares({share.id}));
      continue;
    }
    // A tree's key names its root. A CAR's must go, or adding it again would find no roots.
    const std::vector<std::string_view> words = split(share.key, " ");
    const bool is_tree = words.size() > 1 && words[0] == "tree";
    if (const Result<Cid> root = Cid::parse(is_tree ? words[1] : "")) {
      share.roots = {{.cid = *root, .complete = true}};
    } else {
      share.key = fmt::format("rest {}", share.id);
    }
    TRY(catalog.save_share(share));
  }
  return {};
}

}  // namespace dagferry::repo
