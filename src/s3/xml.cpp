#include "s3/xml.hpp"

#include <expat.h>

#include <algorithm>
#include <map>
#include <memory>

#include "base/numbers.hpp"
#include "base/text.hpp"
#include "s3/profile.hpp"

namespace dagferry::s3 {
namespace {

// Gets each element at its end, with the names of those around it, as in "/Error/Code".
using OnElement = std::function<void(std::string_view path, const std::string& text)>;

bool read_xml(const std::string& body, const OnElement& on_element) {
  struct State {
    const OnElement* on_element;
    std::string path;
    std::string text;
  } state{&on_element};
  const std::unique_ptr<XML_ParserStruct, void (*)(XML_Parser)> parser(XML_ParserCreate(nullptr),
                                                                       XML_ParserFree);
  if (!parser) return false;
  XML_SetUserData(parser.get(), &state);
  XML_SetElementHandler(
      parser.get(),
      [](void* user, const char* name, const char**) {
        static_cast<State*>(user)->path.append("/").append(name);
        static_cast<State*>(user)->text.clear();
      },
      [](void* user, const char*) {
        State& self = *static_cast<State*>(user);
        (*self.on_element)(self.path, self.text);
        self.path.resize(self.path.rfind('/'));
      });
  XML_SetCharacterDataHandler(parser.get(), [](void* user, const char* text, int size) {
    static_cast<State*>(user)->text.append(text, static_cast<std::size_t>(size));
  });
  return XML_Parse(parser.get(), body.data(), static_cast<int>(body.size()), 1) == XML_STATUS_OK;
}

void decode_key(std::string& key) {
  std::ranges::replace(key, '+', ' ');
  key = percent_decode(key);
}

}  // namespace

std::string without_quotes(std::string_view etag) {
  std::string bare(etag.starts_with("W/") ? etag.substr(2) : etag);
  std::erase(bare, '"');
  return bare;
}

std::string error_code_in(const std::string& body) {
  constexpr std::size_t code_bytes_max = 64;
  std::string code;
  read_xml(body, [&code](std::string_view path, const std::string& text) {
    if (path == "/Error/Code") code = text.substr(0, code_bytes_max);
  });
  return code;
}

Result<ListingPage> parse_listing(const std::string& body) {
  constexpr std::string_view top = "/ListBucketResult";
  // No field that is read has a longer path, and those of a deep nest would take quadratic memory.
  constexpr std::size_t field_path_bytes_max = 64;
  ListingPage page;
  std::map<std::string, std::string, std::less<>> fields;
  const auto take_field = [&fields](const char* path) { return std::exchange(fields[path], {}); };
  bool are_objects_whole = true;
  const bool is_xml = read_xml(body, [&](std::string_view path, const std::string& text) {
    if (!path.starts_with(top) || path.size() > field_path_bytes_max) return;
    path.remove_prefix(top.size());
    fields[std::string(path)] = text;
    if (path == "/CommonPrefixes/Prefix") page.prefixes.push_back(text);
    if (path != "/Contents") return;
    std::string key = take_field("/Contents/Key");
    const auto size = parse_number<std::uint64_t>(take_field("/Contents/Size"));
    are_objects_whole = are_objects_whole && size && !key.empty();
    page.objects.emplace_back(
        std::move(key),
        ObjectStatus{without_quotes(take_field("/Contents/ETag")), size.value_or(0),
                     parse_timestamp(take_field("/Contents/LastModified")).value_or(Time())});
  });
  // A listing that is taken for whole, and is not, would leave objects out without a word.
  const bool is_truncated = fields["/IsTruncated"] == "true";
  if (is_truncated) page.continuation = fields["/NextContinuationToken"];
  if (!is_xml || !fields.contains("") || !are_objects_whole ||
      (is_truncated && page.continuation.empty()))
    return fail(ErrorCode::unavailable, "the S3 server's answer is no listing of version 2");
  if (fields["/EncodingType"] != "url") return page;
  for (auto& [key, status] : page.objects) decode_key(key);
  for (std::string& prefix : page.prefixes) decode_key(prefix);
  return page;
}

}  // namespace dagferry::s3
