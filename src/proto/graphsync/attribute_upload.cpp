#include "proto/graphsync/attribute_upload.hpp"

#include "base/limits.hpp"
#include "base/varint.hpp"

namespace dagferry::graphsync {
namespace {

constexpr std::uint64_t attribute_batch_bytes = 64 << 10;

}  // namespace

void AttributeUpload::add_choices(std::span<const LinkChoice> choices) {
  choices_.insert(choices_.end(), choices.begin(), choices.end());
}

Result<void> AttributeUpload::run(Bytes& out) {
  const std::uint64_t batch_end = loaded_bytes_ + attribute_batch_bytes;
  while (is_runnable() && loaded_bytes_ < batch_end) {
    const LinkChoice choice = choices_.front();
    const Cid link = links_.front();
    if (choice != LinkChoice::send_rest) choices_.pop_front();
    links_.pop_front();
    if (choice == LinkChoice::skip) continue;
    const SharedBytes block = TRY(load_and_follow(link));
    loaded_bytes_ += block.size();
    if (loaded_bytes_ > limits::attribute_bytes || links_.size() > limits::attribute_links)
      return fail(ErrorCode::limit, "the tree has too many entries");
    if (choice == LinkChoice::enter) continue;
    append_varint(out, block.size());
    append(out, block.view());
  }
  stored_.blocks->close_files();
  return {};
}

Result<SharedBytes> AttributeUpload::load_and_follow(const Cid& link) {
  if (link.empty()) {
    if (const Cid& entries = stored_.root.entry.entries; !entries.empty())
      links_.push_back(entries);
    return TRY(stored_.root.to_block()).data();
  }
  SharedBytes block = TRY(stored_.blocks->load(link)).data.value_or(SharedBytes());
  std::ranges::move(TRY(unixfs::attribute_links(block.view())), std::back_inserter(links_));
  return block;
}

}  // namespace dagferry::graphsync
