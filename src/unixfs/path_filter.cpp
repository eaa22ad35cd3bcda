#include "unixfs/path_filter.hpp"

#include <climits>

#include "unixfs/folder_links.hpp"

namespace dagferry::unixfs {
namespace {

class PathFilter final : public ipld::LinkFilter {
 public:
  // The entries of one folder share its `prefix`, so that a long path is not held once for each.
  PathFilter(std::shared_ptr<const IgnoreRules> rules, std::shared_ptr<const std::string> prefix,
             std::string name, bool is_excluded_as_folder, bool is_excluded_otherwise)
      : rules_(std::move(rules)),
        prefix_(std::move(prefix)),
        name_(std::move(name)),
        is_excluded_as_folder_(is_excluded_as_folder),
        is_excluded_otherwise_(is_excluded_otherwise) {}

  [[nodiscard]] bool excludes(ByteView block) const override {
    if (!is_excluded_as_folder_ && !is_excluded_otherwise_) return false;
    const auto node = ipld::dag_pb::decode(block);
    return node && link_names(*node) ? is_excluded_as_folder_ : is_excluded_otherwise_;
  }

  void pass_on(const Cid& cid, ByteView block, std::span<ipld::Edge> links) const override {
    if (excludes(block)) {
      for (ipld::Edge& link : links) link.is_excluded = true;
      return;
    }
    const auto node = ipld::dag_pb::decode(block);
    const auto names = node ? link_names(*node) : std::unexpected(node.error());
    // No longer path can be written.
    if (!names || cid.codec() != ipld::codec::dag_pb || prefix_->size() + name_.size() > PATH_MAX)
      return;
    const auto prefix =
        name_.empty() ? prefix_ : std::make_shared<const std::string>(*prefix_ + name_ + "/");
    for (ipld::Edge& link : links) {
      const std::string name(names->at(link.link_index));
      const auto is_excluded_as = [&](bool is_folder) {
        return !name.empty() && rules_->excludes(*prefix + name, is_folder).value_or(false);
      };
      const bool may_be_folder = link.cid.codec() == ipld::codec::dag_pb;
      link.is_excluded = is_excluded_as(false) && (!may_be_folder || is_excluded_as(true));
      if (may_be_folder && !link.is_excluded) {
        link.filter = std::make_shared<PathFilter>(rules_, prefix, name, is_excluded_as(true),
                                                   is_excluded_as(false));
      }
    }
  }

 private:
  std::shared_ptr<const IgnoreRules> rules_;
  std::shared_ptr<const std::string> prefix_;
  // Empty for the top, and for an inner shard.
  std::string name_;
  // At most one is set: a link does not tell whether it leads to a folder.
  bool is_excluded_as_folder_;
  bool is_excluded_otherwise_;
};

}  // namespace

std::shared_ptr<const ipld::LinkFilter> make_path_filter(IgnoreRules rules) {
  return std::make_shared<PathFilter>(std::make_shared<const IgnoreRules>(std::move(rules)),
                                      std::make_shared<const std::string>(), "", false, false);
}

}  // namespace dagferry::unixfs
