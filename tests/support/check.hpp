#pragma once

#include <gmock/gmock.h>

#include <filesystem>
#include <stdexcept>

#include "base/bytes.hpp"
#include "base/result.hpp"
#include "dagferry/cid.hpp"

namespace dagferry {

inline std::ostream& operator<<(std::ostream& out, const Cid& cid) {
  return out << cid.to_string();
}
inline std::ostream& operator<<(std::ostream& out, ErrorCode code) {
  return out << to_string(code);
}
inline std::ostream& operator<<(std::ostream& out, const Error& error) {
  return out << error.code << ": " << error.message;
}

namespace test {

// The value, or an exception that fails the test with the error.
template <typename T, std::derived_from<Error> Failure>
T must(std::expected<T, Failure> result) {
  if (!result) throw std::runtime_error(result.error().message);
  if constexpr (!std::is_void_v<T>) return *std::move(result);
}

template <typename T>
T must(std::optional<T> value) {
  if (!value) throw std::runtime_error("a value is absent");
  return *std::move(value);
}

template <typename T, std::derived_from<Error> Failure>
Error error_of(const std::expected<T, Failure>& result) {
  if (result) throw std::runtime_error("an error was expected");
  return result.error();
}

inline auto is_error(ErrorCode code, const std::string& part) {
  return testing::AllOf(testing::Field(&Error::code, code),
                        testing::Field(&Error::message, testing::HasSubstr(part)));
}

Bytes from_hex(std::string_view hex);
std::string read_file(const std::filesystem::path& path);
void write_file(const std::filesystem::path& path, std::string_view content);

std::filesystem::path source_folder();

// The public conformance data. Empty if it is not there.
const std::filesystem::path& fixtures();
#define REQUIRE_FIXTURES() \
  if (::dagferry::test::fixtures().empty()) GTEST_SKIP() << "set DAGFERRY_FIXTURES"

// The labelled code blocks of a Markdown page.
std::map<std::string, std::string> read_testmark(const std::filesystem::path& path);

class TempFolder {
 public:
  TempFolder();
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder();

  std::filesystem::path operator/(std::string_view name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

}  // namespace test
}  // namespace dagferry
