#include "storage/share_key.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace dagferry::storage {
namespace {

using KeyPrefix = std::pair<ShareKey::Kind, std::string_view>;

// The first that matches gives a key's kind.
constexpr std::array key_prefixes{KeyPrefix{ShareKey::Kind::tree, "tree "},
                                  KeyPrefix{ShareKey::Kind::copied_car, "car copy "},
                                  KeyPrefix{ShareKey::Kind::car, "car "},
                                  KeyPrefix{ShareKey::Kind::stream, "stream "},
                                  KeyPrefix{ShareKey::Kind::remainder, "rest "},
                                  KeyPrefix{ShareKey::Kind::push, "push "},
                                  KeyPrefix{ShareKey::Kind::name, "name "}};

std::string_view key_prefix_of(ShareKey::Kind kind) {
  return std::ranges::find(key_prefixes, kind, &KeyPrefix::first)->second;
}

}  // namespace

ShareKey::ShareKey(Kind kind, std::string_view details)
    : text_(fmt::format("{}{}", key_prefix_of(kind), details)) {}

ShareKey ShareKey::tree(const Cid& root, std::string_view path) {
  return {Kind::tree, fmt::format("{} {}", root.to_string(), path)};
}

ShareKey ShareKey::car(bool is_copied, std::string_view fingerprint, std::string_view path) {
  return {is_copied ? Kind::copied_car : Kind::car, fmt::format("{} {}", fingerprint, path)};
}

ShareKey ShareKey::stream(ShareId id) { return {Kind::stream, std::to_string(id)}; }

ShareKey ShareKey::remainder(ShareId id) { return {Kind::remainder, std::to_string(id)}; }

ShareKey ShareKey::push(std::string_view peer, std::string_view scope) {
  return {Kind::push, fmt::format("{} {}", peer, scope)};
}

ShareKey ShareKey::push_without_peer(std::string_view scope) { return {Kind::push, scope}; }

ShareKey::Kind ShareKey::kind() const {
  for (const auto& [kind, prefix] : key_prefixes) {
    if (text_.starts_with(prefix)) return kind;
  }
  return Kind::unknown;
}

std::string_view ShareKey::name() const {
  if (kind() != Kind::name) return {};
  return std::string_view(text_).substr(key_prefix_of(Kind::name).size());
}

std::optional<Cid> ShareKey::root_of_tree() const {
  if (kind() != Kind::tree) return std::nullopt;
  const auto details = std::string_view(text_).substr(key_prefix_of(Kind::tree).size());
  const Result<Cid> root = Cid::parse(details.substr(0, details.find(' ')));
  return root ? std::optional(*root) : std::nullopt;
}

}  // namespace dagferry::storage
