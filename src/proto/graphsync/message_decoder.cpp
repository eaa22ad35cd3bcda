#include <boost/unordered/unordered_flat_map.hpp>

#include "base/limits.hpp"
#include "base/text.hpp"
#include "ipld/dag_cbor.hpp"
#include "proto/graphsync/message.hpp"

namespace dagferry::graphsync {
namespace {

using ipld::cbor::Kind;

// A request or a response counts as this many items, since it takes that much more memory.
constexpr std::size_t items_per_record = 4;

std::unexpected<Error> invalid(std::string_view why) { return fail(ErrorCode::corrupt, "{}", why); }

std::unexpected<Error> unknown(std::string_view what, std::string_view text) {
  return fail(ErrorCode::corrupt, "the {} {} is unknown", what, quote(text.substr(0, 32)));
}

class Decoder {
 public:
  // The message's blocks are appended to `blocks`.
  Decoder(const SharedBytes& frame, std::vector<ipld::Block::Unhashed>& blocks)
      : frame_(&frame), reader_(frame.view()), blocks_(&blocks) {}

  Result<Message> decode() && {
    if (TRY(reader_.expect(Kind::map)).number != 1 || TRY(reader_.text()) != "gs2") {
      return invalid("it is not GraphSync 2");
    }
    TRY(read_fields([this](std::string_view key) -> Result<void> {
      if (key == "blk") return read_list(1, [this] { return read_block(); });
      if (key == "req") return read_list(items_per_record, [this] { return read_request(); });
      if (key == "rsp") return read_list(items_per_record, [this] { return read_response(); });
      return unknown("field", key);
    }));
    TRY(reader_.finish());
    return std::move(message_);
  }

 private:
  Result<std::size_t> read_head(Kind kind, std::size_t items_each) {
    const std::size_t count = TRY(reader_.expect(kind)).number;
    if (count * items_each > items_left_) return invalid("it has too many items");
    items_left_ -= count * items_each;
    return count;
  }

  Result<void> read_list(std::size_t items_each, const auto& read_element) {
    for (std::size_t left = TRY(read_head(Kind::list, items_each)); left > 0; --left) {
      TRY(read_element());
    }
    return {};
  }

  Result<void> read_fields(const auto& read_field) {
    std::vector<std::string_view> keys;
    for (std::size_t left = TRY(reader_.expect(Kind::map)).number; left > 0; --left) {
      const std::string_view key = TRY(reader_.text());
      if (std::ranges::find(keys, key) != keys.end()) return invalid("a field is repeated");
      keys.push_back(key);
      TRY(read_field(key));
    }
    return {};
  }

  Result<void> read_pair() {
    if (TRY(reader_.expect(Kind::list)).number == 2) return {};
    return invalid("a block or an entry is not a pair");
  }

  Result<void> read_block() {
    TRY(read_pair());
    const auto prefix = TRY(ipld::Prefix::decode(TRY(reader_.expect(Kind::bytes)).payload));
    const ByteView data = TRY(reader_.expect(Kind::bytes)).payload;
    blocks_->push_back({prefix, frame_->share(data)});
    return {};
  }

  Result<void> read_request() {
    Request& request = message_.requests.emplace_back();
    int required = 0;
    TRY(read_fields([&](std::string_view key) -> Result<void> {
      if (key == "id" || key == "type") ++required;
      if (key == "id") return read_id(request.id);
      if (key == "ext") return read_extensions(request.extensions);
      if (key == "type") {
        request.type = static_cast<Request::Type>(TRY(read_letter("request type", "ncu")));
      } else if (key == "root") {
        request.root = TRY(reader_.link());
      } else if (key == "sel") {
        request.selector = TRY(read_value());
      } else if (key == "pri") {
        request.priority = static_cast<std::int32_t>(
            std::clamp<std::int64_t>(TRY(reader_.integer()), INT32_MIN, INT32_MAX));
      } else {
        return unknown("field", key);
      }
      return {};
    }));
    return required == 2 ? Result<void>() : invalid("a request lacks its ID or its type");
  }

  Result<void> read_response() {
    Response& response = message_.responses.emplace_back();
    int required = 0;
    TRY(read_fields([&](std::string_view key) -> Result<void> {
      if (key == "reqid" || key == "stat") ++required;
      if (key == "reqid") return read_id(response.id);
      if (key == "stat") return read_status(response.status);
      if (key == "ext") return read_extensions(response.extensions);
      if (key == "meta") return read_list(1, [&] { return read_entry(response.entries); });
      return unknown("field", key);
    }));
    return required == 2 ? Result<void>() : invalid("a response lacks its ID or its status");
  }

  Result<void> read_entry(std::vector<Entry>& entries) {
    TRY(read_pair());
    Cid cid = TRY(reader_.link());
    const auto action = static_cast<Action>(TRY(read_letter("link action", "pdms")));
    entries.push_back({std::move(cid), action});
    return {};
  }

  Result<void> read_status(Status& status) {
    const std::int64_t code = TRY(reader_.integer());
    if ((code < 10 || code > 15) && code != 20 && code != 21 && (code < 30 || code > 35)) {
      return unknown("status", std::to_string(code));
    }
    status = static_cast<Status>(code);
    return {};
  }

  Result<char> read_letter(std::string_view what, std::string_view letters) {
    const std::string_view text = TRY(reader_.text());
    if (text.size() != 1 || !letters.contains(text)) return unknown(what, text);
    return text.front();
  }

  Result<void> read_id(WireId& id) {
    const ByteView bytes = TRY(reader_.expect(Kind::bytes)).payload;
    if (bytes.size() != id.size()) return invalid("a request ID does not have 16 bytes");
    std::ranges::copy(bytes, id.begin());
    return {};
  }

  Result<void> read_extensions(Extensions& extensions) {
    for (std::size_t left = TRY(read_head(Kind::map, 1)); left > 0; --left) {
      const std::string_view name = TRY(reader_.text());
      if (!extensions.emplace(name, TRY(read_value())).second) {
        return invalid("an extension is repeated");
      }
    }
    return {};
  }

  // Checks a value, and keeps it in its compact form.
  Result<DagCbor> read_value() {
    const ByteView start = reader_.rest();
    TRY(ipld::dag_cbor::read(reader_, items_left_));
    return to_bytes(start.first(start.size() - reader_.rest().size()));
  }

  const SharedBytes* frame_;
  ipld::cbor::Reader reader_;
  std::vector<ipld::Block::Unhashed>* blocks_;
  std::size_t items_left_ = limits::value_items;
  Message message_;
};

void attach_blocks(Message& message, std::size_t frame_bytes,
                   std::span<Result<ipld::Block>> blocks) {
  boost::unordered_flat_map<Cid, std::shared_ptr<const ipld::Block>, std::hash<Cid>> by_cid(
      blocks.size());
  for (Result<ipld::Block>& block : blocks) {
    // A block that we cannot hash counts as not sent. Only a walk that needs it then fails.
    if (!block) continue;
    auto shared = std::make_shared<const ipld::Block>(*std::move(block));
    by_cid.emplace(shared->cid(), shared);
  }
  std::size_t block_bytes = 0;
  for (Response& response : message.responses) {
    for (Entry& entry : response.entries) {
      const auto found = by_cid.find(entry.cid);
      if (entry.action != Action::present || found == by_cid.end()) continue;
      if (found->second.use_count() == 1) response.wire_bytes += found->second->data().size();
      entry.block = found->second;
    }
    block_bytes += response.wire_bytes;
  }
  for (Response& response : message.responses) {
    response.wire_bytes += (frame_bytes - block_bytes) / message.responses.size();
    response.plain_bytes = response.wire_bytes;
  }
}

}  // namespace

std::vector<Result<Message>> decode_messages(std::span<const SharedBytes> frames) {
  std::vector<Result<Message>> messages;
  std::vector<ipld::Block::Unhashed> unhashed;
  std::vector<std::size_t> ends{0};
  for (const SharedBytes& frame : frames) {
    Result<Message>& message = messages.emplace_back(Decoder(frame, unhashed).decode());
    if (!message) {
      unhashed.resize(ends.back());
      message = fail(ErrorCode::protocol, "the peer sent a malformed GraphSync message: {}",
                     message.error().message);
    }
    ends.push_back(unhashed.size());
  }
  std::vector<Result<ipld::Block>> blocks = ipld::Block::hash_each(std::move(unhashed));
  for (std::size_t at = 0; at < frames.size(); ++at) {
    if (!messages[at]) continue;
    attach_blocks(*messages[at], frames[at].size(),
                  std::span(blocks).subspan(ends[at], ends[at + 1] - ends[at]));
  }
  return messages;
}

Result<Message> decode_message(const SharedBytes& frame) {
  return std::move(decode_messages({&frame, 1}).front());
}

}  // namespace dagferry::graphsync
