#include "repo/maintenance/shortfall.hpp"

#include "base/text.hpp"

namespace dagferry::repo {
namespace {

struct CauseWords {
  const char* code;
  const char* what;
};
constexpr std::array<CauseWords, 4> cause_words{
    {{"corrupt_pack", "went bad, is gone or cannot be read"},
     {"corrupt_file", "went bad, although nothing has written to it"},
     {"changed_file", "was changed"},
     {"missing_file", "was moved or removed, or cannot be read"}}};

}  // namespace

void Shortfall::add_missing_block(const std::string& place) {
  if (missing_blocks_++ == 0) first_place_ = place;
}

void Shortfall::blame(Cause cause, const FileRecord& file, const std::string& path) {
  Group& group = groups_.at(std::to_underlying(cause));
  if (group.blocks++ == 0) group.first_path = path;
  group.files.insert(file.id);
}

std::vector<Finding> Shortfall::findings() const {
  std::vector<Finding> found;
  for (std::size_t cause = 0; cause < groups_.size(); ++cause) {
    const Group& group = groups_.at(cause);
    if (group.blocks == 0) continue;
    const std::size_t others = group.files.size() - 1;
    found.push_back(
        {.code = cause_words.at(cause).code,
         .message = fmt::format(
             "{} {}{}, which costs {} {}", quote(group.first_path), cause_words.at(cause).what,
             others == 0 ? "" : ", like " + count_of(others, "other file"),
             root_.cid.empty() ? "it" : "the root " + name(), count_of(group.blocks, "block")),
         .remedy = remedy_for(static_cast<Cause>(cause))});
  }
  if (root_.was_whole && lacks_blocks()) {
    found.push_back(
        {.code = "incomplete_root",
         .message = fmt::format("the root {}{} has lost {}{}", name(),
                                root_.path.empty() ? "" : " of " + quote(root_.path),
                                count_of(missing_blocks_, "block"),
                                first_place_.empty() ? "" : ", first at " + quote(first_place_)),
         .remedy = found.empty() ? remedy_for_blocks() : found.front().remedy});
  }
  if (lacks_attributes_) {
    found.push_back(
        {.code = "lost_attributes",
         .message = fmt::format("the root {} has lost its modes and dates", name()),
         .remedy = "add or push it again; or 'dagferry doctor --repair' serves it without them, so "
                   "that its copies get default modes"});
  }
  return found;
}

std::string Shortfall::name() const { return root_.cid.empty() ? "CID" : root_.cid.to_string(); }

std::string Shortfall::remedy_for_blocks() const {
  return fmt::format(
      "'dagferry get {0} --from ADDRESS --car /dev/null'{1} brings the blocks back, and then "
      "'dagferry doctor --repair' checks them in; if you no longer need this root, 'dagferry rm "
      "{0}' forgets it",
      name(), root_.kind == KeptRoot::Kind::imported ? ", or adding the same data again," : "");
}

std::string Shortfall::remedy_for(Cause cause) const {
  if (cause == Cause::corrupt_pack) return "check the disk; " + remedy_for_blocks();
  const bool is_copy = root_.kind != KeptRoot::Kind::imported;
  const bool needs_force =
      cause == Cause::changed_file || !is_copy || root_.kind == KeptRoot::Kind::in_inbox;
  const std::string get =
      root_.path.empty() ? fmt::format("'dagferry get {} --from ADDRESS --car /dev/null'", name())
                         : fmt::format("'dagferry get {} --from ADDRESS {} {}{}'", name(),
                                       root_.is_car ? "--car" : "-o", shell_word(root_.path),
                                       needs_force ? " --force" : "");
  if (is_copy) return fmt::format("{} repairs it, and 'dagferry rm {}' forgets it", get, name());
  return fmt::format(
      "if that was meant, add or serve it again from where it is now, and if 'dagferry ls' then "
      "still calls this root partial, forget it with 'dagferry rm {}'; if not, {} repairs it",
      name(), get);
}

}  // namespace dagferry::repo
