#include "ui/table.hpp"

#include <fmt/format.h>

namespace dagferry::app {

std::string Table::text() const {
  const std::vector<std::string>& headings = rows_.front();
  const auto content = [&headings](const std::vector<std::string>& row, std::size_t column) {
    const std::string_view cell = row.at(column);
    return &row == &headings && cell.starts_with('>') ? cell.substr(1) : cell;
  };
  std::vector<std::size_t> widths(headings.size());
  for (const auto& row : rows_) {
    for (std::size_t at = 0; at + 1 < widths.size(); ++at)
      widths[at] = std::max(widths[at], content(row, at).size());
  }
  std::string text;
  for (const auto& row : rows_) {
    if (!text.empty()) text += '\n';
    for (std::size_t at = 0; at + 1 < widths.size(); ++at) {
      text += headings[at].starts_with('>') ? fmt::format("{:>{}}  ", content(row, at), widths[at])
                                            : fmt::format("{:<{}}  ", content(row, at), widths[at]);
    }
    text += row.back();
  }
  return text;
}

std::string format_fields(const std::vector<std::pair<std::string_view, std::string>>& fields) {
  std::string text;
  for (const auto& [name, value] : fields) {
    if (!value.empty()) text += fmt::format("{:<11} {}\n", name, value);
  }
  return text;
}

std::string tail_of(const std::string& id) {
  constexpr std::size_t tail_size = 8;
  return ".." + id.substr(id.size() - std::min(id.size(), tail_size));
}

}  // namespace dagferry::app
