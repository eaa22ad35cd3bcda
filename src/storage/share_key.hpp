#pragma once

#include <optional>
#include <string>

#include "storage/block_index.hpp"

namespace dagferry::storage {

// Names the origin of a share. Equal for two imports of the same content from the same place, and
// for two runs of the same push.
class ShareKey {
 public:
  enum class Kind : std::uint8_t { unknown, tree, car, copied_car, stream, remainder, push, name };

  ShareKey() = default;

  // A file or a folder. The path is empty for a file that came as a stream.
  static ShareKey tree(const Cid& root, std::string_view path);
  // The versions of a name, which is given without its '@'.
  static ShareKey name(std::string_view name) { return {Kind::name, name}; }
  // A CAR whose blocks stay in it, or were copied into packs.
  static ShareKey car(bool is_copied, std::string_view fingerprint, std::string_view path);
  // A CAR that came as a stream.
  static ShareKey stream(ShareId id);
  // What is left of a share that has lost roots. No import matches it.
  static ShareKey remainder(ShareId id);
  static ShareKey push(std::string_view peer, std::string_view scope);
  // As a repo of format 1 has it.
  static ShareKey push_without_peer(std::string_view scope);

  // The stored form. That of each push by a peer begins with that of push(peer, "").
  [[nodiscard]] const std::string& encode() const { return text_; }
  static ShareKey decode(std::string stored) { return ShareKey(std::move(stored)); }

  [[nodiscard]] Kind kind() const;
  [[nodiscard]] bool is_car_file() const {
    return kind() == Kind::car || kind() == Kind::copied_car;
  }
  // Its members are the blocks under its roots, and no others.
  [[nodiscard]] bool is_tree_or_name() const {
    return kind() == Kind::tree || kind() == Kind::name;
  }
  // Both give nothing for the other kinds.
  [[nodiscard]] std::string_view name() const;
  [[nodiscard]] std::optional<Cid> root_of_tree() const;

  auto operator<=>(const ShareKey&) const = default;

 private:
  explicit ShareKey(std::string text) : text_(std::move(text)) {}
  ShareKey(Kind kind, std::string_view details);

  std::string text_;
};

}  // namespace dagferry::storage
