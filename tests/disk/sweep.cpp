#include "disk/sweep.hpp"

#include <list>
#include <numeric>

#include "node/core.hpp"
#include "support/check.hpp"
#include "support/rounds.hpp"

namespace dagferry::test {
namespace {

using DiskCall = MemoryFileSystem::Call;

constexpr std::size_t complaints_max = 4;

enum class SweptFault : std::uint8_t { io_error, no_space, disk_fills_up };
enum class Rerun : std::uint8_t { in_same_node, in_new_node, after_eviction };

// The journal has a thread of its own, so a call's number differs from run to run. Its place among
// those of the same operation on the same path does not.
class CallNumbers {
 public:
  using Kind = std::pair<MemoryFileSystem::Operation, std::string>;
  using Number = std::pair<Kind, std::size_t>;

  Number next(const DiskCall& call) {
    // These two are followed by a random number and by the time.
    const std::size_t end = std::min(call.path.find("scratch-"), call.path.find(".conflict-"));
    const Kind kind{call.operation, call.path.substr(0, end)};
    return {kind, ++counts_[kind]};
  }

 private:
  std::map<Kind, std::size_t> counts_;
};

// Prefixes the message of what `work` throws.
void in_stage(std::string_view stage, const std::function<void()>& work) {
  try {
    work();
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(fmt::format("{}: {}", stage, error.what()));
  }
}

class Sweep {
 public:
  Sweep(const MemoryFileSystem& before, const SweptCommand& command)
      : before_(&before), command_(&command) {}

  std::vector<std::string> fail_each_call() {
    std::vector<std::pair<CallNumbers::Number, DiskCall>> calls;
    MemoryFileSystem files(*before_);
    CallNumbers numbers;
    files.observe([&](const DiskCall& call) { calls.emplace_back(numbers.next(call), call); });
    attempt("no fault", [&] { finish(files); });
    if (!complaints_.empty()) return complaints_;
    for (const auto& [number, call] : calls) {
      for (const std::size_t variant : variants_for(call, 9)) {
        const auto fault = static_cast<SweptFault>(variant % 3);
        const auto rerun = static_cast<Rerun>(variant / 3);
        attempt(fmt::format("{} at {}", std::array{"EIO", "ENOSPC", "a full disk"}.at(variant % 3),
                            call.describe()),
                [&] { fail_one_call(number, fault, rerun); });
      }
    }
    return complaints_;
  }

  std::vector<std::string> crash_at_each_call(const MemoryFileSystem::Choice& skipped_syncs) {
    // A call that changes nothing leaves what the one before it left.
    std::list<std::pair<DiskCall, MemoryFileSystem>> states;
    std::optional<DiskCall> last_change;
    MemoryFileSystem files(*before_);
    files.skip_syncs_if(skipped_syncs);
    const auto keep_state = [&] {
      if (last_change) states.emplace_back(*std::exchange(last_change, std::nullopt), files);
    };
    files.observe([&](const DiskCall& call) {
      keep_state();
      if (call.changes_disk()) last_change = call;
    });
    attempt("no fault", [&] { finish(files); });
    if (!complaints_.empty()) return complaints_;
    keep_state();
    for (const auto& [call, state] : states) {
      for (const std::size_t variant : variants_for(call, 4)) {
        const std::array names{"a power cut that keeps nothing unsynced", "a kill", "a power cut",
                               "another power cut"};
        attempt(fmt::format("{} after {}", names.at(variant), call.describe()), [&] {
          MemoryFileSystem crashed(state);
          if (variant == 0) crashed.reboot();
          if (variant > 1) crashed.reboot(call.number * 2 + variant);
          check_copy(crashed, command_->check_harmless);
          in_stage("the rerun", [&] { finish(crashed); });
        });
      }
    }
    return complaints_;
  }

 private:
  // Unless DAGFERRY_SWEEP is "variants", the calls take turns at the variants. Unless it is set at
  // all, those that are much alike are sampled.
  std::vector<std::size_t> variants_for(const DiskCall& call, std::size_t count) {
    const char* depth = ::secure_getenv("DAGFERRY_SWEEP");
    if (depth != nullptr && std::string_view(depth) == "variants") {
      std::vector<std::size_t> all(count);
      std::iota(all.begin(), all.end(), 0);
      return all;
    }
    const std::size_t step = depth != nullptr ? 1 : sampling_step(call) * (10 / rounds(10));
    if (++seen_[step] % step != 0) return {};
    return {turns_[call.operation]++ % count};
  }

  [[nodiscard]] std::size_t sampling_step(const DiskCall& call) const {
    constexpr std::size_t sparse = 23;
    const bool of_database = call.path.contains(".db");
    if (!before_->traits().like_fuse) return of_database && !call.is_sync() ? sparse : 1;
    const bool differs = call.is_sync() || call.operation == MemoryFileSystem::Operation::write ||
                         call.operation == MemoryFileSystem::Operation::close;
    return differs && !of_database ? 1 : sparse;
  }

  void attempt(std::string_view fault, const std::function<void()>& work) {
    if (complaints_.size() >= complaints_max) return;
    try {
      work();
    } catch (const std::runtime_error& error) {
      complaints_.push_back(fmt::format("{}: {}", fault, error.what()));
    }
  }

  static void check_copy(MemoryFileSystem copy,
                         const std::function<void(MemoryFileSystem&)>& check) {
    copy.evict_cache();
    check(copy);
  }

  void check_success(const MemoryFileSystem& files) {
    MemoryFileSystem copy(files);
    copy.reboot();
    in_stage("after success and a power cut", [&] { command_->check_done(copy); });
  }

  void finish(MemoryFileSystem& files) {
    Node node = must(detail::Core::open_node(files, swept_repo));
    must(command_->run(node));
    check_success(files);
  }

  void fail_one_call(CallNumbers::Number chosen, SweptFault fault, Rerun rerun) {
    MemoryFileSystem files(*before_);
    const std::uint64_t capacity = files.traits().capacity_bytes;
    CallNumbers numbers;
    files.fail_if(
        [&](const DiskCall& call) {
          if (numbers.next(call) != chosen) return false;
          if (fault == SweptFault::disk_fills_up) files.set_capacity(files.used_bytes());
          return fault != SweptFault::disk_fills_up || !takes_space(call);
        },
        fault == SweptFault::io_error ? EIO : ENOSPC);
    const auto mend = [&] {
      files.clear_faults();
      files.set_capacity(capacity);
    };
    const auto copy_mended = [&] {
      auto copy = std::make_unique<MemoryFileSystem>(files);
      copy->set_capacity(capacity);
      return copy;
    };

    bool has_succeeded = false;
    if (Result<Node> node = detail::Core::open_node(files, swept_repo)) {
      has_succeeded = command_->run(*node).has_value();
      if (has_succeeded) check_success(*copy_mended());
      if (!has_succeeded) check_copy(*copy_mended(), command_->check_harmless);
      if (!has_succeeded && rerun == Rerun::in_same_node) {
        mend();
        return in_stage("the rerun in the same node", [&] {
          must(command_->run(*node));
          check_success(files);
        });
      }
    }
    mend();
    if (has_succeeded)
      return in_stage("after success", [&] { check_copy(files, command_->check_done); });
    if (rerun == Rerun::after_eviction) files.evict_cache();
    in_stage(rerun == Rerun::after_eviction ? "the rerun after eviction" : "the rerun",
             [&] { finish(files); });
  }

  // Such a call fails by itself on a full disk, if it needs to.
  static bool takes_space(const DiskCall& call) {
    using enum MemoryFileSystem::Operation;
    return call.operation == write || call.operation == allocate || call.operation == make_folder;
  }

  const MemoryFileSystem* before_;
  const SweptCommand* command_;
  std::map<MemoryFileSystem::Operation, std::size_t> turns_;
  std::map<std::size_t, std::size_t> seen_;
  std::vector<std::string> complaints_;
};

}  // namespace

std::vector<std::string> sweep_failures(const MemoryFileSystem& before,
                                        const SweptCommand& command) {
  return Sweep(before, command).fail_each_call();
}

std::vector<std::string> sweep_crashes(const MemoryFileSystem& before, const SweptCommand& command,
                                       const MemoryFileSystem::Choice& skipped_syncs) {
  return Sweep(before, command).crash_at_each_call(skipped_syncs);
}

}  // namespace dagferry::test
