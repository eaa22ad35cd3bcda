#include "proto/graphsync/extensions.hpp"

#include "base/limits.hpp"
#include "base/numbers.hpp"
#include "base/text.hpp"
#include "net/proof.hpp"

namespace dagferry::graphsync {
namespace {

using ipld::find_field;
using ipld::List;
using ipld::to_value;
using ipld::Value;

constexpr std::string_view own_prefix = "dagferry/";
constexpr std::size_t reason_bytes_max = 1024;

std::optional<Value> find_value(const Extensions& extensions, std::string_view name) {
  const auto found = extensions.find(name);
  if (found == extensions.end()) return std::nullopt;
  return ipld::dag_cbor::decode(found->second).value_or(Value());
}

template <typename T>
std::optional<T> find_as(const Extensions& extensions, std::string_view name) {
  const std::optional<Value> value = find_value(extensions, name);
  T found{};
  return value && from_value(*value, found) ? std::optional(std::move(found)) : std::nullopt;
}

std::unexpected<Error> malformed(std::string_view name) {
  return fail(ErrorCode::invalid_argument, "the extension {} is malformed", name);
}

// Empty or zero if it is absent.
template <typename T>
Result<T> read_extension(const Extensions& extensions, std::string_view name) {
  std::optional<T> found = find_as<T>(extensions, name);
  if (!found && extensions.contains(name)) return malformed(name);
  return std::move(found).value_or(T());
}

Result<ipld::Cursor> read_start(const Value& value) {
  const auto read = [&value](std::string_view key, auto& member) {
    return value.find(key) == nullptr || from_value(*value.find(key), member);
  };
  ipld::Cursor cursor;
  const bool is_sound = (value.find("links") == nullptr) != (value.find("path") == nullptr) &&
                        read("links", cursor.links) && read("path", cursor.link_indexes) &&
                        read("loads", cursor.covered.loads) && read("bytes", cursor.covered.bytes);
  if (is_sound && std::max(cursor.covered.loads, cursor.covered.bytes) <= count_max) return cursor;
  return malformed(extension::start_at);
}

std::string find_text(const Value& map, std::string_view key) {
  return find_field<std::string>(map, key).value_or("").substr(0, reason_bytes_max);
}

Skipped read_skipped(const Value& reason) {
  const Value* entries = reason.find("skipped");
  const Value* count = reason.find("skipped_count");
  if (entries == nullptr || entries->as<List>() == nullptr || count == nullptr) return {};
  Skipped skipped;
  for (const Value& entry : *entries->as<List>()) {
    if (skipped.entries.size() == limits::missing_links_listed) break;
    const auto path = find_field<Bytes>(entry, "path");
    if (!path) return {};
    skipped.entries.push_back({std::string(as_text(*path)), escape(find_text(entry, "reason"))});
  }
  skipped.count = static_cast<std::uint64_t>(
      std::max<std::int64_t>(count->as_int64().value_or(0), std::ssize(skipped.entries)));
  return skipped;
}

}  // namespace

std::optional<bool> find_flag(const Extensions& extensions, std::string_view name) {
  return find_as<bool>(extensions, name);
}

std::optional<std::uint64_t> find_rate(const Extensions& extensions) {
  return find_as<std::uint64_t>(extensions, extension::rate);
}

std::optional<std::uint64_t> find_link_rate(const Extensions& extensions) {
  return find_as<std::uint64_t>(extensions, extension::zstd);
}

DagCbor encode_start(const ipld::Cursor& cursor) {
  ipld::MapEntry place{"path", to_value(cursor.link_indexes)};
  if (!cursor.links.empty()) place = {"links", to_value(cursor.links)};
  return ipld::dag_cbor::encode(Value(ipld::Map{{"loads", to_value(cursor.covered.loads)},
                                                {"bytes", to_value(cursor.covered.bytes)},
                                                place}));
}

Result<void> RequestOptions::read(const Extensions& extensions) {
  skip_repeats = find_flag(extensions, extension::skip_repeats).value_or(false);
  const auto cids = TRY(read_extension<std::vector<Cid>>(extensions, extension::do_not_send_cids));
  do_not_send.insert(cids.begin(), cids.end());
  const auto first = TRY(read_extension<std::int64_t>(extensions, extension::do_not_send_first));
  do_not_send_first = static_cast<std::uint64_t>(std::max<std::int64_t>(first, 0));
  // We never suppress duplicates across requests, so the key needs no more than a check.
  TRY(read_extension<std::string>(extensions, extension::dedup_by_key));
  TRY(read_extension<std::uint64_t>(extensions, extension::rate));
  if (const auto position = find_value(extensions, extension::start_at))
    start = TRY(read_start(*position));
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
  if (announced.contains(extension::start_at)) confirmed[extension::start_at] = encode_value(true);
  if (find_rate(announced)) confirmed[extension::rate] = encode_value(true);
  if (find_link_rate(announced)) confirmed[extension::zstd] = encode_value(true);
  for (const char* name : {extension::pause, extension::skip_repeats}) {
    if (find_flag(announced, name) == true) confirmed[name] = encode_value(true);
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
    fields.push_back({"skipped_count", to_value(skipped.count)});
  }
  extensions[extension::reason] = ipld::dag_cbor::encode(Value(std::move(fields)));
}

bool is_retryable(const Reason& reason) {
  return reason.is(ErrorCode::timeout) || reason.is(ErrorCode::disconnected) ||
         reason.is(ErrorCode::busy);
}

Subrequest Subrequest::find(const Extensions& extensions, std::string_view from,
                            std::string_view to) {
  const auto value = find_value(extensions, extension::subrequests);
  if (!value) return {};
  if (value->find("channel") == nullptr || value->find("path") == nullptr) {
    const std::string token = find_text(*value, "token");
    return {token.empty() ? find_text(*value, "proof") : net::prove(token, from, to)};
  }
  const auto channel = find_field<std::uint64_t>(*value, "channel");
  auto path = find_field<std::vector<std::uint32_t>>(*value, "path");
  if (!channel || !path || path->size() > limits::cursor_turns) return {};
  return {"", channel, *std::move(path)};
}

void Subrequest::add_to(Extensions& extensions) const {
  if (!channel && proof.empty()) return;
  ipld::Map fields{{"proof", Value(proof)}};
  if (channel) fields = {{"path", to_value(path)}, {"channel", to_value(channel)}};
  extensions[extension::subrequests] = ipld::dag_cbor::encode(Value(fields));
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
