#pragma once

#include <cstdlib>

#include "support/check.hpp"
#include "support/process.hpp"

namespace dagferry::test {

// scripts/test builds the Go peer and names it in DAGFERRY_GO_PEER.
class WithGoPeer : public testing::Test {
 protected:
  void SetUp() override {
    if (std::getenv("DAGFERRY_GO_PEER") == nullptr) GTEST_SKIP() << "there is no Go peer";
  }

  static std::string go_program() { return std::getenv("DAGFERRY_GO_PEER"); }

  static Process go(std::vector<std::string> words) {
    words.insert(words.begin(), go_program());
    return Process(std::move(words));
  }

  TempFolder folder;
};

}  // namespace dagferry::test
