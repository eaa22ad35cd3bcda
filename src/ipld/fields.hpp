// Turns our own structs into values and back, so that a stored format is written down once. A
// struct takes part through a function `list_fields(T&, auto&& field)` beside it, which calls
// `field(name, member)` for each member. A name that is absent leaves its member alone.
#pragma once

#include <chrono>
#include <utility>

#include "ipld/value.hpp"

namespace dagferry::ipld {

template <typename T, template <typename...> typename Template>
inline constexpr bool is_a = false;
template <template <typename...> typename Template, typename... Args>
inline constexpr bool is_a<Template<Args...>, Template> = true;

template <typename T>
concept is_scalar_value = std::same_as<T, bool> || std::same_as<T, std::string> ||
                          std::same_as<T, Bytes> || std::same_as<T, Cid>;

template <typename T>
Value to_value(const T& from) {
  if constexpr (is_scalar_value<T>) {
    return Value(from);
  } else if constexpr (std::is_enum_v<T>) {
    return to_value(std::to_underlying(from));
  } else if constexpr (std::unsigned_integral<T>) {
    return Value(Integer{false, from});
  } else if constexpr (std::signed_integral<T>) {
    return Value::integer(from);
  } else if constexpr (is_a<T, std::chrono::duration>) {
    return to_value(from.count());
  } else if constexpr (is_a<T, std::chrono::time_point>) {
    return to_value(from.time_since_epoch());
  } else if constexpr (is_a<T, std::optional>) {
    return from ? to_value(*from) : Value();
  } else if constexpr (is_a<T, std::vector>) {
    List list;
    list.reserve(from.size());
    for (const auto& element : from) list.push_back(to_value(element));
    return Value(std::move(list));
  } else {
    Map map;
    // One list serves both directions, and this one only reads.
    list_fields(const_cast<T&>(from), [&map](const char* name, const auto& member) {
      if (Value value = to_value(member); !value.is_null()) map.push_back({name, std::move(value)});
    });
    return Value(std::move(map));
  }
}

// False if the value has another shape.
template <typename T>
bool from_value(const Value& value, T& to) {
  if constexpr (is_scalar_value<T>) {
    if (value.as<T>() != nullptr) to = *value.as<T>();
    return value.as<T>() != nullptr;
  } else if constexpr (std::unsigned_integral<T> || std::is_enum_v<T>) {
    const auto* number = value.as<Integer>();
    if (number != nullptr) to = static_cast<T>(number->argument);
    return number != nullptr && !number->negative &&
           static_cast<std::uint64_t>(to) == number->argument;
  } else if constexpr (std::signed_integral<T>) {
    to = static_cast<T>(value.as_int64().value_or(0));
    return value.as_int64().has_value();
  } else if constexpr (is_a<T, std::chrono::duration>) {
    to = T(value.as_int64().value_or(0));
    return value.as_int64().has_value();
  } else if constexpr (is_a<T, std::chrono::time_point>) {
    to = T(typename T::duration(value.as_int64().value_or(0)));
    return value.as_int64().has_value();
  } else if constexpr (is_a<T, std::optional>) {
    return from_value(value, to.emplace());
  } else if constexpr (is_a<T, std::vector>) {
    const auto* list = value.as<List>();
    if (list != nullptr) to.reserve(list->size());
    return list != nullptr && std::ranges::all_of(*list, [&to](const Value& element) {
             return from_value(element, to.emplace_back());
           });
  } else {
    bool fits = value.as<Map>() != nullptr;
    list_fields(to, [&](const char* name, auto& member) {
      if (const Value* field = value.find(name)) fits = from_value(*field, member) && fits;
    });
    return fits;
  }
}

// Nothing if the map lacks the key, or its value has another shape.
template <typename T>
std::optional<T> find_field(const Value& map, std::string_view key) {
  const Value* field = map.find(key);
  T found{};
  return field != nullptr && from_value(*field, found) ? std::optional(found) : std::nullopt;
}

}  // namespace dagferry::ipld
