#include "repo/pack_writer.hpp"

#include "car/writer.hpp"
#include "repo/store.hpp"

namespace dagferry::repo {
namespace {

constexpr std::uint64_t pack_bytes_target = 1 << 30;

}  // namespace

// The claim tells collectors that the object is not left over, until its record does.
Result<void> PackWriter::open_in_store() {
  const std::string url = new_store_pack(*repo_);
  std::unique_ptr<Repo::Claim> claim = TRY(repo_->claim_everywhere(url));
  File file = TRY(repo_->file_system().open(url, O_RDWR | O_CREAT));
  const Bytes header = car::encode_header({});
  TRY(file.write_at(0, header));
  end_ = header.size();
  claim_ = std::move(claim);
  pack_ = &commit_->track({.path = url, .is_pack = true}, std::move(file));
  pack_->note_unsynced();
  return {};
}

Result<void> PackWriter::open() {
  if (!repo_->store().empty()) return open_in_store();
  BlockIndex& index = repo_->index();
  FileSystem& file_system = repo_->file_system();
  FileRecord record;
  std::unique_ptr<Repo::Claim> claim;
  for (const FileRecord& candidate : TRY(index.packs_smaller_than(pack_bytes_target))) {
    if (repo_->is_retired(candidate.id) || is_object_url(candidate.path)) continue;
    const auto status = TRY(file_system.status_of(repo_->path_of(candidate.path)));
    claim = repo_->claim(candidate.path);
    // Read again, since its last writer may have committed between the list and the claim.
    const auto current = claim ? TRY(index.file(candidate.id)) : std::nullopt;
    if (current && status && size_of(*status) >= current->extent) {
      record = *current;
      break;
    }
  }
  if (record.id == 0) {
    record = {.id = index.new_file_id(), .is_pack = true};
    record.path = Repo::pack_name(record.id);
    claim = repo_->claim(record.path);
  }
  File file = TRY(file_system.open(repo_->path_of(record.path), O_RDWR | O_CREAT, 0600));
  // Whatever lies past the last recorded block is the torn tail of a crash.
  TRY(file.truncate(record.extent));
  end_ = record.extent;
  if (end_ == 0) {
    const Bytes header = car::encode_header({});
    TRY(file.write_at(0, header));
    TRY(file_system.sync_folder(repo_->path_of("packs")));
    end_ = header.size();
  }
  claim_ = std::move(claim);
  pack_ = &commit_->track(std::move(record), std::move(file));
  return {};
}

Result<void> PackWriter::append(const ipld::Block& block) {
  if (pack_ == nullptr) TRY(open());
  const ByteView data = block.data().view();
  const Bytes head = car::encode_section_head(block.cid(), data.size());
  TRY(space_.spend(pack_->file().path(), head.size() + data.size()));
  TRY(commit_->write(*pack_, end_, head));
  TRY(commit_->write(*pack_, end_ + head.size(), data));
  commit_->add_location(*pack_, block.cid(), end_ + head.size(), data.size());
  end_ += head.size() + data.size();
  return {};
}

void PackWriter::release() {
  if (pack_ != nullptr) commit_->untrack(std::exchange(pack_, nullptr)->record.id);
  claim_ = nullptr;
}

}  // namespace dagferry::repo
