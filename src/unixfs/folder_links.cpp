#include "unixfs/folder_links.hpp"

#include "unixfs/shard.hpp"

namespace dagferry::unixfs {

Result<std::vector<std::string_view>> link_names(const ipld::dag_pb::Node& node) {
  const Data data = TRY(decode(node));
  if (!data.is_directory()) return fail(ErrorCode::unsupported, "it is not a folder");
  std::optional<Shard> shard;
  if (data.type == Type::shard) shard = TRY(Shard::open(node, data));
  std::vector<std::string_view> names;
  names.reserve(node.links.size());
  for (std::size_t at = 0; at < node.links.size(); ++at)
    names.push_back(shard ? shard->entry_name(at) : node.links[at].name.value_or(""));
  return names;
}

}  // namespace dagferry::unixfs
