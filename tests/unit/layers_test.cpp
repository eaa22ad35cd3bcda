#include <regex>

#include "support/check.hpp"

namespace dagferry::test {
namespace {

namespace fs = std::filesystem;

// Calls `check(folder, included)` for each #include under `top`.
std::size_t for_each_include(const fs::path& top, const auto& check) {
  const std::regex directive(R"(#include [<"](.+)[>"])");
  std::size_t count = 0;
  for (const auto& file : fs::recursive_directory_iterator(top)) {
    if (!file.is_regular_file()) continue;
    SCOPED_TRACE(file.path());
    std::istringstream text(read_file(file));
    std::smatch match;
    for (std::string line; std::getline(text, line);) {
      if (!line.starts_with('#') || !std::regex_match(line, match, directive)) continue;
      check(file.path().parent_path().filename().string(), match.str(1));
      ++count;
    }
  }
  return count;
}

TEST(Layers, EachFolderIncludesOnlyThoseBelowIt) {
  const std::map<std::string, int> rows{
      {"base", 0},      {"ipld", 1},     {"unixfs", 2},  {"car", 2},  {"p2p", 3},  {"store", 3},
      {"graphsync", 4}, {"transfer", 5}, {"runtime", 6}, {"node", 7}, {"http", 8}, {"cli", 9}};
  const std::regex system(
      R"(boost/(?!unordered/).*|thread|fstream|filesystem|unistd\.h|sys/(socket|stat)\.h|sqlite3\.h)");
  const auto check = [&](const std::string& folder, const std::string& included) {
    const std::string other = included.substr(0, included.find('/'));
    EXPECT_TRUE(other == folder || !rows.contains(other) || rows.at(other) < rows.at(folder))
        << included;
    const bool is_state_machine = folder != "store" && rows.at(folder) <= rows.at("transfer");
    EXPECT_FALSE(is_state_machine && std::regex_match(included, system)) << included;
  };
  EXPECT_GT(for_each_include(source_folder() / "src", check), 300U);
}

TEST(Layers, PublicHeadersNeedOnlyTheStandardLibrary) {
  const auto check = [](const std::string&, const std::string& included) {
    EXPECT_TRUE(included.starts_with("dagferry/") ||
                included.find_first_of("/.") == std::string::npos)
        << included;
  };
  EXPECT_GT(for_each_include(source_folder() / "include", check), 20U);
}

}  // namespace
}  // namespace dagferry::test
