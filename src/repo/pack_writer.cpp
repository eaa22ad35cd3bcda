#include "repo/pack_writer.hpp"

#include "car/writer.hpp"

namespace dagferry::repo {
namespace {

constexpr std::uint64_t pack_bytes_target = 1 << 30;

}  // namespace

Result<OpenPack> open_pack_to_append(Repo& repo) {
  Index& index = repo.index();
  FileSystem& file_system = repo.file_system();
  OpenPack pack;
  for (const FileRecord& candidate : TRY(index.packs_smaller_than(pack_bytes_target))) {
    if (repo.is_retired(candidate.id)) continue;
    const auto status = TRY(file_system.status_of(repo.path_of(candidate.path)));
    pack.claim = repo.claim(candidate.path);
    // Read again, since its last writer may have committed between the list and the claim.
    const auto current = pack.claim ? TRY(index.file(candidate.id)) : std::nullopt;
    if (current && status && size_of(*status) >= current->extent) {
      pack.record = *current;
      break;
    }
  }
  if (pack.record.id == 0) {
    pack.record = {.id = index.new_file_id(), .is_pack = true};
    pack.record.path = Repo::pack_name(pack.record.id);
    pack.claim = repo.claim(pack.record.path);
  }
  pack.file = TRY(file_system.open(repo.path_of(pack.record.path), O_RDWR | O_CREAT, 0600));
  // Whatever lies past the last recorded block is the torn tail of a crash.
  TRY(pack.file.truncate(pack.record.extent));
  pack.end = pack.record.extent;
  if (pack.end == 0) {
    const Bytes header = car::encode_header({});
    TRY(pack.file.write_at(0, header));
    TRY(file_system.sync_folder(repo.path_of("packs")));
    pack.end = header.size();
  }
  return pack;
}

}  // namespace dagferry::repo
