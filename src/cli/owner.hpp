#pragma once

#include <atomic>
#include <condition_variable>
#include <list>
#include <thread>

#include "cli/commands.hpp"
#include "cli/control_socket.hpp"

namespace dagferry::cli {

// Runs the commands of other processes that want the repo that we own, each on its own thread,
// with that process's streams and working folder. Answers the admin API on the same socket.
class Owner {
 public:
  explicit Owner(Service& service);
  // Hands each unfinished command back to its own process.
  ~Owner();

  // Waits for the commands that cannot be handed back, because they are part way through a stream.
  void finish_streams(const std::stop_token& stop);

 private:
  struct Visit {
    std::atomic<bool> ended = false;
    std::jthread thread;
  };

  void accept_until(const std::stop_token& stop);
  void attend(ControlSocket& socket, const std::stop_token& leaving);
  void attend_guest(ControlSocket& socket, int process, const std::stop_token& leaving);
  int supervise(ControlSocket& socket, const ipld::Value& request, const Arguments& arguments,
                Caller& caller, const std::stop_token& leaving);
  void count_stream(int change);

  Service* service_;
  store::Descriptor listener_;
  std::mutex mutex_;
  std::condition_variable_any stream_ended_;
  int streams_ = 0;
  std::list<Visit> visits_;
  std::jthread acceptor_;
};

}  // namespace dagferry::cli
