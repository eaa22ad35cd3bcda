#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "base/text.hpp"
#include "store/extras.hpp"
#include "store/repo_output.hpp"

namespace dagferry::store {
namespace {

// Writes a tree under the destination. It never follows a symlink: each folder on a path was made
// or checked by us, and no name comes twice in one folder.
class TreeOutput final : public RepoOutput, private unixfs::TreeHandler {
 public:
  using RepoOutput::RepoOutput;

  Result<ipld::Earlier> open() override {
    TRY(claim(true));
    // Only a walk from the root shows that none of the earlier files was changed or removed.
    return ipld::Earlier{earlier().checkpoint, false, earlier().walked_to_end};
  }

  Result<ipld::WalkSink*> begin_walk(bool /*from_checkpoint*/, ipld::SeenSet& seen) override {
    TRY(park());
    TRY(session().commit());
    folders_.clear();
    extras_ = {};
    entries_ = 0;
    reader_ = std::make_unique<unixfs::TreeReader>(
        spec().target, static_cast<unixfs::TreeHandler&>(*this), session(), seen);
    return reader_.get();
  }

  Result<void> conclude(std::uint64_t /*bytes*/, bool complete) override {
    return complete ? extras_.remove(session().repo()) : Result<void>();
  }

 private:
  struct Folder {
    std::string path;
    // We made it in this walk, so nothing can be in the way.
    bool is_new;
    // Of its entries so far, if others are to be deleted.
    std::set<std::string, std::less<>> names;
  };

  enum class Mode : std::uint8_t {
    // The file is there, and its record vouches for it.
    settled,
    // A file of the right size is there. It stays if its bytes are the right ones.
    comparing,
    writing,
  };

  struct Current {
    Mode mode = Mode::settled;
    TrackedFile* file = nullptr;
    // As it was when we opened it.
    FileStatus status{};
    std::uint64_t size = 0;
    Cid content;
    bool replaces = false;
  };

  // Returns the entry's path.
  Result<std::string> enter(std::string_view name) {
    if (folders_.empty()) return spec().path;
    if (++entries_ > spec().entries_max) {
      return fail(ErrorCode::limit,
                  "the push has more than {} entries, which is all that the quota allows",
                  spec().entries_max);
    }
    Folder& folder = folders_.back();
    if (spec().delete_extra && !folder.is_new) folder.names.emplace(name);
    return fmt::format("{}/{}", folder.path, name);
  }

  [[nodiscard]] Result<std::optional<FileStatus>> obstacle_at(const std::string& path) const {
    if (!folders_.empty() && folders_.back().is_new) return std::nullopt;
    return posix_file_system().status_of(path);
  }

  // What a folder has in it is extra.
  Result<void> clear_away(const std::string& path, const FileStatus& status) {
    if (!spec().overwrite) return fail_exists(path);
    if (S_ISDIR(status.st_mode) && spec().delete_extra)
      return Extras::remove_trees({path}, session().repo());
    if (S_ISREG(status.st_mode)) TRY(session().repo().index().remove_files_under({path}));
    if ((S_ISDIR(status.st_mode) ? ::rmdir(path.c_str()) : ::unlink(path.c_str())) == 0) return {};
    if (errno != ENOTEMPTY) return fail_on_path("replace", path, errno);
    return fail(
        ErrorCode::exists,
        "cannot replace the folder {}, which has files in it; --update --delete removes them",
        quote(path));
  }

  Result<void> begin_directory(std::string_view name) override {
    Folder folder{TRY(enter(name)), true};
    if (const auto present = TRY(obstacle_at(folder.path))) {
      folder.is_new = !S_ISDIR(present->st_mode);
      if (folder.is_new) TRY(clear_away(folder.path, *present));
    }
    if (folder.is_new) TRY(session().make_room_for(folder.path));
    if (folder.is_new && ::mkdir(folder.path.c_str(), 0777) != 0) {
      return fail_on_path("create the folder", folder.path, errno);
    }
    folders_.push_back(std::move(folder));
    wrote_folder_ = true;
    return {};
  }

  Result<void> end_directory(const unixfs::Attributes& attributes, bool whole) override {
    const Folder& folder = folders_.back();
    if (whole && spec().delete_extra && !folder.is_new)
      TRY(extras_.find_in(folder.path, folder.names, attributes));
    if (whole && attributes.any()) session().set_attributes_later(folder.path, attributes);
    folders_.pop_back();
    return {};
  }

  Result<void> symlink(std::string_view name, std::string_view target,
                       const unixfs::Attributes& attributes) override {
    const std::string path = TRY(enter(name));
    if (const auto present = TRY(obstacle_at(path))) {
      std::error_code not_a_link;
      if (std::filesystem::read_symlink(path, not_a_link).native() == target) return {};
      TRY(clear_away(path, *present));
    }
    TRY(session().make_room_for(path));
    if (::symlink(std::string(target).c_str(), path.c_str()) != 0) {
      return fail_on_path("create the symlink", path, errno);
    }
    // If the push fails, what it made is deleted.
    if (spec().sharing) session().record_symlink(path);
    // A mode would apply to whatever the link leads to.
    return apply_attributes(posix_file_system(), path, {.mtime = attributes.mtime});
  }

  Result<void> begin_file(std::string_view name, const Cid& content, std::uint64_t size) override {
    const std::string path = TRY(enter(name));
    current_ = {.size = size, .content = content};
    const auto present = TRY(obstacle_at(path));
    if (!present) return begin_writing(path);
    if (S_ISDIR(present->st_mode)) {
      TRY(clear_away(path, *present));
      return begin_writing(path);
    }
    bool may_replace = spec().overwrite;
    if (S_ISREG(present->st_mode) && static_cast<std::uint64_t>(present->st_size) == size) {
      const auto record = TRY(sealed_record(path, *present));
      if (record && !content.empty() && record->content == content) return {};
      may_replace = may_replace || TRY(has_rotted(path, *present));
      if (!may_replace) return begin_comparing(path);
    }
    if (!may_replace) return fail_exists(path);
    current_.replaces = true;
    return begin_writing(path);
  }

  Result<void> begin_comparing(const std::string& path) {
    File file = TRY(session().repo().file_system().open(path, O_RDONLY | O_NOFOLLOW));
    current_.status = TRY(file.status());
    current_.mode = Mode::comparing;
    current_.file = &session().track({.path = path}, std::move(file));
    return {};
  }

  Result<void> begin_writing(const std::string& path) {
    TRY(session().make_room_for(path));
    FileRecord record{.path = path, .staging = staging_path(path)};
    const bool is_new = !folders_.empty() && folders_.back().is_new;
    File file = TRY(session().repo().file_system().open(
        record.staging, O_RDWR | O_CREAT | (is_new ? O_EXCL : O_NOFOLLOW)));
    if (!is_new) current_.status = TRY(file.status());
    if (current_.status.st_size > 0) {
      // If it is as we left it, its locations hold, and are not checked again.
      if (const auto sealed = TRY(sealed_record(path, current_.status))) {
        record.id = sealed->id;
        record.extent = sealed->extent;
      }
    }
    current_.mode = Mode::writing;
    current_.file = &session().track(std::move(record), std::move(file));
    return {};
  }

  Result<void> file_block(std::uint64_t offset, const ipld::Visit& visit) override {
    if (current_.mode == Mode::settled) return {};
    const Cid& cid = visit.step->cid;
    if (visit.fresh != nullptr || !session().reader().just_found(cid, current_.status, offset)) {
      const ipld::Found block = visit.found.data ? visit.found : TRY(session().load(cid));
      TRY(file_bytes(offset, block.view()));
    }
    session().record(*current_.file, cid, offset, visit.found.size);
    return {};
  }

  Result<void> file_bytes(std::uint64_t offset, ByteView bytes) override {
    if (current_.mode == Mode::writing) return session().write(*current_.file, offset, bytes);
    if (current_.mode == Mode::settled) return {};
    const File& file = current_.file->file();
    if (equal(TRY(file.read_at(offset, bytes.size())).view(), bytes)) return {};
    return fail_exists(file.path());
  }

  Result<void> end_file(const unixfs::Attributes& attributes, bool whole) override {
    if (!whole || current_.file == nullptr) return park();
    TrackedFile& file = *current_.file;
    if (static_cast<std::uint64_t>(current_.status.st_size) > current_.size) {
      TRY(file.file().truncate(current_.size));
    }
    file.record.content = current_.content;
    TRY(session().end(file, {.replace = current_.replaces, .attributes = attributes}));
    current_ = {};
    return {};
  }

  Result<void> park() override {
    if (current_.file != nullptr) TRY(session().end(*current_.file, {.whole = false}));
    current_ = {};
    return {};
  }

  Result<void> describe(OutputRecord& /*record*/, bool closing) override {
    if (!closing) return {};
    const auto parent = session().repo().file_system().open(parent_of(spec().path), O_RDONLY);
    // A folder that we may write to but not read cannot be synced.
    if (!parent) return {};
    return wrote_folder_ ? parent->sync_file_system() : parent->sync();
  }

  std::unique_ptr<unixfs::TreeReader> reader_;
  std::vector<Folder> folders_;
  Extras extras_;
  Current current_;
  std::uint64_t entries_ = 0;
  bool wrote_folder_ = false;
};

}  // namespace

std::unique_ptr<ipld::Destination> make_tree_output(Repo& repo, OutputSpec spec) {
  return std::make_unique<TreeOutput>(repo, std::move(spec));
}

}  // namespace dagferry::store
