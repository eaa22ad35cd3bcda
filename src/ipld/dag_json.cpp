#include "ipld/dag_json.hpp"

#include <nlohmann/json.hpp>

#include "base/limits.hpp"
#include "base/numbers.hpp"
#include "base/text.hpp"
#include "ipld/multibase.hpp"

namespace dagferry::ipld::dag_json {
namespace {

using Json = nlohmann::json;

// One more than the largest argument of a negative integer can hold.
constexpr std::string_view most_negative = "-18446744073709551616";

// Turns the reserved forms {"/":"cid"} and {"/":{"bytes":"base64"}} into what they stand for.
Result<Value> interpret(Map map) {
  TRY(check_unique_keys(map));
  if (map.size() != 1 || map.front().key != "/") return Value(std::move(map));

  const Value& inner = map.front().value;
  if (const auto* text = inner.as<std::string>()) {
    auto cid = Cid::parse(*text);
    if (!cid) return fail(ErrorCode::corrupt, "{}", cid.error().message);
    return Value(*cid);
  }
  const Value* bytes = inner.find("bytes");
  if (bytes != nullptr && bytes->as<std::string>() != nullptr && inner.as<Map>()->size() == 1) {
    constexpr char base64_with_optional_padding = 'M';
    return Value(
        TRY(multibase::decode_bare(base64_with_optional_padding, *bytes->as<std::string>())));
  }
  return Value(std::move(map));
}

// Builds a Value from the parser's events, which keep the order of keys and their repeats.
class Builder final : public nlohmann::json_sax<Json> {
 public:
  Result<Value> finish() && { return std::move(result_); }

  bool null() override { return add(Value()); }
  bool boolean(bool value) override { return add(Value(value)); }
  bool number_integer(std::int64_t value) override { return add(Value::integer(value)); }
  bool number_unsigned(std::uint64_t value) override { return add(Value(Integer{false, value})); }
  bool string(std::string& value) override { return add(Value(std::move(value))); }
  bool binary(Json::binary_t& /*value*/) override { return false; }

  // The parser also reports integers that do not fit in 64 bits this way.
  bool number_float(double value, const std::string& text) override {
    if (text.find_first_of(".eE") != std::string::npos) return add(Value(value));
    if (text == most_negative) return add(Value(Integer{true, UINT64_MAX}));
    const auto size = parse_number<std::uint64_t>(std::string_view(text).substr(1));
    if (text.front() == '-' && size) return add(Value(Integer{true, *size - 1}));
    return add(fail(ErrorCode::corrupt, "JSON has an integer that is out of range"));
  }

  bool start_object(std::size_t /*size*/) override { return open(true); }
  bool start_array(std::size_t /*size*/) override { return open(false); }
  bool key(std::string& key) override {
    open_.back().map.push_back({std::move(key), Value()});
    return true;
  }
  bool end_object() override { return add(interpret(close().map)); }
  bool end_array() override { return add(Value(close().list)); }

  bool parse_error(std::size_t position, const std::string& token,
                   const Json::exception& /*error*/) override {
    const std::size_t shown = std::min<std::size_t>(token.size(), 20);
    return add(fail(ErrorCode::corrupt, "JSON is malformed at character {}, near {}", position,
                    quote(std::string_view(token).substr(token.size() - shown))));
  }

 private:
  struct Container {
    bool is_map;
    Map map;
    List list;
  };

  bool open(bool is_map) {
    if (open_.size() >= limits::value_nesting) {
      return add(fail(ErrorCode::limit, "JSON is nested more than {} deep", limits::value_nesting));
    }
    open_.push_back({.is_map = is_map});
    return true;
  }

  Container close() {
    Container container = std::move(open_.back());
    open_.pop_back();
    return container;
  }

  bool add(Result<Value> value) {
    if (++items_ > limits::value_items) value = fail(ErrorCode::limit, "JSON has too many items");
    if (!value || open_.empty()) {
      result_ = std::move(value);
      return result_.has_value();
    }
    if (open_.back().is_map) {
      open_.back().map.back().value = *std::move(value);
    } else {
      open_.back().list.push_back(*std::move(value));
    }
    return true;
  }

  std::vector<Container> open_;
  std::size_t items_ = 0;
  Result<Value> result_;
};

// As JavaScript writes numbers, which is what the other implementations hash. A whole number gets
// ".0", so that it is read back as a float.
std::string format_real(double value) {
  const double size = std::abs(value);
  const bool plain = size == 0 || (size >= 1e-6 && size < 1e21);
  std::array<char, 48> buffer{};
  const char* end = std::to_chars(buffer.begin(), buffer.end(), value,
                                  plain ? std::chars_format::fixed : std::chars_format::scientific)
                        .ptr;
  std::string text(buffer.cbegin(), end);
  if (const auto padded = text.find("e-0"); padded != std::string::npos) text.erase(padded + 2, 1);
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  return text;
}

std::string format_integer(Integer value) {
  if (!value.negative) return std::to_string(value.argument);
  if (value.argument == UINT64_MAX) return std::string(most_negative);
  return fmt::format("-{}", value.argument + 1);
}

Result<std::string> format_string(const std::string& text) {
  if (!is_utf8(text)) return fail(ErrorCode::unsupported, "DAG-JSON strings must be UTF-8");
  return Json(text).dump();
}

Result<std::string> format_scalar(const Value& value) {
  if (const auto* boolean = value.as<bool>()) return *boolean ? "true" : "false";
  if (const auto* integer = value.as<Integer>()) return format_integer(*integer);
  if (const auto* real = value.as<double>()) return format_real(*real);
  if (const auto* text = value.as<std::string>()) return format_string(*text);
  if (const auto* link = value.as<Cid>()) return fmt::format(R"({{"/":"{}"}})", link->to_string());
  if (const auto* bytes = value.as<Bytes>()) {
    return fmt::format(R"({{"/":{{"bytes":"{}"}}}})",
                       multibase::encode_bare(multibase::base64, *bytes));
  }
  return "null";
}

Result<void> write(std::string& out, const Value& value) {
  std::string_view separator;
  if (const auto* map = value.as<Map>()) {
    out += '{';
    for (const MapEntry* entry : sorted_entries(*map, [](auto a, auto b) { return a < b; })) {
      out += std::exchange(separator, ",");
      out += TRY(format_string(entry->key));
      out += ':';
      TRY(write(out, entry->value));
    }
    out += '}';
  } else if (const auto* list = value.as<List>()) {
    out += '[';
    for (const Value& element : *list) {
      out += std::exchange(separator, ",");
      TRY(write(out, element));
    }
    out += ']';
  } else {
    out += TRY(format_scalar(value));
  }
  return {};
}

}  // namespace

Result<Value> decode(std::string_view text) {
  Builder builder;
  Json::sax_parse(text, &builder);
  return std::move(builder).finish();
}

Result<std::string> encode(const Value& value) {
  std::string out;
  TRY(write(out, value));
  return out;
}

}  // namespace dagferry::ipld::dag_json
