#pragma once

#include "api/views.hpp"
#include "base/result.hpp"

namespace dagferry::api {

// A request's JSON object, whose fields all have to be known.
class Body {
 public:
  static Result<Body> parse(const std::string& text);
  [[nodiscard]] Result<void> check_names(const std::vector<std::string_view>& known) const;

  [[nodiscard]] bool has(const char* name) const { return object_.contains(name); }

  // Leaves `value` alone if the field is absent.
  template <typename T>
  Result<void> read(const char* name, T& value, std::string_view type) const {
    if (!has(name)) return {};
    try {
      if (!std::same_as<T, std::uint64_t> || object_.at(name).is_number_unsigned()) {
        value = object_.at(name).get<T>();
        return {};
      }
    } catch (const Json::type_error&) {  // NOLINT(bugprone-empty-catch): it is reported below.
    }
    return fail(ErrorCode::invalid_argument, "the field '{}' must be {}", name, type);
  }

  // Empty if the field is absent.
  [[nodiscard]] Result<std::string> text(const char* name) const;
  // The daemon's working folder means nothing to its callers.
  [[nodiscard]] Result<std::filesystem::path> absolute_path(const char* name) const;

 private:
  Json object_;
};

}  // namespace dagferry::api
