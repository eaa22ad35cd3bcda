// Rules for the layout of the code that the compiler cannot check.

#include <regex>
#include <set>

#include "support/check.hpp"

namespace dagferry::test {
namespace {

using SourcePath = std::filesystem::path;

// Relative to the top of the project.
std::vector<SourcePath> files_under(const std::string& folder) {
  std::vector<SourcePath> files;
  for (const auto& entry :
       std::filesystem::recursive_directory_iterator(source_folder() / folder)) {
    if (entry.is_regular_file()) files.push_back(entry.path().lexically_relative(source_folder()));
  }
  return files;
}

// The pattern's first group, from each line that is not indented and that it matches.
std::vector<std::string> find_at_top_level(const SourcePath& file, const std::regex& pattern) {
  std::vector<std::string> found;
  std::istringstream text(read_file(source_folder() / file));
  for (std::string line; std::getline(text, line);) {
    std::smatch match;
    if (!line.starts_with(' ') &&
        std::regex_search(line, match, pattern, std::regex_constants::match_continuous))
      found.push_back(match.str(1));
  }
  return found;
}

// The headers of api/ that the program includes are held to the same rule, or they could pass on
// the library's insides.
TEST(AppLayers, TheProgramSeesOnlyThePublicHeadersAndApi) {
  const std::regex include(R"(#include [<"](.+)[>"])");
  std::vector<SourcePath> unchecked = files_under("app");
  std::set<std::string> api_headers;
  while (!unchecked.empty()) {
    const SourcePath file = unchecked.back();
    unchecked.pop_back();
    for (const std::string& header : find_at_top_level(file, include)) {
      if (!header.starts_with("api/")) {
        EXPECT_FALSE(header.contains("..") || exists(source_folder() / "src" / header))
            << file << " includes " << header;
      } else if (api_headers.insert(header).second) {
        unchecked.push_back(SourcePath("src") / header);
      }
    }
  }
  EXPECT_TRUE(api_headers.contains("api/views.hpp"));
}

TEST(AppLayers, NoClassButNodeIsDefinedOverSeveralFiles) {
  const std::regex named_namespace(R"(namespace (\S+) \{)");
  const std::regex member(R"((?:[^=/]*[ &*])?((?:\w+::)*[A-Z]\w*)::(?:~?\w+|operator[^(]*)\()");
  std::map<std::string, std::set<std::string>> files_by_class;
  for (const char* folder : {"app", "src"}) {
    for (const SourcePath& file : files_under(folder)) {
      if (file.extension() != ".cpp") continue;
      const std::vector<std::string> namespaces = find_at_top_level(file, named_namespace);
      for (const std::string& name : find_at_top_level(file, member))
        files_by_class[namespaces.at(0) + "::" + name].insert(file);
    }
  }
  // The one exception, which also shows that the patterns find what they should.
  EXPECT_GT(files_by_class["dagferry::Node"].size(), 1U);
  files_by_class.erase("dagferry::Node");
  for (const auto& [name, files] : files_by_class)
    EXPECT_EQ(files.size(), 1U) << name << " is in " << testing::PrintToString(files);
}

}  // namespace
}  // namespace dagferry::test
