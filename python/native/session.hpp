#pragma once

#include <unistd.h>

#include <shared_mutex>

#include "dagferry/file_reader.hpp"
#include "waiting.hpp"

namespace dagferry::python {

// A Node, and all that must not outlive it. Python may close it at any moment, from any thread.
class Session {
 public:
  // Names a Serving or an OpenFile that the session keeps. The caller chooses it, and so can drop
  // what an interrupted call has kept.
  using Key = std::uint64_t;
  struct Parts {
    Node node;
    FileReader reader{node};
  };

  Session() = default;
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  void open(nb::handle on_tick, const std::filesystem::path& repo, NodeOptions options);
  // Stops the calls that are under way, and waits for them.
  void close();

  // As wait_for(). Only `work` may use keep() and file().
  template <typename Call>
  auto run(nb::handle on_tick, const Call& work) {
    std::optional<typename std::invoke_result_t<Call, Parts&, const Watch&>::value_type> value;
    run_if_open(on_tick, [&](const Watch& watch) -> Result<void> {
      value = DAGFERRY_TRY(work(*state_->parts, watch));
      return {};
    });
    return *std::move(value);
  }

  void keep(Key key, Serving serving);
  void keep(Key key, OpenFile file);
  Result<std::shared_ptr<OpenFile>> file(Key key);
  void drop(Key key);

 private:
  struct State {
    std::stop_source closing;
    // Shared by the calls that use the node.
    std::shared_mutex in_use;
    std::unique_ptr<Parts> parts;
    std::mutex mutex;
    std::map<Key, Serving> servings;
    std::map<Key, std::shared_ptr<OpenFile>> files;
  };

  void run_unless_closed(nb::handle on_tick, const Work& work);
  void run_if_open(nb::handle on_tick, const Work& work);
  // A forked child has none of the node's threads, so it must not touch the node, or destroy it.
  [[nodiscard]] bool is_inherited() const { return owner_ != ::getpid(); }

  pid_t owner_ = ::getpid();
  std::unique_ptr<State> state_ = std::make_unique<State>();
};

}  // namespace dagferry::python
