#include "api/body.hpp"

#include <algorithm>

#include "api/values.hpp"
#include "dagferry/text.hpp"

namespace dagferry::api {

Result<Body> Body::parse(const std::string& text) {
  // Deeper values are of no use here, and would take the stack to copy.
  constexpr int depth_max = 8;
  bool is_too_deep = false;
  const auto keep = [&is_too_deep](int depth, auto, auto&) {
    is_too_deep = is_too_deep || depth > depth_max;
    return !is_too_deep;
  };
  Body body;
  body.object_ = Json::parse(text, keep, false);
  if (body.object_.is_object() && !is_too_deep) return body;
  return fail(ErrorCode::invalid_argument, "the body must be a JSON object");
}

Result<void> Body::check_names(const std::vector<std::string_view>& known) const {
  for (const auto& field : object_.items()) {
    if (std::ranges::find(known, field.key()) != known.end()) continue;
    return fail(ErrorCode::invalid_argument, "this kind of request has no field {}{}",
                quote(field.key()), suggest(field.key(), known));
  }
  return {};
}

Result<std::string> Body::text(const char* name) const {
  std::string value;
  TRY(read(name, value, "a string"));
  if (value.contains('\0'))
    return fail(ErrorCode::invalid_argument, "the field '{}' has a NUL", name);
  return value;
}

Result<std::filesystem::path> Body::absolute_path(const char* name) const {
  std::filesystem::path path = TRY(text(name));
  if (path.is_absolute()) return path;
  return fail(ErrorCode::invalid_argument, "'{}' must be an absolute path, which starts with '/'",
              name);
}

}  // namespace dagferry::api
