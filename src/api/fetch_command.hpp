// The command line with which another machine fetches a root.
#pragma once

#include "dagferry/node.hpp"

namespace dagferry::api {

// What follows --from or --to, for a node with these rules.
std::string source_words(const std::string& address, const AccessRules& rules);

struct FetchStyle {
  // A path that ends in ".car" was added as a plain file.
  bool as_file = false;
  // The copy of a name keeps up with its source.
  bool follows = false;
};

std::string fetch_command(const Root& root, std::string_view source, FetchStyle style = {});

}  // namespace dagferry::api
