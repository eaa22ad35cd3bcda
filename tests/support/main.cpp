#include <gtest/gtest.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <iostream>
#include <string>

namespace {

// Only a test that hangs takes this long, even with sanitizers on a slow machine.
constexpr unsigned default_test_seconds = 600;

// Ends the program if one test outlasts DAGFERRY_TEST_SECONDS.
class TimeLimit : public testing::EmptyTestEventListener {
 public:
  TimeLimit() {
    if (const char* given = std::getenv("DAGFERRY_TEST_SECONDS"))
      seconds_ = static_cast<unsigned>(std::stoul(given));
    std::ignore = std::signal(SIGALRM, give_up);
  }

 private:
  void OnTestStart(const testing::TestInfo& test) override {
    complaint = std::string(test.test_suite_name()) + "." + test.name() + " did not end within " +
                std::to_string(seconds_) + " s\n";
    ::alarm(seconds_);
  }
  void OnTestEnd(const testing::TestInfo& /*test*/) override { ::alarm(0); }

  static void give_up(int /*signal*/) {
    std::ignore = ::write(STDERR_FILENO, complaint.data(), complaint.size());
    std::_Exit(EXIT_FAILURE);
  }

  static inline std::string complaint;
  unsigned seconds_ = default_test_seconds;
};

}  // namespace

int main(int count, char** words) {
  testing::InitGoogleTest(&count, words);
  std::ignore = std::signal(SIGPIPE, SIG_IGN);
  ::setenv("DAGFERRY_NETWORK", "none", 1);
  testing::UnitTest::GetInstance()->listeners().Append(new TimeLimit);
  const int failed = RUN_ALL_TESTS();
  const int skipped = testing::UnitTest::GetInstance()->skipped_test_count();
  if (skipped == 0 || std::getenv("CI") == nullptr) return failed;
  std::cerr << skipped << " tests were skipped, which is a failure in CI\n";
  return 1;
}
