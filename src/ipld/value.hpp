#pragma once

#include <optional>
#include <string>
#include <variant>

#include "ipld/cid.hpp"

namespace dagferry::ipld {

// CBOR's range, from -2^64 to 2^64 - 1. A negative integer is -1 - `argument`.
struct Integer {
  bool negative = false;
  std::uint64_t argument = 0;

  static Integer of(std::int64_t value);
  [[nodiscard]] std::optional<std::int64_t> to_int64() const;
  bool operator==(const Integer&) const = default;
};

class Value;
struct MapEntry;
using List = std::vector<Value>;
// In the order of the encoded bytes, because a walk follows that order.
using Map = std::vector<MapEntry>;

// A node of the IPLD data model. Strings need not be UTF-8.
class Value {
 public:
  Value();
  explicit Value(bool value);
  explicit Value(Integer value);
  explicit Value(double value);
  explicit Value(std::string value);
  explicit Value(const char* value);
  explicit Value(Bytes value);
  explicit Value(Cid value);
  explicit Value(List value);
  explicit Value(Map value);

  static Value integer(std::int64_t value);
  // A map with one entry.
  static Value map_of(std::string key, Value value);

  // The content if it is of kind T, else null.
  template <typename T>
  [[nodiscard]] const T* as() const {
    return std::get_if<T>(&data_);
  }
  [[nodiscard]] bool is_null() const { return data_.index() == 0; }
  [[nodiscard]] std::optional<std::int64_t> as_int64() const;
  // Null if this is not a map or lacks the key.
  [[nodiscard]] const Value* find(std::string_view key) const;

  bool operator==(const Value& other) const;

 private:
  std::variant<std::monostate, bool, Integer, double, std::string, Bytes, Cid, List, Map> data_;
};

struct MapEntry {
  std::string key;
  Value value;

  bool operator==(const MapEntry&) const = default;
};

// Here, where MapEntry is complete.
inline Value::Value(bool value) : data_(value) {}
inline Value::Value(Integer value) : data_(value) {}
inline Value::Value(double value) : data_(value) {}
inline Value::Value(std::string value) : data_(std::move(value)) {}
inline Value::Value(const char* value) : data_(std::string(value)) {}
inline Value::Value(Bytes value) : data_(std::move(value)) {}
inline Value::Value(Cid value) : data_(std::move(value)) {}
inline Value Value::integer(std::int64_t value) { return Value(Integer::of(value)); }

const Value* find(const Map& map, std::string_view key);

// The map's entries, ordered by key.
std::vector<const MapEntry*> sorted_entries(const Map& map,
                                            bool (*less)(std::string_view, std::string_view));

// Fails with `corrupt` if a key occurs twice.
Result<void> check_unique_keys(const Map& map);

}  // namespace dagferry::ipld
