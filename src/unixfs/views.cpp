#include "unixfs/views.hpp"

#include "unixfs/file_view.hpp"
#include "unixfs/shard.hpp"
#include "unixfs/shard_view.hpp"

namespace dagferry::unixfs {
namespace {

constexpr std::string_view lazy_view = "unixfs";
constexpr std::string_view preload_view = "unixfs-preload";

class UnixfsViews final : public ipld::Views {
 public:
  [[nodiscard]] bool has(std::string_view name) const override {
    return name == lazy_view || name == preload_view;
  }

  [[nodiscard]] Result<ipld::Expansion> open(std::string_view name, const ipld::dag_pb::Node& node,
                                             const ipld::SelectorPtr& selector) const override {
    const bool preload = name == preload_view;
    const auto data = decode(node);
    if (!data && data.error().code == ErrorCode::unsupported) return std::unexpected(data.error());
    if (data && data->is_file()) {
      return open_file(node, *data, *selector, preload && data->type == Type::file);
    }
    if (data && data->type == Type::shard) return open_shard(node, *data, selector, preload);
    return ipld::expand_named_links(node, selector, *this);
  }

  [[nodiscard]] std::size_t name_prefix_size(const ipld::dag_pb::Node& node) const override {
    const auto data = decode(node);
    if (!data || data->type != Type::shard) return 0;
    const auto shard = Shard::open(node, *data);
    return shard ? shard->prefix_size() : 0;
  }
};

}  // namespace

const ipld::Views& views() {
  static const UnixfsViews instance;
  return instance;
}

}  // namespace dagferry::unixfs
