#include "node/entries.hpp"

#include "unixfs/shard.hpp"

namespace dagferry::detail {

Entry describe_entry(std::string name, const Cid& cid, const storage::Found& block) {
  if (cid.codec() == ipld::codec::raw) return {std::move(name), cid, Entry::Type::file, block.size};
  Entry entry{std::move(name), cid};
  if (cid.codec() != ipld::codec::dag_pb) return entry;

  const auto node = ipld::dag_pb::decode(block.view());
  const auto data = node ? unixfs::decode(*node) : std::unexpected(node.error());
  if (!data) return entry;
  if (data->is_directory()) entry.type = Entry::Type::folder;
  if (data->type == unixfs::Type::symlink) entry.type = Entry::Type::symlink;
  if (data->is_file()) {
    entry.type = Entry::Type::file;
    entry.size = data->file_size.value_or(data->content.value_or(ByteView()).size());
  }
  return entry;
}

}  // namespace dagferry::detail
