// Checks blocks against their hashes where they lie, and roots for blocks that have gone.

#include <fcntl.h>

#include <algorithm>

#include "base/text.hpp"
#include "store/inventory.hpp"
#include "store/repo_output.hpp"
#include "store/spilling_set.hpp"
#include "store/survey.hpp"
#include "store/upkeep.hpp"

namespace dagferry::store {
namespace {

constexpr std::size_t faults_listed_max = 1000;

class Verifier {
 public:
  Verifier(Repo& repo, const Watch& watch) : repo_(&repo), watch_(&watch) {}

  Result<Verified> verify(const std::optional<Cid>& root) && {
    const auto is_wanted = [&root](const Cid& cid) {
      return !root || names_same_block(cid, *root);
    };
    for (ShareRecord& share : TRY(repo_->catalog().shares())) {
      std::erase_if(share.roots, [&](const RootRecord& one) { return !is_wanted(one.cid); });
      if (!share.is_unfinished_push() && (!root || !share.roots.empty())) include(std::move(share));
    }
    bool is_known = !shares_.empty();
    for (const OutputRecord& output : TRY(repo_->catalog().outputs())) {
      if (!is_wanted(output.root) || is_gone_from_disk(repo_->file_system(), output)) continue;
      is_known = true;
      tops_.try_emplace(output.path, Top{output.root, true});
    }
    if (root && !is_known) {
      return fail(ErrorCode::not_found, "{} is not a root of this repo; 'dagferry ls' lists them",
                  root->to_string());
    }
    SpillingSet marks(*repo_);
    if (root) TRY(mark_dags(*repo_, {*root}, marks, watch_->stop));
    mends_records_ = true;
    TRY(check_files([](const FileRecord&) { return true; }, root ? &marks : nullptr));
    for (const ShareRecord& share : shares_) TRY(check_roots(share));
    return std::move(result_);
  }

  Result<Verified> inspect(const Shares& wanted) && {
    for (ShareRecord& share : TRY(repo_->catalog().shares())) {
      if (wanted.contains(share.id)) include(std::move(share));
    }
    TRY(check_files([this](const FileRecord& file) { return looks_changed(file); }, nullptr));
    Reader reader(*repo_, {});
    for (const ShareRecord& share : shares_) {
      for (const RootRecord& root : share.roots) {
        if (root.complete && !reader.find(root.cid, ipld::read_always).value_or(std::nullopt))
          report_incomplete(root.cid, "has lost its first block");
      }
    }
    return std::move(result_);
  }

 private:
  // What a user's file belongs to.
  struct Top {
    Cid root;
    // It was written by us, and is no source.
    bool is_copy = false;
  };

  void include(ShareRecord share) {
    tops_[share.path] = {share.roots.empty() ? Cid() : share.roots.front().cid, share.was_pushed()};
    shares_.push_back(std::move(share));
  }

  [[nodiscard]] std::string path_of(const FileRecord& file) const {
    return file.is_pack ? repo_->path_of(file.path) : file.path;
  }

  [[nodiscard]] bool looks_changed(const FileRecord& file) const {
    const auto status = repo_->file_system().status_of(path_of(file)).value_or(std::nullopt);
    if (!status) return true;
    return file.is_pack ? static_cast<std::uint64_t>(status->st_size) < file.extent
                        : fingerprint_of(*status) != file.fingerprint;
  }

  // A file that is still being written, or that no root names, is nobody's concern.
  Result<void> check_files(const std::function<bool(const FileRecord&)>& is_suspect,
                           ipld::SeenSet* only) {
    std::set<FileId> files;
    TRY(repo_->index().for_each_file([&](const FileRecord& file) -> Result<void> {
      const bool is_listed = file.staging.empty() && find_covering(tops_, file.path) != tops_.end();
      if ((file.is_pack || is_listed) && is_suspect(file)) files.insert(file.id);
      return {};
    }));
    if (files.empty()) return {};
    const auto is_chosen = [&](const Inventory::Entry& entry) -> Result<bool> {
      if (!files.contains(entry.at.file)) return false;
      return only == nullptr || TRY(only->find(Leases::key_of(as_bytes(entry.multihash))));
    };
    Inventory inventory = TRY(Inventory::take(*repo_, is_chosen, watch_->stop));
    progress_.total_bytes = inventory.bytes();
    for (const FileId id : files) {
      if (const auto record = TRY(repo_->index().file(id))) TRY(check_file(*record, inventory));
    }
    return {};
  }

  Result<void> check_file(const FileRecord& record, Inventory& inventory) {
    const Result<File> file = repo_->file_system().open(path_of(record), O_RDONLY);
    std::uint64_t bad = 0;
    TRY(inventory.for_each_in(record.id, [&](const Inventory::Entry& entry) -> Result<void> {
      const auto data = file ? file->read_at(entry.at.offset, entry.at.size) : SharedBytes();
      const bool is_sound = file && data && ipld::Block::verify(TRY(entry.as_raw_cid()), *data);
      advance(entry.at.size);
      if (is_sound) return {};
      ++bad;
      // A pack that is there is trusted, so its bad blocks have to go from the index.
      if (!mends_records_ || !record.is_pack || !file) return {};
      return repo_->index().remove_location(as_bytes(entry.multihash), record.id);
    }));
    // A transfer may have replaced the file meanwhile.
    if (bad == 0 || !TRY(repo_->index().file(record.id))) return {};
    if (record.is_pack) {
      report({.code = "corrupt_pack",
              .message = fmt::format("{} in {} cannot be read, or no longer match their hashes",
                                     count_of(bad, "block"), quote(path_of(record))),
              .remedy = "check the disk; 'dagferry verify' names the roots that need them"});
      return {};
    }
    return report_user_file(record, file, bad);
  }

  Result<void> report_user_file(const FileRecord& record, const Result<File>& file,
                                std::uint64_t bad) {
    const auto& [top_path, top] = *find_covering(tops_, record.path);
    const std::string fingerprint = file ? fingerprint_of(TRY(file->status())) : "";
    const bool has_rotted = file && (record.fingerprint == fingerprint ||
                                     record.fingerprint == damaged_mark_of(fingerprint));
    if (has_rotted && mends_records_)
      TRY(repo_->index().set_fingerprint(record.id, damaged_mark_of(fingerprint)));

    Finding finding{.code = "changed_file"};
    std::string what = "was changed";
    if (!file) {
      finding.code = "missing_file";
      what = file.error().code == ErrorCode::not_found ? "was moved or removed" : "cannot be read";
    } else if (has_rotted) {
      finding.code = "corrupt_file";
      what = "is damaged, although nothing has written to it";
    }
    finding.message = fmt::format("{} {}: {} lost", quote(record.path), what,
                                  count_of(bad, "block") + (bad == 1 ? " is" : " are"));
    const std::string root = top.root.empty() ? "CID" : top.root.to_string();
    const std::string get =
        fmt::format("'dagferry get {} --from ADDRESS {} {}{}'", root,
                    top_path == record.path && record.content.empty() ? "--car" : "-o",
                    shell_word(top_path), !file || (has_rotted && top.is_copy) ? "" : " --force");
    finding.remedy = top.is_copy
                         ? fmt::format("{} repairs it, and 'dagferry rm {}' forgets it", get, root)
                         : fmt::format(
                               "if that was meant, add or serve it again, and 'dagferry rm {}'; if "
                               "not, {} repairs it",
                               root, get);
    report(std::move(finding));
    return {};
  }

  Result<void> check_roots(const ShareRecord& share) {
    Reader reader(*repo_, {.always_verify = false});
    for (const RootRecord& root : share.roots) {
      if (!root.complete) continue;
      Surveyor surveyor(*repo_, watch_->stop);
      if (TRY(surveyor.survey(root.cid, reader)).complete) continue;
      const Missing& missing = surveyor.missing();
      const std::string& path = missing.links.front().path;
      report_incomplete(root.cid, fmt::format("has lost {}{}", count_of(missing.count, "block"),
                                              path.empty() ? "" : ", first at " + quote(path)));
      // Otherwise adding it again would take its unchanged files as read.
      if (!share.path.empty()) TRY(repo_->index().forget_recipes_under(share.path));
    }
    return {};
  }

  void report_incomplete(const Cid& root, std::string_view how) {
    report({.code = "incomplete_root",
            .message = fmt::format("the root {} {}", root.to_string(), how),
            .remedy = fmt::format("get it from a peer or add its source again, or else forget it "
                                  "with 'dagferry rm {}'",
                                  root.to_string())});
  }

  void report(Finding finding) {
    if (++result_.fault_count <= faults_listed_max) result_.faults.push_back(std::move(finding));
  }

  void advance(std::uint64_t bytes) {
    progress_.blocks = ++result_.blocks;
    progress_.bytes = result_.bytes += bytes;
    if (watch_->on_progress) watch_->on_progress(progress_);
  }

  Repo* repo_;
  const Watch* watch_;
  bool mends_records_ = false;
  std::vector<ShareRecord> shares_;
  std::map<std::string, Top> tops_;
  Progress progress_{.phase = Phase::checking};
  Verified result_;
};

}  // namespace

Result<Verified> verify(Repo& repo, const std::optional<Cid>& root, const Watch& watch) {
  const Leases::Turn turn = TRY(repo.leases().keep_collector_out(watch.stop));
  return Verifier(repo, watch).verify(root);
}

Result<Verified> inspect(Repo& repo, const Shares& shares, const Watch& watch) {
  const Leases::Turn turn = TRY(repo.leases().keep_collector_out(watch.stop));
  return Verifier(repo, watch).inspect(shares);
}

}  // namespace dagferry::store
