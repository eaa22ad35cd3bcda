#include "store/rebuild.hpp"

#include "base/numbers.hpp"
#include "base/text.hpp"
#include "car/writer.hpp"
#include "store/hasher.hpp"
#include "store/pipe.hpp"
#include "store/repo_output.hpp"
#include "store/survey.hpp"

namespace dagferry::store {
namespace {

// One bad block costs only itself. After a bad length, nothing that follows can be found.
constexpr std::size_t bad_sections_in_a_row_max = 1024;

class Rebuilder {
 public:
  Rebuilder(Repo& repo, const Watch& watch) : repo_(&repo), watch_(&watch) {}

  Result<void> run() {
    const std::set<FileId> packs = TRY(list_packs());
    if (!packs.empty()) repo_->index().skip_file_ids(*packs.rbegin());
    for (const FileId pack : packs) TRY(index_pack(pack));
    for (const OutputRecord& output : TRY(repo_->catalog().outputs())) TRY(index_output(output));
    const std::vector<ShareRecord> shares = TRY(repo_->catalog().shares());
    for (const ShareRecord& share : shares) TRY(index_source(share));
    for (const ShareRecord& share : shares) TRY(restore_members(share));
    return {};
  }

 private:
  [[nodiscard]] Result<std::set<FileId>> list_packs() const {
    std::set<FileId> packs;
    for (const FolderEntry& entry : TRY(repo_->file_system().list(repo_->path_of("packs")))) {
      const FileId id =
          parse_number<FileId>(entry.name.substr(0, entry.name.find('.'))).value_or(0);
      if (id > 0 && "packs/" + entry.name == Repo::pack_name(id)) packs.insert(id);
    }
    return packs;
  }

  Result<void> index_pack(FileId id) {
    Session session(*repo_);
    TrackedFile& pack = session.track(
        {.id = id, .path = Repo::pack_name(id), .is_pack = true},
        TRY(repo_->file_system().open(repo_->path_of(Repo::pack_name(id)), O_RDONLY)));
    // Every pack has the same header, so damage there costs nothing.
    const Bytes header = car::encode_header({});
    std::uint64_t offset = 0;
    car::Reader reader = TRY(car::Reader::open([&](MutableBytes out) -> Result<std::size_t> {
      const ByteView rest =
          ByteView(header).subspan(std::min<std::uint64_t>(offset, header.size()));
      const ByteView part = rest.first(std::min(rest.size(), out.size()));
      copy_bytes(part, out);
      const std::size_t size = part.empty() ? TRY(pack.file().read_at(offset, out)) : part.size();
      offset += size;
      return size;
    }));
    for (std::size_t bad = 0; bad < bad_sections_in_a_row_max; ++bad) {
      if (watch_->stop.stop_requested()) return fail_interrupted();
      const auto section = reader.next();
      if (!section && section.error().code == ErrorCode::io)
        return std::unexpected(section.error());
      if (!section) continue;
      if (!*section) break;
      const ipld::Block& block = (*section)->block;
      session.record(pack, block.cid(), (*section)->offset, block.data().size());
      if (session.commit_is_due()) TRY(session.commit());
      bad = 0;
    }
    return session.commit();
  }

  Result<void> index_output(const OutputRecord& output) {
    if (output.path.empty()) return {};
    for (const std::string& path : {output.path, staging_path_of(output.path, output.request)}) {
      if (TRY(repo_->file_system().status_of(path)))
        TRY(index_path(path, is_car_of(path, output.root), 0));
    }
    return {};
  }

  Result<void> index_source(const ShareRecord& share) {
    if (share.path.empty() || share.was_pushed()) return {};
    const auto status = repo_->file_system().status_of(share.path).value_or(std::nullopt);
    // The other blocks of a CAR that has changed were never shared.
    const bool is_same_car =
        status && share.key.ends_with(fmt::format(" {} {}", fingerprint_of(*status), share.path));
    if (!is_same_car && TRY(is_wholly_packed(share))) return {};
    return index_path(share.path, share.key.starts_with("car "), is_same_car ? share.id : 0);
  }

  Result<void> index_path(const std::string& path, bool is_car, ShareId share) {
    Session session(*repo_, std::nullopt, Session::Floor::ignored);
    Hasher hasher(session, {}, *watch_);
    const Result<void> hashed = [&]() -> Result<void> {
      if (is_car) {
        TRY(hasher.add_car_file(TRY(repo_->file_system().open(path, O_RDONLY)), share));
      } else {
        TRY(hasher.add_tree(path));
      }
      return {};
    }();
    TRY(session.commit());
    if (hashed) return {};
    const ErrorCode code = hashed.error().code;
    if (code == ErrorCode::interrupted || code == ErrorCode::disk_full) return hashed;
    if (watch_->on_notice)
      watch_->on_notice(
          fmt::format("not all of {} was indexed: {}", quote(path), hashed.error().message));
    return {};
  }

  [[nodiscard]] bool is_car_of(const std::string& path, const Cid& root) const {
    const Result<File> file = repo_->file_system().open(path, O_RDONLY);
    if (!file) return false;
    const auto reader = car::Reader::open(read_in_sequence(*file));
    return reader && reader->roots() == std::vector{root};
  }

  Result<bool> is_wholly_packed(const ShareRecord& share) {
    Reader packs(*repo_, {.packs_only = true});
    for (const RootRecord& root : share.roots) {
      if (!TRY(survey(root.cid, packs, {})).complete) return false;
    }
    return !share.roots.empty();
  }

  // A link that was missing must not become a member, or a later fetch would have its block served.
  // Of a push that was not whole, there is no telling what its peer gave.
  Result<void> restore_members(const ShareRecord& share) {
    Session session(*repo_);
    Reader reader(*repo_, {});
    for (const RootRecord& root : share.roots) {
      if (share.was_pushed() && !root.complete) continue;
      TRY(survey(root.cid, reader, [&](const Cid& cid) {
        if (root.complete || reader.find(cid, ipld::read_never).value_or(std::nullopt))
          session.add_member(cid, share.id);
        return session.commit_is_due() ? session.commit() : Result<void>();
      }));
    }
    return session.commit();
  }

  // A DAG that we cannot walk counts as incomplete.
  Result<Survey> survey(const Cid& root, Reader& reader, const Surveyor::OnLink& on_link) {
    Result<Survey> found = Surveyor(*repo_, watch_->stop).survey(root, reader, on_link);
    const bool is_unwalkable = !found && (found.error().code == ErrorCode::unsupported ||
                                          found.error().code == ErrorCode::corrupt ||
                                          found.error().code == ErrorCode::limit);
    return is_unwalkable ? Survey{.complete = false} : found;
  }

  Repo* repo_;
  const Watch* watch_;
};

}  // namespace

Result<void> rebuild_index(Repo& repo, const Watch& watch) { return Rebuilder(repo, watch).run(); }

}  // namespace dagferry::store
