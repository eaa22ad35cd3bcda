#include "unixfs/tree_reader.hpp"

#include "base/numbers.hpp"
#include "base/text.hpp"
#include "base/varint.hpp"
#include "unixfs/shard.hpp"

namespace dagferry::unixfs {
namespace {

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

bool is_safe_name(std::string_view name) {
  return !name.empty() && name != "." && name != ".." && !name.contains('/') &&
         !name.contains('\0');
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

  static Result<Parsed> from(const Cid& cid, const ipld::Found& found) {
    if (cid.codec() != ipld::codec::dag_pb) {
      if (cid.codec() != ipld::codec::raw) return not_files("block " + cid.to_string());
      return Parsed{.is_raw = true, .own_bytes = found.size, .file_bytes = found.size};
    }
    Parsed parsed{.node = TRY(ipld::dag_pb::decode(found.view()))};
    if (!parsed.node.data) return not_files("block " + cid.to_string());
    parsed.data = TRY(decode(parsed.node));
    if (!parsed.data.is_file()) return parsed;

    if (parsed.data.block_sizes.size() != parsed.node.links.size()) {
      return invalid_file(cid, "it does not list a size for each chunk");
    }
    parsed.file_bytes = parsed.own_bytes = parsed.data.content.value_or(ByteView()).size();
    for (const std::uint64_t size : parsed.data.block_sizes) {
      parsed.file_bytes = saturating_add(parsed.file_bytes, size);
    }
    if (parsed.file_bytes == count_max) return invalid_file(cid, "its size is too large");
    return parsed;
  }
};

Result<void> TreeReader::on_block(const ipld::Visit& visit) {
  const ipld::Step& step = *visit.step;
  const bool is_target = !reached_ && step.path_segments == target_.path_segments && !step.task;
  if (open_.empty() && !is_target) return keep(visit);
  reached_ = true;

  ipld::Visit read = visit;
  if (step.cid.codec() != ipld::codec::raw) {
    TRY(keep(visit));
    if (!read.found.data) read.found = TRY(store_->load(step.cid));
  }
  const Parsed block = TRY(Parsed::from(step.cid, read.found));
  if (is_target) return read_entry({}, read, block);

  const Open inner{.depth = step.depth, .whole = !step.retraced};
  Open& parent = open_.back();
  if (parent.is_file) {
    const std::uint64_t start = parent.offsets.at(step.link_index);
    if (!block.data.is_file()) return invalid_file(step.cid, "a chunk is not file data");
    if (block.file_bytes != parent.offsets.at(step.link_index + 1) - start) {
      return invalid_file(step.cid, "a chunk's size is not the one that its parent lists");
    }
    return read_file_part(read, block, start, inner);
  }
  const std::string name = std::move(parent.names.at(step.link_index));
  if (!name.empty()) return read_entry(name, read, block);
  TRY(Shard::open(block.node, block.data));
  return read_directory(block, parent.directory_serial, inner);
}

Result<void> TreeReader::read_entry(std::string_view name, const ipld::Visit& visit,
                                    const Parsed& block) {
  const Cid& cid = visit.step->cid;
  // What lies before a restored cursor is not walked, so it cannot be called whole.
  Open open{.depth = visit.step->depth,
            .is_entry = true,
            .whole = !visit.step->retraced,
            .attributes = block.data.attributes};
  if (block.data.is_file()) {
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
    TRY(handler_->begin_file(name, target_.bytes ? Cid() : cid, window_left_));
    return read_file_part(visit, block, 0, std::move(open));
  }
  if (target_.bytes) return fail(ErrorCode::invalid_argument, "only a file has a range of bytes");
  if (block.data.is_directory()) {
    if (!visit.step->selector->is_whole_dag() && !block.node.links.empty()) {
      return scope_too_small();
    }
    TRY(read_directory(block, ++directories_, std::move(open)));
    return handler_->begin_directory(name);
  }
  if (block.data.type != Type::symlink) return not_files("block " + cid.to_string());

  const std::string_view target = as_text(block.data.content.value_or(ByteView()));
  if (target.empty() || target.contains('\0') || !block.node.links.empty()) {
    return fail(ErrorCode::corrupt, "invalid symlink at block {}", cid.to_string());
  }
  return handler_->symlink(name, target, block.data.attributes);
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
  if (!is_safe_name(name)) {
    return fail(ErrorCode::unsafe_name, "refused the unsafe name {} in the DAG", quote(name));
  }
  // A second entry of one name could be written through the first, if that is a symlink.
  Bytes key;
  append_varint(key, directory.directory_serial);
  append(key, as_bytes(name));
  if (TRY(seen_->add(ipld::SeenKey::of(ipld::seen_name, key)))) return {};
  return fail(ErrorCode::unsafe_name, "refused the name {}, which occurs twice in one folder",
              quote(name));
}

Result<void> TreeReader::read_file_part(const ipld::Visit& visit, const Parsed& block,
                                        std::uint64_t start, Open open) {
  TRY(write_content(visit, block, start));
  open.is_file = true;
  open.offsets.push_back(start + block.own_bytes);
  for (const std::uint64_t size : block.data.block_sizes) {
    open.offsets.push_back(open.offsets.back() + size);
  }
  open_.push_back(std::move(open));
  return {};
}

Result<void> TreeReader::write_content(const ipld::Visit& visit, const Parsed& block,
                                       std::uint64_t start) {
  const std::uint64_t from = std::max(start, window_.from);
  const std::uint64_t to = std::max(from, std::min(start + block.own_bytes, window_.to));
  window_left_ -= to - from;
  const bool is_inside = start >= window_.from && start + block.own_bytes <= window_.to;
  if (block.is_raw && is_inside) return handler_->file_block(start - window_.from, visit);

  ipld::Found found = visit.found;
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
    if (open.is_entry) TRY(close(open));
  }
  return {};
}

Result<void> TreeReader::close(const Open& open) {
  if (!open.is_file) return handler_->end_directory(open.attributes, open.whole);
  if (open.whole && window_left_ != 0) return scope_too_small();
  return handler_->end_file(open.attributes, open.whole);
}

Result<void> TreeReader::finish() {
  if (!reached_ && !had_gap_) return not_files("what the path leads to");
  return {};
}

Result<void> TreeReader::keep(const ipld::Visit& visit) {
  if (visit.fresh != nullptr) TRY(store_->keep(*visit.fresh));
  return {};
}

}  // namespace dagferry::unixfs
