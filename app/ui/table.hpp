#pragma once

#include <string>
#include <vector>

namespace dagferry::app {

// Columns as wide as their widest cell. Cells must be safe to print, and all but the last ASCII.
class Table {
 public:
  // A heading that starts with '>' is that of a column of figures.
  explicit Table(std::vector<std::string> headings) : rows_{std::move(headings)} {}

  void add(std::vector<std::string> cells) { rows_.push_back(std::move(cells)); }
  [[nodiscard]] std::string text() const;

 private:
  std::vector<std::vector<std::string>> rows_;
};

// Lines of a name and a value, with the values in one column.
std::string format_fields(const std::vector<std::pair<std::string_view, std::string>>& fields);

// "..t7Xq2a9c": IDs of one kind all start alike.
std::string tail_of(const std::string& id);

}  // namespace dagferry::app
