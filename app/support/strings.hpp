#pragma once

#include <boost/algorithm/string/split.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <string>
#include <vector>

namespace dagferry::app {

// Without the spaces and line ends that come along with pasted text.
inline std::string_view trim(std::string_view text) {
  const auto kept = boost::trim_copy(boost::make_iterator_range(text));
  return {kept.begin(), kept.end()};
}

// The pieces between any of the separators, without empty ones.
inline std::vector<std::string> split(std::string_view text, std::string_view separators) {
  std::vector<std::string> pieces;
  boost::split(pieces, text, [separators](char c) { return separators.contains(c); });
  std::erase(pieces, "");
  return pieces;
}

}  // namespace dagferry::app
