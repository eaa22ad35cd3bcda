#include "base/text.hpp"
#include "car/writer.hpp"
#include "repo/output/existing_entry.hpp"
#include "repo/output/repo_output.hpp"

namespace dagferry::repo {
namespace {

constexpr std::size_t copy_step_bytes = 1 << 20;

// Writes a CAR in walk order. What an earlier run wrote is matched section by section, and kept up
// to the first difference: a torn tail, a change, or a gap that can now be filled.
class CarOutput final : public RepoOutput, private storage::WalkSink {
 public:
  using RepoOutput::RepoOutput;

  Result<storage::Earlier> open() override {
    TRY(claim(false));
    staging_ = staging_path(spec().path);
    const auto finished = TRY(file_system().status_of(spec().path));
    if (finished && !S_ISREG(finished->st_mode)) {
      return fail(ErrorCode::exists,
                  "{} is not a file, and is never replaced by one; choose another destination",
                  quote(spec().path));
    }
    may_replace_ = spec().overwrite || (finished && TRY(is_ours(*finished)));
    TRY(record_output());

    const auto staged = TRY(file_system().status_of(staging_));
    storage::Earlier found{.walked_to_end = earlier().walked_to_end};
    if (staged && static_cast<std::uint64_t>(staged->st_size) >= earlier().position) {
      found.checkpoint = earlier().checkpoint;
      const auto sealed = TRY(sealed_record(*staged));
      found.intact = sealed && sealed->fingerprint.vouches_for(earlier().fingerprint) &&
                     sealed->extent <= earlier().position;
    }
    return found;
  }

  Result<storage::WalkSink*> begin_walk(bool from_checkpoint, ipld::SeenSet& /*seen*/) override {
    TRY(suspend_file());
    TRY(batch().commit());
    had_gap_ = false;
    position_ = resumed_at_ = from_checkpoint ? earlier().position : 0;
    return static_cast<storage::WalkSink*>(this);
  }

 private:
  // The record that vouches for the file as it is now, under either name.
  Result<std::optional<FileRecord>> sealed_record(const FileStatus& status) {
    for (FileRecord& record : TRY(batch().repo().index().files_at(spec().path))) {
      if (record.fingerprint.vouches_for(fingerprint_of(status))) return std::move(record);
    }
    return std::nullopt;
  }

  Result<bool> is_ours(const FileStatus& status) {
    const auto sealed = TRY(sealed_record(status));
    return (sealed && !sealed->was_imported()) ||
           TRY(ExistingEntry::look_up(batch().repo(), batch(), spec().path, status)).is_corrupt();
  }

  // The index says where the block may be, and the file's own bytes confirm it.
  Result<bool> wrote_earlier(const Cid& cid) override {
    if (file_ == nullptr) TRY(open_file());
    for (FileId before = BlockIndex::any_file; before != 0;) {
      const BlockIndex::Places places =
          TRY(batch().repo().index().find(cid.multihash(), before, {}));
      before = places.more_before;
      for (const Location& at : places.locations) {
        const Bytes head = car::encode_section_head(cid, at.size);
        if (at.offset + at.size > resumed_at_ || at.offset < head.size()) continue;
        if (earlier_ids_.contains(at.file) && TRY(has_bytes(at.offset - head.size(), head)))
          return true;
      }
    }
    return false;
  }

  Result<void> on_block(const storage::Visit& visit) override {
    if (file_ == nullptr) TRY(open_file());
    const Cid& cid = visit.step->cid;
    if (!visit.first || ipld::is_identity(cid)) return {};

    const Bytes head = car::encode_section_head(cid, visit.found.size);
    const std::uint64_t offset = position_ + head.size();
    const bool head_matches = matching_ && TRY(has_bytes(position_, head));
    const bool is_durable = offset + visit.found.size <= durable_bytes_;
    if (!head_matches || !is_durable || visit.fresh != nullptr ||
        !batch().reader().just_found(cid, status_, offset)) {
      const storage::Found block = visit.found.data ? visit.found : TRY(batch().load(cid));
      const bool matches = head_matches && TRY(has_bytes(offset, block.view()));
      if (!matches) TRY(stop_matching());
      if (!matches || !is_durable) TRY(write({head, block.view()}));
    }
    batch().record(*file_, cid, offset, visit.found.size);
    position_ = offset + visit.found.size;
    return {};
  }

  Result<void> finish() override {
    if (file_ == nullptr) TRY(open_file());
    if (static_cast<std::uint64_t>(status_.st_size) != position_) TRY(stop_matching());
    FileRecord record = file_->record;
    TRY(batch().end(*file_, WriteBatch::Ending::handed_over));
    file_ = nullptr;
    whole_ = std::move(record);
    return {};
  }

  Result<void> on_gap(const ipld::Step& /*step*/) override {
    had_gap_ = true;
    return {};
  }

  Result<void> install(bool /*closing*/, bool walked_to_end) override {
    if (!walked_to_end || !whole_) return {};
    FileRecord record = *std::exchange(whole_, std::nullopt);
    if (!record.staging.empty())
      TRY(file_system().rename(record.staging, record.path, may_replace_));
    record.staging.clear();
    TRY(file_system().remove_if_present(aside_path()));
    batch().note_changed(parent_of(record.path));
    TRY(batch().sync());
    if (const auto status = TRY(file_system().status_of(record.path)))
      record.fingerprint = {fingerprint_of(*status)};
    TRY(batch().repo().index().apply({.settled_files = {std::move(record)}}));
    return retire_other_requests(!had_gap_);
  }

  Result<void> open_file() {
    const auto finished = TRY(file_system().status_of(spec().path));
    const bool reads_finished =
        finished && S_ISREG(finished->st_mode) && !TRY(file_system().status_of(staging_));
    File file = TRY(reads_finished ? file_system().open(spec().path, O_RDONLY | O_NOFOLLOW)
                                   : file_system().open(staging_, O_RDWR | O_CREAT | O_NOFOLLOW));
    status_ = TRY(file.status());
    FileRecord record{.path = spec().path, .staging = reads_finished ? "" : staging_};
    durable_bytes_ = reads_finished ? UINT64_MAX : 0;
    if (!reads_finished) batch().note_changed(parent_of(staging_));
    for (const FileRecord& older : TRY(batch().repo().index().files_at(spec().path))) {
      earlier_ids_.insert(older.id);
      if (older.staging == staging_) durable_bytes_ = std::max(durable_bytes_, older.extent);
      // A record is continued only if none of its locations can be cut off or overwritten.
      if (record.id == 0 && older.fingerprint.vouches_for(fingerprint_of(status_)) &&
          !reads_finished && older.extent <= position_) {
        record.id = older.id;
        record.extent = older.extent;
      }
    }
    file_ = &batch().track(std::move(record), std::move(file));
    matching_ = true;
    if (position_ > 0) return {};

    const Bytes header = car::encode_header({&spec().root, 1});
    const bool matches = TRY(has_bytes(0, header));
    if (!matches) TRY(stop_matching());
    if (!matches || durable_bytes_ == 0) TRY(write({header}));
    position_ = header.size();
    return {};
  }

  Result<bool> has_bytes(std::uint64_t offset, ByteView bytes) {
    return equal(TRY(file_->file().read_at(offset, bytes.size())).view(), bytes);
  }

  Result<void> write(std::initializer_list<ByteView> parts) {
    std::uint64_t offset = position_;
    for (const ByteView part : parts) {
      TRY(batch().write(*file_, offset, part));
      offset += part.size();
    }
    return {};
  }

  // The blocks past this point may be nowhere else, so a file that has any is set aside until the
  // end, and a new one takes over from a copy of its start.
  Result<void> stop_matching() {
    if (!matching_) return {};
    const bool reads_finished = file_->record.staging.empty();
    if (reads_finished && !may_replace_) return fail_exists(spec().path);
    if (!reads_finished && !TRY(set_aside_if_needed())) {
      TRY(file_->file().truncate(position_));
      file_->note_unsynced();
    } else {
      File copy = TRY(file_system().open(staging_, O_RDWR | O_CREAT | O_EXCL));
      for (std::uint64_t at = 0; at < position_; at += copy_step_bytes) {
        const std::size_t size = std::min<std::uint64_t>(copy_step_bytes, position_ - at);
        TRY(copy.write_at(at, TRY(file_->file().read_at(at, size)).view()));
      }
      TRY(copy.sync());
      batch().note_changed(parent_of(staging_));
      file_->exchange_file(std::move(copy));
      file_->record.staging = staging_;
    }
    matching_ = false;
    return {};
  }

  Result<bool> set_aside_if_needed() {
    if (static_cast<std::uint64_t>(status_.st_size) <= position_) return false;
    BlockIndex::Changes changes;
    for (FileRecord& older : TRY(batch().repo().index().files_at(spec().path))) {
      if (older.staging != staging_ || older.extent <= position_) continue;
      older.staging = aside_path();
      changes.files.push_back(std::move(older));
    }
    if (changes.files.empty()) return false;
    TRY(file_system().rename(staging_, aside_path(), true));
    TRY(batch().repo().index().apply(changes));
    return true;
  }

  [[nodiscard]] std::string aside_path() const { return aside_path_of(staging_); }

  Result<void> suspend_file() override {
    if (file_ != nullptr) TRY(batch().end(*file_, WriteBatch::Ending::unfinished));
    file_ = nullptr;
    return {};
  }

  Result<void> describe(OutputRecord& record, bool closing) override {
    record.position = position_;
    if (!closing) return {};
    if (const auto staged = TRY(file_system().status_of(staging_)))
      record.fingerprint = fingerprint_of(*staged);
    return {};
  }

  std::string staging_;
  bool may_replace_ = false;
  TrackedFile* file_ = nullptr;
  // As the file was when we opened it.
  FileStatus status_{};
  std::set<FileId> earlier_ids_;
  bool matching_ = false;
  // How far an earlier run has committed the file. Later bytes may be in the page cache alone,
  // after a sync that failed, so they are written again even if they match.
  std::uint64_t durable_bytes_ = 0;
  // Set once the file is whole, until it has its name.
  std::optional<FileRecord> whole_;
  bool had_gap_ = false;
  std::uint64_t position_ = 0;
  std::uint64_t resumed_at_ = 0;
};

}  // namespace

std::unique_ptr<storage::Destination> make_car_output(Repo& repo, OutputSpec spec) {
  return std::make_unique<CarOutput>(repo, std::move(spec));
}

}  // namespace dagferry::repo
