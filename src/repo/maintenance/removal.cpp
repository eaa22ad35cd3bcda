// Takes roots out of the catalog. Their blocks are left for the collector.

#include <algorithm>
#include <unordered_set>

#include "repo/dag_stats.hpp"
#include "repo/maintenance/maintenance.hpp"
#include "repo/output/repo_output.hpp"

namespace dagferry::repo {
namespace {

// Deletes what an unfinished push wrote into the inbox. A file that someone has put there, changed
// or added to the repo since is theirs.
class Sweeper {
 public:
  Sweeper(Repo& repo, const OutputRecord& output) : repo_(&repo), output_(&output) {}

  // The longest path that the system accepts bounds the depth.
  Result<void> sweep(const std::string& path) {
    const auto status = TRY(repo_->file_system().status_of(path));
    if (!status) return {};
    if (S_ISDIR(status->st_mode)) return sweep_folder(path, *status);
    if (!TRY(is_ours(path, *status))) return {};
    TRY(repo_->file_system().remove(path));
    bytes += static_cast<std::uint64_t>(status->st_size);
    return {};
  }

  std::set<std::string> staged;
  std::uint64_t bytes = 0;

 private:
  Result<void> sweep_folder(const std::string& path, const FileStatus& status) {
    FileSystem& file_system = repo_->file_system();
    // A DAG can take away our right to empty its folders.
    if ((status.st_mode & S_IRWXU) != S_IRWXU) std::ignore = file_system.set_mode(path, S_IRWXU);
    for (const FolderEntry& entry : file_system.list(path).value_or(std::vector<FolderEntry>())) {
      const std::string inner = path + "/" + entry.name;
      if (TRY(repo_->catalog().outputs_at(inner)).empty()) TRY(sweep(inner));
    }
    std::ignore = file_system.remove_empty_folder(path);
    return {};
  }

  Result<bool> is_ours(const std::string& path, const FileStatus& status) {
    if (staged.contains(path) || path.ends_with(staging_suffix_of(output_->request))) return true;
    const std::vector<FileRecord> records = TRY(repo_->index().files_at(path));
    const auto is_imported = [](const FileRecord& one) { return !one.recipe.empty(); };
    const auto is_as_written = [&status](const FileRecord& one) {
      return one.fingerprint == fingerprint_of(status);
    };
    return std::ranges::none_of(records, is_imported) &&
           std::ranges::any_of(records, is_as_written);
  }

  Repo* repo_;
  const OutputRecord* output_;
};

Result<std::uint64_t> discard_push_output(Repo& repo, const OutputRecord& output) {
  Sweeper sweeper(repo, output);
  if (!output.path.empty()) {
    // The temporary form of a long name is known only through its record.
    for (const FileRecord& file : TRY(repo.index().files_under(output.path))) {
      if (file.staging == staging_path_of(file.path, output.request))
        sweeper.staged.insert(file.staging);
    }
    const std::string staging = staging_path_of(output.path, output.request);
    sweeper.staged.insert({staging, aside_path_of(staging)});
    for (const std::string& path : {output.path, staging, aside_path_of(staging)})
      TRY(sweeper.sweep(path));
  }
  TRY(repo.catalog().remove_output(output));
  return sweeper.bytes;
}

// The CAR's other roots stay, with only the blocks that they lead to.
Result<void> remove_from_share(Repo& repo, ShareRecord share, const Cid& root) {
  std::erase_if(share.roots,
                [&](const RootRecord& one) { return names_same_block(one.cid, root); });
  if (share.roots.empty()) return repo.remove_shares({share.id});

  const ShareId old_id = share.id;
  share.id = TRY(repo.catalog().begin_share());
  share.key = fmt::format("rest {}", share.id);
  WriteBatch batch(repo, std::nullopt, WriteBatch::Floor::ignored);
  Reader reader(repo, {.only = std::make_shared<const Shares>(Shares{old_id})});
  const auto add_member = [&](const Cid& cid) -> Result<void> {
    if (TRY(repo.index().is_shared(cid.multihash(), {old_id}))) batch.add_member(cid, share.id);
    return batch.commit_is_due() ? batch.commit() : Result<void>();
  };
  for (const RootRecord& kept : share.roots)
    TRY(DagMeasurer(repo, {}).measure_dag(kept.cid, reader, add_member));
  TRY(batch.commit());
  // Under its old ID, so that it stays on offer.
  const ShareId new_members = std::exchange(share.id, old_id);
  TRY(repo.index().restrict_share(old_id, new_members));
  TRY(repo.catalog().save_share(share));
  return repo.remove_shares({new_members});
}

Result<bool> remove_outputs(Repo& repo, const Cid& root) {
  bool found = false;
  for (const OutputRecord& output : TRY(repo.catalog().outputs())) {
    if (!names_same_block(output.root, root)) continue;
    found = true;
    if (output.is_unfinished_push()) {
      TRY(discard_push_output(repo, output));
    } else {
      if (!output.walked_to_end) TRY(remove_parts(repo, output));
      TRY(repo.catalog().remove_output(output));
    }
  }
  return found;
}

// A CAR that names no root goes by any of its blocks.
Result<std::vector<ShareRecord>> shares_known_by(Repo& repo, const Cid& root) {
  std::vector<ShareRecord> named;
  for (ShareRecord& share : TRY(repo.catalog().shares())) {
    const bool is_root = std::ranges::any_of(
        share.roots, [&](const RootRecord& one) { return names_same_block(one.cid, root); });
    if (is_root ||
        (share.roots.empty() && TRY(repo.index().is_shared(root.multihash(), {share.id}))))
      named.push_back(std::move(share));
  }
  return named;
}

}  // namespace

Result<void> remove_root(Repo& repo, const Cid& root, const FindLiveRoots& find_live) {
  const Reserve::Loan loan = repo.reserve().borrow();
  TRY(repo.leases().with_roots([&](std::vector<Cid> in_use) -> Result<void> {
    std::ranges::move(TRY(find_live()).receiving, std::back_inserter(in_use));
    if (std::ranges::any_of(in_use, [&](const Cid& one) { return names_same_block(one, root); })) {
      return fail(ErrorCode::busy,
                  "a transfer is writing {}; let it finish, or end it with 'dagferry transfers "
                  "cancel'",
                  root.to_string());
    }
    const bool had_outputs = TRY(remove_outputs(repo, root));
    const std::vector<ShareRecord> shares = TRY(shares_known_by(repo, root));
    for (const ShareRecord& share : shares) TRY(remove_from_share(repo, share, root));
    if (had_outputs || !shares.empty()) return {};
    return fail(ErrorCode::not_found, "{} is not a root of this repo; 'dagferry ls' lists them",
                root.to_string());
  }));
  // The logs give the reserve its space back, and losing them can then not bring the root back.
  for (const Result<void>& done : {repo.catalog().checkpoint(), repo.index().checkpoint()}) {
    if (!done && done.error().code != ErrorCode::disk_full) return done;
  }
  return {};
}

Result<Collected> discard_abandoned(Repo& repo, const std::vector<Cid>& in_use) {
  const std::unordered_set<Cid> used(in_use.begin(), in_use.end());
  Collected discarded;
  for (const OutputRecord& output : TRY(repo.catalog().outputs())) {
    if (used.contains(output.root)) continue;
    if (output.is_unfinished_push()) {
      discarded.bytes += TRY(discard_push_output(repo, output));
    } else if (is_gone_from_disk(repo.file_system(), output)) {
      TRY(repo.catalog().remove_output(output));
    }
  }
  for (const ShareRecord& share : TRY(repo.catalog().shares())) {
    if (!share.was_pushed() || used.contains(share.roots.at(0).cid)) continue;
    const auto status = repo.file_system().status_of(share.path);
    const bool has_left_inbox = !share.path.empty() && status && !*status;
    if (share.added && !has_left_inbox) continue;
    if (!share.added) ++discarded.pushes;
    TRY(repo.remove_shares({share.id}));
  }
  return discarded;
}

}  // namespace dagferry::repo
