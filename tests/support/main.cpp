#include <gtest/gtest.h>

#include <csignal>
#include <cstdlib>
#include <iostream>

int main(int count, char** words) {
  testing::InitGoogleTest(&count, words);
  std::ignore = std::signal(SIGPIPE, SIG_IGN);
  const int failed = RUN_ALL_TESTS();
  const int skipped = testing::UnitTest::GetInstance()->skipped_test_count();
  if (skipped == 0 || std::getenv("CI") == nullptr) return failed;
  std::cerr << skipped << " tests were skipped, which is a failure in CI\n";
  return 1;
}
