#include "support/check.hpp"

#include <fstream>
#include <sstream>

#include "ipld/multibase.hpp"

namespace dagferry::test {

namespace fs = std::filesystem;

Bytes from_hex(std::string_view hex) {
  std::string digits(hex);
  std::erase_if(digits, [](char c) { return c == ' ' || c == '\n'; });
  return must(multibase::decode_bare('f', digits));
}

std::string read_file(const fs::path& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + path.string());
  std::ostringstream content;
  content << file.rdbuf();
  return content.str();
}

void write_file(const fs::path& path, std::string_view content) {
  fs::create_directories(path.parent_path());
  std::ofstream(path, std::ios::binary) << content;
}

fs::path source_folder() { return DAGFERRY_SOURCE_DIR; }

const fs::path& fixtures() {
  static const fs::path found = [] {
    const char* given = std::getenv("DAGFERRY_FIXTURES");
    const fs::path path = given != nullptr ? given : source_folder() / "../shared/fixtures";
    return fs::exists(path / "manifest.tsv") ? path : fs::path();
  }();
  return found;
}

std::map<std::string, std::string> read_testmark(const fs::path& path) {
  constexpr std::string_view label = "[testmark]:# (";
  std::map<std::string, std::string> hunks;
  std::istringstream page(read_file(path));
  for (std::string line; std::getline(page, line);) {
    if (!line.starts_with(label)) continue;
    std::string& hunk = hunks[line.substr(label.size(), line.size() - label.size() - 1)];
    std::getline(page, line);
    while (std::getline(page, line) && line != "```") hunk += (hunk.empty() ? "" : "\n") + line;
  }
  return hunks;
}

TempFolder::TempFolder() {
  std::string name = fs::temp_directory_path() / "dagferry-test-XXXXXX";
  if (::mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot make " + name);
  path_ = name;
}

TempFolder::~TempFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace dagferry::test
