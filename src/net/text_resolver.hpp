#pragma once

#include <functional>
#include <vector>

#include "base/result.hpp"

namespace dagferry::net {

// Reads the TXT records of DNS names.
class TextResolver {
 public:
  using TextCallback = std::move_only_function<void(Result<std::vector<std::string>>)>;

  virtual ~TextResolver() = default;
  // Calls back at most once, and never at once.
  virtual void look_up_text(const std::string& name, TextCallback callback) = 0;
};

}  // namespace dagferry::net
