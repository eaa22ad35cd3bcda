#include "fetch/attribute_download.hpp"

#include "base/limits.hpp"
#include "base/text.hpp"

namespace dagferry::fetch {
namespace {

// If the store has none of so many links, it has no earlier version, and asking only costs time.
constexpr std::size_t attribute_links_sampled = 10;

std::unexpected<Error> fail_too_many_attributes() {
  return fail(ErrorCode::limit, "the modes and dates are of too many entries");
}

ipld::SeenKey held_key(const Cid& link) {
  return ipld::SeenKey::of(ipld::seen_block, link.bytes());
}
ipld::SeenKey gap_key(const Cid& link) {
  return ipld::SeenKey::of(ipld::seen_missing, link.bytes());
}

}  // namespace

Result<std::optional<storage::Found>> HeldAttributes::find(const Cid& link) {
  return find_if_intact(*store_, link, unixfs::attribute_block_bytes_max);
}

Result<LinkChoice> HeldAttributes::choice_for(const Cid& link) {
  if (trusts_) {
    const bool is_held = store_->find(link, storage::read_never).value_or(std::nullopt).has_value();
    return is_held ? LinkChoice::skip : LinkChoice::send;
  }
  struct Level {
    Cid cid;
    std::vector<Cid> unchecked;
  };
  std::vector<Level> levels{{{}, {link}}};
  std::size_t links = 1;
  while (levels.size() > 1 || !levels.back().unchecked.empty()) {
    Level& level = levels.back();
    if (level.unchecked.empty()) {
      TRY(known_->insert(held_key(level.cid), {}));
      levels.pop_back();
      continue;
    }
    const Cid next = level.unchecked.back();
    level.unchecked.pop_back();
    --links;
    if (TRY(known_->find(held_key(next)))) continue;
    const bool has_gap = TRY(known_->find(gap_key(next))).has_value();
    const auto block = has_gap ? std::nullopt : TRY(find(next));
    if (!block) {
      for (const Level& above : std::span(levels).subspan(1))
        TRY(known_->insert(gap_key(above.cid), {}));
      return has_gap || levels.size() > 1 ? LinkChoice::enter : LinkChoice::send;
    }
    std::vector<Cid> below = TRY(unixfs::attribute_links(block->view()));
    links += below.size();
    if (links + levels.size() > limits::attribute_links) return fail_too_many_attributes();
    levels.push_back({next, std::move(below)});
  }
  return LinkChoice::skip;
}

Result<bool> HeldAttributes::is_whole(const Cid& attribute_root) {
  const auto block = TRY(find(attribute_root));
  if (!block) return false;
  const Cid entries = TRY(unixfs::AttributeRoot::decode(block->view())).entry.entries;
  return entries.empty() || TRY(choice_for(entries)) == LinkChoice::skip;
}

AttributeDownload::AttributeDownload(Cid tree, Attributes request, storage::BlockKeeper& store,
                                     std::unique_ptr<ipld::SeenSet> known, std::uint64_t bytes_max)
    : tree_(std::move(tree)),
      request_(std::move(request)),
      store_(&store),
      held_(store, std::move(known)),
      bytes_left_(bytes_max),
      links_{{{}, LinkChoice::send}},
      takes_rest_(request_.choices.front() == LinkChoice::send_rest) {}

Result<void> AttributeDownload::take(ByteView input, std::vector<LinkChoice>& choices) {
  if (input.size() > bytes_left_) return fail_too_many_attributes();
  bytes_left_ -= input.size();
  while (!links_.empty()) {
    const auto frame = frames_.read(input);
    if (!frame) return fail(ErrorCode::corrupt, "{}", frame.error().message);
    if (!*frame) break;
    const std::vector<Cid> links = TRY(keep(**frame));
    links_.pop_front();
    TRY(choose(links, choices));
    TRY(pass_held_links(choices));
  }
  return {};
}

// Returns the block's links.
Result<std::vector<Cid>> AttributeDownload::keep(const SharedBytes& data) {
  if (data.size() == 0) {
    return fail(ErrorCode::corrupt,
                "the peer cannot read its own record of them; it should add the files again");
  }
  const ipld::Block block = TRY(ipld::Block::hash(unixfs::attribute_prefix, data));
  std::vector<Cid> links;
  if (root_.empty()) {
    const auto root = TRY(unixfs::AttributeRoot::decode(data.view()));
    if (root.tree != tree_ || root.path != request_.path)
      return fail(ErrorCode::corrupt, "the peer sent those of another tree");
    if (!root.entry.entries.empty()) links.push_back(root.entry.entries);
    root_ = block.cid();
  } else if (block.cid() == links_.front().cid) {
    links = TRY(unixfs::attribute_links(data.view()));
  } else {
    return fail(ErrorCode::corrupt, "the peer sent bytes that do not match the hash of block {}",
                links_.front().cid.to_string());
  }
  TRY(store_->keep(block));
  return links;
}

Result<void> AttributeDownload::choose(const std::vector<Cid>& links,
                                       std::vector<LinkChoice>& choices) {
  const std::size_t first_choice = choices.size();
  for (const Cid& link : links) {
    LinkChoice choice = LinkChoice::send;
    if (links_met_++ >= request_.choices.size() && !takes_rest_) {
      choice = choices.emplace_back(TRY(held_.choice_for(link)));
      has_overlap_ = has_overlap_ || choice != LinkChoice::send;
    }
    links_.push_back({link, choice});
  }
  if (links_.size() > limits::attribute_links) return fail_too_many_attributes();
  if (has_overlap_ || held_.trusts() || links_met_ < attribute_links_sampled ||
      choices.size() == first_choice)
    return {};
  choices.resize(first_choice);
  choices.push_back(LinkChoice::send_rest);
  takes_rest_ = true;
  return {};
}

Result<void> AttributeDownload::pass_held_links(std::vector<LinkChoice>& choices) {
  while (!links_.empty() && links_.front().choice != LinkChoice::send) {
    const Link link = links_.front();
    links_.pop_front();
    if (link.choice == LinkChoice::skip) continue;
    const storage::Found block = TRY(store_->load(link.cid));
    // It counts as if it had come, or blocks that link to each other could keep us busy for ever.
    if (block.size > bytes_left_) return fail_too_many_attributes();
    bytes_left_ -= block.size;
    TRY(choose(TRY(unixfs::attribute_links(block.view())), choices));
  }
  return {};
}

}  // namespace dagferry::fetch
