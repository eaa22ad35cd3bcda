#pragma once

#include <nlohmann/json.hpp>

#include "base/os/file.hpp"

namespace dagferry::test {

// A child that talks in lines: commands in, JSON out. It is killed with this object.
class Process {
 public:
  explicit Process(std::vector<std::string> words);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  void send(const std::string& line);
  // Both throw if the child ends, or is silent for minutes.
  nlohmann::json next();
  // Passes over other events.
  nlohmann::json await(std::string_view event);

 private:
  int id_ = 0;
  Descriptor input_;
  Descriptor output_;
  std::string unread_;
};

}  // namespace dagferry::test
