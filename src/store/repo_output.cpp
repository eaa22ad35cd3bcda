#include "store/repo_output.hpp"

#include <filesystem>

#include "base/text.hpp"
#include "store/spilling_set.hpp"

namespace dagferry::store {
namespace {

constexpr std::size_t tag_digits = 16;
// With the tag and the suffix, within the usual 255 bytes.
constexpr std::size_t staging_stem_bytes_max = 200;

bool is_empty_folder(const std::string& path, const FileStatus& status) {
  std::error_code ignored;
  return S_ISDIR(status.st_mode) && std::filesystem::is_empty(path, ignored);
}

}  // namespace

std::unexpected<Error> fail_exists(const std::string& path) {
  return fail(ErrorCode::exists,
              "{} already exists, and is not what this transfer would write; choose another "
              "destination, overwrite it with --force, or bring files up to date with --update",
              quote(path));
}

Result<void> RepoOutput::claim(bool may_fill_empty_folder) {
  Repo& repo = session_.repo();
  session_.take_lease(spec_.root);
  auto claim = repo.claim(spec_.path.empty() ? spec_.request : spec_.path);
  if (!claim && spec_.path.empty()) return {};
  if (!claim) return fail(ErrorCode::exists, "another transfer is writing {}", quote(spec_.path));

  const auto known = TRY(repo.catalog().output(spec_.path, spec_.request));
  const auto present =
      spec_.path.empty() ? std::nullopt : TRY(repo.file_system().status_of(spec_.path));
  if (present && !known && !spec_.overwrite &&
      !(may_fill_empty_folder && is_empty_folder(spec_.path, *present))) {
    return fail_exists(spec_.path);
  }
  const bool is_gone = !spec_.path.empty() && !present &&
                       !TRY(repo.file_system().status_of(staging_path(spec_.path)));
  earlier_ = known && !is_gone ? *known : OutputRecord{spec_.path, spec_.request, spec_.root};
  // Recorded before anything is written, so that a crash leaves nothing that we would not own.
  if (!known) TRY(repo.catalog().save_output(earlier_));
  repo.keep_spare_space();
  claim_ = std::move(claim);
  return {};
}

bool RepoOutput::may_hold_others() const {
  if (spec_.sharing) return spec_.sharing->visible->size() > 1;
  return repo_->index().last_file_id() > 0;
}

std::unique_ptr<ipld::SeenSet> RepoOutput::make_set() {
  return std::make_unique<SpillingSet>(session_.repo());
}

Result<void> RepoOutput::save(ByteView checkpoint) { return commit(checkpoint, false, false); }

Result<void> RepoOutput::close(ByteView checkpoint, bool walked_to_end) {
  const auto attempt = [&] {
    const Result<void> parked = park();
    const Result<void> committed =
        parked ? commit(checkpoint, true, walked_to_end) : session_.commit();
    return parked ? committed : parked;
  };
  Result<void> closed = attempt();
  if (!closed && closed.error().code == ErrorCode::disk_full) {
    session_.repo().release_spare_space();
    // The first error stands: a file may have been left without its name.
    std::ignore = attempt();
  }
  claim_ = nullptr;
  session_.end_lease();
  return closed;
}

Result<void> RepoOutput::commit(ByteView checkpoint, bool closing, bool walked_to_end) {
  TRY(session_.commit());
  if (!claim_) return {};
  OutputRecord record{spec_.path, spec_.request, spec_.root, to_bytes(checkpoint)};
  record.walked_to_end = walked_to_end || earlier_.walked_to_end;
  TRY(describe(record, closing));
  return session_.repo().catalog().save_output(record);
}

std::string RepoOutput::staging_path(const std::string& path) const {
  return staging_path_of(path, spec_.request);
}

bool is_gone_from_disk(FileSystem& file_system, const OutputRecord& output) {
  const auto is_absent = [&](const std::string& path) {
    const auto status = file_system.status_of(path);
    return status && !*status;
  };
  return !output.path.empty() && is_absent(output.path) &&
         is_absent(staging_path_of(output.path, output.request));
}

std::string staging_suffix_of(const std::string& request) {
  return fmt::format(".{}.part", request.substr(0, tag_digits));
}

std::string staging_path_of(const std::string& path, const std::string& request) {
  const std::size_t name_at = path.rfind('/') + 1;
  if (path.size() - name_at <= staging_stem_bytes_max) return path + staging_suffix_of(request);
  std::size_t cut = name_at + staging_stem_bytes_max;
  while (cut > name_at && (static_cast<std::uint8_t>(path[cut]) & 0xC0U) == 0x80) --cut;
  const std::string tag = to_hex(ipld::sha256(as_bytes(request + path.substr(name_at))));
  return fmt::format("{}.{}.part", path.substr(0, cut), tag.substr(0, 2 * tag_digits));
}

Result<bool> RepoOutput::has_rotted(const std::string& path, const FileStatus& status) {
  const std::string mark = damaged_mark_of(fingerprint_of(status));
  return std::ranges::any_of(
      TRY(session_.repo().index().files_at(path)),
      [&mark](const FileRecord& one) { return one.recipe.empty() && one.fingerprint == mark; });
}

Result<std::optional<FileRecord>> RepoOutput::sealed_record(const std::string& path,
                                                            const FileStatus& status) {
  const std::string fingerprint = fingerprint_of(status);
  for (FileRecord& record : TRY(session_.repo().index().files_at(path))) {
    if (record.fingerprint == fingerprint) return std::move(record);
  }
  return std::nullopt;
}

}  // namespace dagferry::store
