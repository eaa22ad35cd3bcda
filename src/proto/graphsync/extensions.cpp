#include "proto/graphsync/extensions.hpp"

#include "base/limits.hpp"
#include "base/text.hpp"
#include "ipld/dag_cbor.hpp"
#include "net/proof.hpp"

namespace dagferry::graphsync {
namespace {

using ipld::List;
using ipld::Value;

constexpr std::string_view own_prefix = "dagferry/";
constexpr std::size_t reason_bytes_max = 1024;

std::optional<Value> find_value(const Extensions& extensions, std::string_view name) {
  const auto found = extensions.find(name);
  if (found == extensions.end()) return std::nullopt;
  return ipld::dag_cbor::decode(found->second).value_or(Value());
}

std::unexpected<Error> malformed(std::string_view name) {
  return fail(ErrorCode::invalid_argument, "the extension {} is malformed", name);
}

Result<std::vector<Cid>> read_links(const Value& value, std::string_view name) {
  if (value.as<List>() == nullptr) return malformed(name);
  std::vector<Cid> links;
  for (const Value& link : *value.as<List>()) {
    if (link.as<Cid>() == nullptr) return malformed(name);
    links.push_back(*link.as<Cid>());
  }
  return links;
}

Result<std::vector<std::uint32_t>> read_turns(const Value& value, std::string_view name) {
  if (value.as<List>() == nullptr) return malformed(name);
  std::vector<std::uint32_t> turns;
  for (const Value& turn : *value.as<List>()) {
    const std::int64_t edge = turn.as_int64().value_or(-1);
    if (edge < 0 || edge > UINT32_MAX) return malformed(name);
    turns.push_back(static_cast<std::uint32_t>(edge));
  }
  return turns;
}

Result<ipld::Cursor> read_start(const Value& value) {
  ipld::Cursor cursor;
  const Value* loads = value.find("loads");
  const std::int64_t load_count = loads != nullptr ? loads->as_int64().value_or(-1) : 0;
  const Value* bytes = value.find("bytes");
  const std::int64_t byte_count = bytes != nullptr ? bytes->as_int64().value_or(-1) : 0;
  const Value* links = value.find("links");
  const Value* path = value.find("path");
  if (load_count < 0 || byte_count < 0 || (links == nullptr) == (path == nullptr)) {
    return malformed(extension::start_at);
  }
  cursor.covered = {static_cast<std::uint64_t>(load_count), static_cast<std::uint64_t>(byte_count)};
  if (links != nullptr) {
    cursor.links = TRY(read_links(*links, extension::start_at));
    return cursor;
  }
  cursor.link_indexes = TRY(read_turns(*path, extension::start_at));
  return cursor;
}

std::string find_text(const Value& map, std::string_view key) {
  const Value* field = map.find(key);
  if (field == nullptr || field->as<std::string>() == nullptr) return {};
  return field->as<std::string>()->substr(0, reason_bytes_max);
}

Skipped read_skipped(const Value& reason) {
  const Value* entries = reason.find("skipped");
  const Value* count = reason.find("skipped_count");
  if (entries == nullptr || entries->as<List>() == nullptr || count == nullptr) return {};
  Skipped skipped;
  for (const Value& entry : *entries->as<List>()) {
    if (skipped.entries.size() == limits::missing_links_listed) break;
    const Value* path = entry.find("path");
    if (path == nullptr || path->as<Bytes>() == nullptr) return {};
    skipped.entries.push_back(
        {std::string(as_text(*path->as<Bytes>())), escape(find_text(entry, "reason"))});
  }
  skipped.count = static_cast<std::uint64_t>(
      std::max<std::int64_t>(count->as_int64().value_or(0), std::ssize(skipped.entries)));
  return skipped;
}

}  // namespace

DagCbor encode_flag(bool value) { return ipld::dag_cbor::encode(Value(value)); }

std::optional<bool> find_flag(const Extensions& extensions, std::string_view name) {
  const auto value = find_value(extensions, name);
  if (!value || value->as<bool>() == nullptr) return std::nullopt;
  return *value->as<bool>();
}

DagCbor encode_rate(std::uint64_t rate) {
  return ipld::dag_cbor::encode(Value(ipld::Integer{false, rate}));
}

std::optional<std::uint64_t> find_rate(const Extensions& extensions) {
  const auto value = find_value(extensions, extension::rate);
  const auto* rate = value ? value->as<ipld::Integer>() : nullptr;
  if (rate == nullptr || rate->negative) return std::nullopt;
  return rate->argument;
}

DagCbor encode_start(const ipld::Cursor& cursor) {
  List steps;
  for (const std::uint32_t turn : cursor.link_indexes) steps.push_back(Value::integer(turn));
  for (const Cid& link : cursor.links) steps.emplace_back(link);
  return ipld::dag_cbor::encode(
      Value(ipld::Map{{"loads", Value(ipld::Integer{false, cursor.covered.loads})},
                      {"bytes", Value(ipld::Integer{false, cursor.covered.bytes})},
                      {cursor.links.empty() ? "path" : "links", Value(std::move(steps))}}));
}

Result<void> RequestOptions::read(const Extensions& extensions) {
  skip_repeats = find_flag(extensions, extension::skip_repeats).value_or(false);
  if (const auto cids = find_value(extensions, extension::do_not_send_cids)) {
    const std::vector<Cid> links = TRY(read_links(*cids, extension::do_not_send_cids));
    do_not_send.insert(links.begin(), links.end());
  }
  if (const auto first = find_value(extensions, extension::do_not_send_first)) {
    const auto count = first->as_int64();
    if (!count) return malformed(extension::do_not_send_first);
    do_not_send_first = static_cast<std::uint64_t>(std::max<std::int64_t>(*count, 0));
  }
  // We never suppress duplicates across requests, so the key needs no more than a check.
  const auto key = find_value(extensions, extension::dedup_by_key);
  if (key && key->as<std::string>() == nullptr) return malformed(extension::dedup_by_key);
  if (extensions.contains(extension::rate) && !find_rate(extensions))
    return malformed(extension::rate);
  if (const auto position = find_value(extensions, extension::start_at)) {
    start = TRY(read_start(*position));
  }
  return {};
}

std::uint64_t skipped_loads(const Extensions& standard, const Extensions& own) {
  Extensions both;
  if (const auto first = standard.find(extension::do_not_send_first); first != standard.end())
    both.insert(*first);
  if (const auto start = own.find(extension::start_at); start != own.end()) both.insert(*start);
  RequestOptions options;
  if (!options.read(both)) return 0;
  return options.start ? options.start->covered.loads : options.do_not_send_first;
}

Extensions confirmations(const Extensions& announced) {
  Extensions confirmed;
  if (announced.contains(extension::start_at)) confirmed[extension::start_at] = encode_flag(true);
  if (find_rate(announced)) confirmed[extension::rate] = encode_flag(true);
  for (const char* name : {extension::pause, extension::skip_repeats}) {
    if (find_flag(announced, name) == true) confirmed[name] = encode_flag(true);
  }
  return confirmed;
}

std::optional<Reason> Reason::find(const Extensions& extensions) {
  const auto value = find_value(extensions, extension::reason);
  if (!value || value->as<ipld::Map>() == nullptr) return std::nullopt;
  return Reason{escape(find_text(*value, "code")), escape(find_text(*value, "message")),
                read_skipped(*value)};
}

void Reason::add_to(Extensions& extensions) const {
  ipld::Map fields{{"code", Value(code)}, {"message", Value(message.substr(0, reason_bytes_max))}};
  if (skipped.count > 0) {
    List entries;
    for (const SkippedEntry& entry : skipped.entries) {
      entries.emplace_back(ipld::Map{{"path", Value(to_bytes(as_bytes(entry.path)))},
                                     {"reason", Value(entry.reason)}});
    }
    fields.push_back({"skipped", Value(std::move(entries))});
    fields.push_back({"skipped_count", Value(ipld::Integer{false, skipped.count})});
  }
  extensions[extension::reason] = ipld::dag_cbor::encode(Value(std::move(fields)));
}

bool is_retryable(const Reason& reason) {
  return std::ranges::any_of(
      std::array{ErrorCode::timeout, ErrorCode::disconnected, ErrorCode::busy},
      [&](ErrorCode code) { return reason.code == to_string(code); });
}

Subrequest Subrequest::find(const Extensions& extensions, std::string_view from,
                            std::string_view to) {
  const auto value = find_value(extensions, extension::subrequests);
  if (!value) return {};
  const Value* channel = value->find("channel");
  const Value* path = value->find("path");
  if (channel == nullptr || path == nullptr) {
    const std::string token = find_text(*value, "token");
    return {token.empty() ? find_text(*value, "proof") : net::prove(token, from, to)};
  }
  const auto* id = channel->as<ipld::Integer>();
  auto turns = read_turns(*path, extension::subrequests);
  if (id == nullptr || id->negative || !turns || turns->size() > limits::cursor_turns) return {};
  return {"", id->argument, *std::move(turns)};
}

void Subrequest::add_to(Extensions& extensions) const {
  ipld::Map fields;
  if (channel) {
    List turns;
    for (const std::uint32_t turn : path) turns.push_back(Value::integer(turn));
    fields = {{"path", Value(std::move(turns))},
              {"channel", Value(ipld::Integer{false, *channel})}};
  } else if (!proof.empty()) {
    fields = {{"proof", Value(proof)}};
  }
  if (!fields.empty())
    extensions[extension::subrequests] = ipld::dag_cbor::encode(Value(std::move(fields)));
}

Extensions take_own(Extensions& extensions) {
  Extensions own;
  auto next = extensions.lower_bound(own_prefix);
  while (next != extensions.end() && next->first.starts_with(own_prefix)) {
    own.insert(extensions.extract(next++));
  }
  return own;
}

Result<void> check_sendable(const Extensions& extensions) {
  std::size_t size = 0;
  for (const auto& [name, value] : extensions) {
    size += name.size() + value.size() + 8;
    if (name.starts_with(own_prefix)) {
      return fail(ErrorCode::invalid_argument, "the extension name {} is reserved", quote(name));
    }
    if (const auto decoded = ipld::dag_cbor::decode(value); !decoded) {
      return fail(ErrorCode::invalid_argument, "the extension {} is not DAG-CBOR: {}", quote(name),
                  decoded.error().message);
    }
  }
  if (size <= limits::extension_bytes) return {};
  return fail(ErrorCode::invalid_argument, "extensions may take {} in one message, not {}",
              format_size(limits::extension_bytes), format_size(size));
}

}  // namespace dagferry::graphsync
