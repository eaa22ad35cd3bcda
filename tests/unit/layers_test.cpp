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
      check(file.path().lexically_relative(top).begin()->string(), match.str(1));
      ++count;
    }
  }
  return count;
}

TEST(Layers, EachFolderIncludesOnlyThoseBelowIt) {
  const std::map<std::string, int> rows{
      {"base", 0},     {"ipld", 1},  {"storage", 2},  {"unixfs", 3}, {"car", 3},
      {"net", 4},      {"fetch", 5}, {"transfer", 6}, {"proto", 7},  {"s3", 8},
      {"postgres", 8}, {"repo", 9},  {"runtime", 10}, {"node", 11},  {"api", 12}};
  const std::regex system(
      R"(boost/(?!unordered/).*|thread|fstream|filesystem|unistd\.h|sys/(socket|stat)\.h|sqlite3\.h)");
  const auto check = [&](const std::string& folder, const std::string& included) {
    const std::string other = included.substr(0, included.find('/'));
    EXPECT_TRUE(other == folder || !rows.contains(other) || rows.at(other) < rows.at(folder))
        << included;
    const bool is_state_machine = folder != "base" && rows.at(folder) <= rows.at("proto");
    EXPECT_FALSE(is_state_machine && std::regex_match(included, system)) << included;
  };
  EXPECT_GT(for_each_include(source_folder() / "src", check), 300U);
}

TEST(Layers, FetchAndTransferKnowNoProtocol) {
  const std::set<std::string> of_net{"net/link_stats.hpp", "net/peer_id.hpp", "net/proof.hpp",
                                     "net/rate_limiter.hpp"};
  const auto check = [&](const std::string&, const std::string& included) {
    EXPECT_FALSE(included.starts_with("proto/")) << included;
    EXPECT_TRUE(!included.starts_with("net/") || of_net.contains(included)) << included;
  };
  for (const char* folder : {"fetch", "transfer"})
    EXPECT_GT(for_each_include(source_folder() / "src" / folder, check), 20U);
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
