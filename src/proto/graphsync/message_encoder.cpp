#include "base/varint.hpp"
#include "ipld/cbor.hpp"
#include "proto/graphsync/message.hpp"

namespace dagferry::graphsync {
namespace {

namespace cbor = ipld::cbor;

// A smaller block is cheaper to copy than to keep as a piece of its own.
constexpr std::size_t shared_block_bytes_min = 64 << 10;

std::size_t count_true(std::initializer_list<bool> conditions) {
  return static_cast<std::size_t>(std::ranges::count(conditions, true));
}

Bytes begin_message(std::size_t field_count) {
  Bytes out;
  cbor::begin_map(out, 1);
  cbor::write_text(out, "gs2");
  cbor::begin_map(out, field_count);
  return out;
}

// The first piece is `head`, after the length of everything.
Frame make_frame(const Bytes& head, std::vector<SharedBytes> rest = {}) {
  std::size_t size = 0;
  for (const SharedBytes& piece : rest) size += piece.size();
  Bytes first;
  append_varint(first, head.size() + size);
  append(first, head);
  size += first.size();
  rest.insert(rest.begin(), SharedBytes(std::move(first)));
  return {std::move(rest), size};
}

void write_extensions(Bytes& out, const Extensions& extensions) {
  if (extensions.empty()) return;
  std::vector<std::string_view> names;
  for (const auto& extension : extensions) names.emplace_back(extension.first);
  std::ranges::sort(names, cbor::key_less);
  cbor::write_text(out, "ext");
  cbor::begin_map(out, names.size());
  for (const std::string_view name : names) {
    cbor::write_text(out, name);
    append(out, extensions.find(name)->second);
  }
}

void write_letter(Bytes& out, char letter) { cbor::write_text(out, {&letter, 1}); }

}  // namespace

Frame encode_empty_message() { return make_frame(begin_message(0)); }

Frame encode_request(const Request& request) {
  Bytes out = begin_message(1);
  cbor::write_text(out, "req");
  cbor::begin_list(out, 1);
  cbor::begin_map(out, 2 + count_true({!request.extensions.empty(), request.priority != 0,
                                       !request.selector.empty(), !request.root.empty()}));
  cbor::write_text(out, "id");
  cbor::write_bytes(out, request.id);
  write_extensions(out, request.extensions);
  if (request.priority != 0) {
    cbor::write_text(out, "pri");
    cbor::write_integer(out, ipld::Integer::of(request.priority));
  }
  if (!request.selector.empty()) {
    cbor::write_text(out, "sel");
    append(out, request.selector);
  }
  if (!request.root.empty()) {
    cbor::write_text(out, "root");
    cbor::write_link(out, request.root);
  }
  cbor::write_text(out, "type");
  write_letter(out, std::to_underlying(request.type));
  return make_frame(out);
}

void ResponseWriter::add_entry(const Cid& cid, Action action) {
  ++entry_count_;
  cbor::begin_list(entries_, 2);
  cbor::write_link(entries_, cid);
  write_letter(entries_, std::to_underlying(action));
}

void ResponseWriter::add_block(const Cid& cid, const SharedBytes& data) {
  ++block_count_;
  cbor::begin_list(blocks_, 2);
  cbor::write_bytes(blocks_, ipld::Prefix::of(cid).encode());
  cbor::begin_bytes(blocks_, data.size());
  if (data.size() < shared_block_bytes_min) return append(blocks_, data.view());
  seal(Buffer::copy_of(blocks_));
  blocks_.clear();
  seal(data);
}

void ResponseWriter::seal(SharedBytes piece) {
  sealed_bytes_ += piece.size();
  sealed_.push_back(std::move(piece));
}

Frame ResponseWriter::finish(const WireId& id, Status status, const Extensions& extensions) {
  Bytes head = begin_message(block_count_ > 0 ? 2 : 1);
  if (block_count_ > 0) {
    cbor::write_text(head, "blk");
    cbor::begin_list(head, block_count_);
  }
  Bytes tail = std::move(blocks_);
  cbor::write_text(tail, "rsp");
  cbor::begin_list(tail, 1);
  cbor::begin_map(tail, 2 + count_true({!extensions.empty(), entry_count_ > 0}));
  write_extensions(tail, extensions);
  if (entry_count_ > 0) {
    cbor::write_text(tail, "meta");
    cbor::begin_list(tail, entry_count_);
    append(tail, entries_);
  }
  cbor::write_text(tail, "stat");
  cbor::write_integer(tail, ipld::Integer::of(std::to_underlying(status)));
  cbor::write_text(tail, "reqid");
  cbor::write_bytes(tail, id);
  // The budget counts a message's size, so it should hold no spare room while it waits.
  seal(Buffer::copy_of(tail));
  return make_frame(head, std::exchange(*this, {}).sealed_);
}

}  // namespace dagferry::graphsync
