#include "ipld/value.hpp"

#include "base/numbers.hpp"
#include "base/text.hpp"

namespace dagferry::ipld {

Integer Integer::of(std::int64_t value) {
  return {value < 0, static_cast<std::uint64_t>(value < 0 ? -1 - value : value)};
}

std::optional<std::int64_t> Integer::to_int64() const {
  if (argument > count_max) return std::nullopt;
  const auto value = static_cast<std::int64_t>(argument);
  return negative ? -1 - value : value;
}

Value::Value() = default;
Value::Value(List value) : data_(std::move(value)) {}
Value::Value(Map value) : data_(std::move(value)) {}

Value Value::map_of(std::string key, Value value) {
  Map map;
  map.push_back({std::move(key), std::move(value)});
  return Value(std::move(map));
}

std::optional<std::int64_t> Value::as_int64() const {
  const auto* integer = as<Integer>();
  return integer != nullptr ? integer->to_int64() : std::nullopt;
}

const Value* Value::find(std::string_view key) const {
  const auto* map = as<Map>();
  return map != nullptr ? ipld::find(*map, key) : nullptr;
}

bool Value::operator==(const Value& other) const { return data_ == other.data_; }

const Value* find(const Map& map, std::string_view key) {
  const auto found = std::ranges::find(map, key, &MapEntry::key);
  return found == map.end() ? nullptr : &found->value;
}

std::vector<const MapEntry*> sorted_entries(const Map& map,
                                            bool (*less)(std::string_view, std::string_view)) {
  std::vector<const MapEntry*> entries;
  entries.reserve(map.size());
  for (const MapEntry& entry : map) entries.push_back(&entry);
  std::ranges::sort(entries, less, &MapEntry::key);
  return entries;
}

Result<void> check_unique_keys(const Map& map) {
  if (map.size() < 2) return {};
  const auto entries = sorted_entries(map, [](auto a, auto b) { return a < b; });
  const auto repeated = std::ranges::adjacent_find(entries, {}, &MapEntry::key);
  if (repeated == entries.end()) return {};
  return fail(ErrorCode::corrupt, "the map key {} is repeated",
              quote((*repeated)->key.substr(0, 64)));
}

}  // namespace dagferry::ipld
