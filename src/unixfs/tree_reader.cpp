#include "unixfs/tree_reader.hpp"

#include <boost/unordered/unordered_flat_map.hpp>

#include "base/numbers.hpp"
#include "base/text.hpp"
#include "base/varint.hpp"
#include "unixfs/builder.hpp"
#include "unixfs/shard.hpp"

namespace dagferry::unixfs {
namespace {

constexpr std::size_t zero_subtrees_max = 4096;

std::unexpected<Error> invalid_file(const Cid& cid, std::string_view why) {
  return fail(ErrorCode::corrupt, "invalid UnixFS file at block {}: {}", cid.to_string(), why);
}

std::unexpected<Error> not_files(std::string_view what) {
  return fail(ErrorCode::unsupported, "{} is not a file or a folder; fetch it as a CAR (--car)",
              what);
}

std::unexpected<Error> scope_too_small() {
  return fail(ErrorCode::invalid_argument,
              "the scope leaves out contents, so it cannot be written as files; fetch it as a CAR "
              "(--car), or with the scope 'all'");
}

ipld::SeenKey key_of_name(std::uint64_t directory_serial, std::string_view name) {
  Bytes key;
  append_varint(key, directory_serial);
  append(key, as_bytes(name));
  return ipld::SeenKey::of(ipld::seen_name, key);
}

std::uint64_t claimed_bytes_of(const ipld::dag_pb::Node& node) {
  std::uint64_t bytes = 0;
  for (const ipld::dag_pb::Link& link : node.links)
    bytes = saturating_add(bytes, link.total_size.value_or(0));
  return bytes;
}

// For each link, how many of the node's links have its CID. Empty if they all differ.
std::vector<std::uint32_t> count_equal_links(const ipld::dag_pb::Node& node) {
  if (node.links.size() < 2) return {};
  boost::unordered_flat_map<Cid, std::uint32_t, std::hash<Cid>> by_cid(node.links.size());
  for (const ipld::dag_pb::Link& link : node.links) ++by_cid[link.cid];
  if (by_cid.size() == node.links.size()) return {};
  std::vector<std::uint32_t> counts;
  counts.reserve(node.links.size());
  for (const ipld::dag_pb::Link& link : node.links) counts.push_back(by_cid.at(link.cid));
  return counts;
}

template <std::size_t Size>
bool is_chunk_of_zeros(const Cid& cid, const storage::Found& found) {
  if (found.size != Size) return false;
  static const auto digest = ipld::sha256(Bytes(Size));
  return equal(cid.digest(), digest);
}

// A raw block that was not read is known by its CID, if it has the size of a usual chunk.
bool is_block_of_zeros(const Cid& cid, const storage::Found& found) {
  if (found.data) return is_all_zeros(found.view());
  return is_chunk_of_zeros<profile_v1.chunk_bytes>(cid, found) ||
         is_chunk_of_zeros<profile_v0.chunk_bytes>(cid, found) ||
         is_chunk_of_zeros<profile_sync.chunk_bytes>(cid, found);
}

}  // namespace

struct TreeReader::Parsed {
  ipld::dag_pb::Node node;
  // A raw block reads as a file's leaf, whose content is the visit's.
  Data data;
  bool is_raw = false;
  // File bytes in this block, and in and under it.
  std::uint64_t own_bytes = 0;
  std::uint64_t file_bytes = 0;
  // Of its own bytes.
  bool is_zeros = false;

  static Result<Parsed> from(const Cid& cid, const storage::Found& found) {
    if (cid.codec() != ipld::codec::dag_pb) {
      if (cid.codec() != ipld::codec::raw) return not_files("block " + cid.to_string());
      return Parsed{.is_raw = true,
                    .own_bytes = found.size,
                    .file_bytes = found.size,
                    .is_zeros = is_block_of_zeros(cid, found)};
    }
    Parsed parsed{.node = TRY(ipld::dag_pb::decode(found.view()))};
    if (!parsed.node.data) return not_files("block " + cid.to_string());
    parsed.data = TRY(decode(parsed.node));
    if (!parsed.data.is_file()) return parsed;

    if (parsed.data.block_sizes.size() != parsed.node.links.size()) {
      return invalid_file(cid, "it does not list a size for each chunk");
    }
    parsed.file_bytes = parsed.own_bytes = parsed.data.content.value_or(ByteView()).size();
    parsed.is_zeros = is_all_zeros(parsed.data.content.value_or(ByteView()));
    for (const std::uint64_t size : parsed.data.block_sizes) {
      parsed.file_bytes = saturating_add(parsed.file_bytes, size);
    }
    if (parsed.file_bytes == count_max) return invalid_file(cid, "its size is too large");
    return parsed;
  }
};

Result<bool> TreeReader::passes_over(const ipld::Step& step) {
  if (open_.empty() || open_.back().is_file || step.replayed) return false;
  return handler_->passes_over(open_.back().names.at(step.link_index), step.cid);
}

std::optional<std::uint64_t> TreeReader::size_in_place(const ipld::Step& step) {
  if (open_.empty() || step.replayed || step.filter || step.cid.codec() != ipld::codec::raw ||
      ipld::needs_block(step))
    return std::nullopt;
  const Open& parent = open_.back();
  if (!parent.is_file) return handler_->size_if_right(parent.names.at(step.link_index), step.cid);
  if (!handler_->is_file_right()) return std::nullopt;
  return parent.offsets.at(step.link_index + 1) - parent.offsets.at(step.link_index);
}

Result<bool> TreeReader::on_repeat(const ipld::Step& step) {
  if (open_.empty() || !open_.back().is_file || target_.bytes) return true;
  const auto zeros = zero_subtrees_.find(step.cid);
  const std::vector<std::uint64_t>& offsets = open_.back().offsets;
  const std::uint64_t start = offsets.at(step.link_index);
  if (zeros == zero_subtrees_.end() || zeros->second != offsets.at(step.link_index + 1) - start)
    return true;
  TRY(guard_.add({.zero_bytes = zeros->second}, 0));
  window_left_ -= zeros->second;
  TRY(handler_->file_zeros(start, zeros->second, nullptr));
  return false;
}

Result<void> TreeReader::on_block(const storage::Visit& visit) {
  const ipld::Step& step = *visit.step;
  const bool is_target = !reached_ && step.path_segments == target_.path_segments && !step.task;
  if (open_.empty() && !is_target) return keep(visit);
  reached_ = true;

  storage::Visit read = visit;
  if (step.cid.codec() != ipld::codec::raw) {
    TRY(keep(visit));
    if (!read.found.data) read.found = TRY(store_->load(step.cid));
  }
  const Parsed block = TRY(Parsed::from(step.cid, read.found));
  if (is_target) return read_entry({}, read, block);

  Open& parent = open_.back();
  if (parent.is_file) {
    const std::uint64_t start = parent.offsets.at(step.link_index);
    if (!block.data.is_file()) return invalid_file(step.cid, "a chunk is not file data");
    if (block.file_bytes != parent.offsets.at(step.link_index + 1) - start) {
      return invalid_file(step.cid, "a chunk's size is not the one that its parent lists");
    }
    return read_file_part(read, block, start, TRY(count(read, block, false)));
  }
  parent_serial_ = parent.directory_serial;
  const std::string name = std::move(parent.names.at(step.link_index));
  if (!name.empty()) return read_entry(name, read, block);
  TRY(Shard::open(block.node, block.data));
  return read_directory(block, parent_serial_, TRY(count(read, block, false)));
}

// Counts the block for the guard, and begins its place on the stack.
Result<TreeReader::Open> TreeReader::count(const storage::Visit& visit, const Parsed& block,
                                           bool is_entry) {
  const ipld::Step& step = *visit.step;
  // What lies before a restored cursor is not walked, so it cannot be called whole.
  Open open{.depth = step.depth, .is_entry = is_entry, .whole = !step.replayed};
  if (!visit.first) {
    open.copies = 0;
  } else if (!open_.empty()) {
    const Open& parent = open_.back();
    open.copies = parent.link_counts.empty()
                      ? parent.copies
                      : saturating_multiply(parent.copies, parent.link_counts.at(step.link_index));
  }
  if (visit.first) {
    guard_.add_distinct(visit.found.size);
    open.link_counts = count_equal_links(block.node);
  }
  TRY(guard_.add({.entries = is_entry ? 1U : 0U,
                  .bytes = block.is_zeros ? 0 : block.own_bytes,
                  .zero_bytes = block.is_zeros ? block.own_bytes : 0},
                 target_.bytes ? 0 : open.copies));
  return open;
}

Result<void> TreeReader::read_entry(std::string_view name, const storage::Visit& visit,
                                    const Parsed& block) {
  const Cid& cid = visit.step->cid;
  Open open = TRY(count(visit, block, true));
  if (block.data.is_file()) return read_file(name, visit, block, std::move(open));
  if (target_.bytes) return fail(ErrorCode::invalid_argument, "only a file has a range of bytes");
  if (block.data.is_directory()) {
    if (!visit.step->selector->is_whole_dag() && !block.node.links.empty()) {
      return scope_too_small();
    }
    if (name.empty() && open.whole) TRY(handler_->expect_bytes(claimed_bytes_of(block.node)));
    TRY(read_directory(block, ++directories_, std::move(open)));
    return handler_->begin_directory(name, block.data.attributes);
  }
  if (block.data.type != Type::symlink) return not_files("block " + cid.to_string());

  const std::string_view target = as_text(block.data.content.value_or(ByteView()));
  if (target.empty() || target.contains('\0') || !block.node.links.empty()) {
    return fail(ErrorCode::corrupt, "invalid symlink at block {}", cid.to_string());
  }
  return handler_->symlink(name, target, block.data.attributes);
}

Result<void> TreeReader::read_file(std::string_view name, const storage::Visit& visit,
                                   const Parsed& block, Open open) {
  // Each file loads its zeros once, so that the repo knows every file that holds them.
  if (!zero_subtrees_.empty()) zero_subtrees_ = {};
  window_ = {0, block.file_bytes};
  if (target_.bytes) {
    const ipld::Selector range(ipld::Selector::Matcher{target_.bytes});
    window_ = range.match(block.file_bytes).value_or(ipld::Match{0, 0});
    if (window_.from == window_.to && (block.file_bytes > 0 || target_.bytes->from > 0)) {
      return fail(ErrorCode::not_found, "the range lies outside the file, which has {} bytes",
                  block.file_bytes);
    }
  }
  window_left_ = window_.to - window_.from;
  TRY(guard_.check_file_size(window_left_));
  if (name.empty() && open.whole) TRY(handler_->expect_bytes(window_left_));
  TRY(handler_->begin_file(name, target_.bytes ? Cid() : visit.step->cid, window_left_,
                           block.data.attributes));
  return read_file_part(visit, block, 0, std::move(open));
}

Result<void> TreeReader::read_directory(const Parsed& block, std::uint64_t serial, Open open) {
  open.directory_serial = serial;
  std::optional<Shard> shard;
  if (block.data.type == Type::shard) shard = TRY(Shard::open(block.node, block.data));
  for (std::size_t at = 0; at < block.node.links.size(); ++at) {
    const std::string& name = open.names.emplace_back(
        shard ? shard->entry_name(at) : block.node.links[at].name.value_or(""));
    if (!shard || !name.empty()) TRY(claim_name(open, name));
  }
  open_.push_back(std::move(open));
  return {};
}

Result<void> TreeReader::claim_name(const Open& directory, const std::string& name) {
  if (!is_file_name(name)) {
    return fail(ErrorCode::unsafe_name, "refused the unsafe name {} in the DAG", quote(name));
  }
  // A second entry of one name could be written through the first, if that is a symlink.
  if (TRY(seen_->add(key_of_name(directory.directory_serial, name)))) return {};
  return fail(ErrorCode::unsafe_name, "refused the name {}, which occurs twice in one folder",
              quote(name));
}

Result<bool> TreeReader::has_sibling(std::string_view name) {
  return TRY(seen_->find(key_of_name(parent_serial_, name))).has_value();
}

Result<void> TreeReader::read_file_part(const storage::Visit& visit, const Parsed& block,
                                        std::uint64_t start, Open open) {
  TRY(write_content(visit, block, start));
  open.is_file = true;
  if (block.is_zeros) open.only_zeros = visit.step->cid;
  open.start = start;
  open.offsets.push_back(start + block.own_bytes);
  for (const std::uint64_t size : block.data.block_sizes) {
    open.offsets.push_back(open.offsets.back() + size);
  }
  open_.push_back(std::move(open));
  return {};
}

Result<void> TreeReader::write_content(const storage::Visit& visit, const Parsed& block,
                                       std::uint64_t start) {
  const std::uint64_t from = std::max(start, window_.from);
  const std::uint64_t to = std::max(from, std::min(start + block.own_bytes, window_.to));
  window_left_ -= to - from;
  const bool is_inside = start >= window_.from && start + block.own_bytes <= window_.to;
  if (block.is_zeros && is_inside && block.own_bytes > 0) {
    return handler_->file_zeros(start - window_.from, block.own_bytes,
                                block.is_raw ? &visit : nullptr);
  }
  if (block.is_raw && is_inside) return handler_->file_block(start - window_.from, visit);

  storage::Found found = visit.found;
  if (block.is_raw) {
    TRY(keep(visit));
    if (!found.data) found = TRY(store_->load(visit.step->cid));
  }
  if (from == to) return {};
  const ByteView content = block.data.content.value_or(found.view());
  return handler_->file_bytes(from - window_.from, content.subspan(from - start, to - from));
}

Result<void> TreeReader::on_gap(const ipld::Step& /*step*/) {
  had_gap_ = true;
  if (!open_.empty()) open_.back().whole = false;
  return {};
}

Result<void> TreeReader::on_leave(std::size_t depth) {
  while (!open_.empty() && open_.back().depth >= depth) {
    const Open open = std::move(open_.back());
    open_.pop_back();
    if (!open_.empty() && !open.whole) open_.back().whole = false;
    if (open.only_zeros.empty()) {
      if (!open_.empty()) open_.back().only_zeros = {};
    } else if (open.whole && zero_subtrees_.size() < zero_subtrees_max) {
      zero_subtrees_.emplace(open.only_zeros, open.offsets.back() - open.start);
    }
    if (open.is_entry) TRY(close(open));
  }
  return {};
}

Result<void> TreeReader::close(const Open& open) {
  if (!open.is_file) return handler_->end_directory(open.whole);
  if (open.whole && window_left_ != 0) return scope_too_small();
  return handler_->end_file(open.whole);
}

Result<void> TreeReader::finish() {
  if (!reached_ && !had_gap_) return not_files("what the path leads to");
  return {};
}

Result<void> TreeReader::keep(const storage::Visit& visit) {
  if (visit.fresh != nullptr) TRY(store_->keep(*visit.fresh));
  return {};
}

}  // namespace dagferry::unixfs
