#include "ipld/dag_cbor.hpp"

#include "base/limits.hpp"

namespace dagferry::ipld::dag_cbor {
namespace {

Result<Value> read_nested(cbor::Reader& reader, std::size_t& items_left, std::size_t depth);

Result<Value> read_container(cbor::Reader& reader, const cbor::Item& head, std::size_t& items_left,
                             std::size_t depth) {
  if (depth >= limits::value_nesting) {
    return fail(ErrorCode::limit, "CBOR is nested more than {} deep", limits::value_nesting);
  }
  if (head.number > items_left) return fail(ErrorCode::limit, "CBOR has too many items");
  items_left -= head.number;

  if (head.kind == cbor::Kind::list) {
    List list;
    list.reserve(head.number);
    while (list.size() < head.number) {
      list.push_back(TRY(read_nested(reader, items_left, depth + 1)));
    }
    return Value(std::move(list));
  }
  Map map;
  map.reserve(head.number);
  while (map.size() < head.number) {
    std::string key(TRY(reader.text()));
    Value value = TRY(read_nested(reader, items_left, depth + 1));
    map.push_back({std::move(key), std::move(value)});
  }
  TRY(check_unique_keys(map));
  return Value(std::move(map));
}

Result<Value> read_nested(cbor::Reader& reader, std::size_t& items_left, std::size_t depth) {
  const cbor::Item item = TRY(reader.next());
  switch (item.kind) {
    case cbor::Kind::null:
      return Value();
    case cbor::Kind::boolean:
      return Value(item.number != 0);
    case cbor::Kind::integer:
      return Value(Integer{item.negative, item.number});
    case cbor::Kind::real:
      return Value(item.real);
    case cbor::Kind::text:
      return Value(std::string(as_text(item.payload)));
    case cbor::Kind::bytes:
      return Value(to_bytes(item.payload));
    case cbor::Kind::link:
      return Value(TRY(Cid::from_bytes(item.payload)));
    default:
      return read_container(reader, item, items_left, depth);
  }
}

}  // namespace

Result<Value> read(cbor::Reader& reader, std::size_t& items_left) {
  return read_nested(reader, items_left, 0);
}

Result<Value> decode(ByteView bytes) {
  cbor::Reader reader(bytes);
  std::size_t items_left = limits::value_items;
  Value value = TRY(read(reader, items_left));
  TRY(reader.finish());
  return value;
}

void write(Bytes& out, const Value& value) {
  if (const auto* map = value.as<Map>()) {
    cbor::begin_map(out, map->size());
    for (const MapEntry* entry : sorted_entries(*map, cbor::key_less)) {
      cbor::write_text(out, entry->key);
      write(out, entry->value);
    }
  } else if (const auto* list = value.as<List>()) {
    cbor::begin_list(out, list->size());
    for (const Value& element : *list) write(out, element);
  } else if (const auto* boolean = value.as<bool>()) {
    cbor::write_boolean(out, *boolean);
  } else if (const auto* integer = value.as<Integer>()) {
    cbor::write_integer(out, *integer);
  } else if (const auto* real = value.as<double>()) {
    cbor::write_real(out, *real);
  } else if (const auto* text = value.as<std::string>()) {
    cbor::write_text(out, *text);
  } else if (const auto* bytes = value.as<Bytes>()) {
    cbor::write_bytes(out, *bytes);
  } else if (const auto* link = value.as<Cid>()) {
    cbor::write_link(out, *link);
  } else {
    cbor::write_null(out);
  }
}

Bytes encode(const Value& value) {
  Bytes out;
  write(out, value);
  return out;
}

}  // namespace dagferry::ipld::dag_cbor
