// The loop and its pools, when threads cannot be started or do not come back.
#include <pthread.h>

#include <future>
#include <latch>

#include "runtime/resolver_pool.hpp"
#include "support/check.hpp"

namespace dagferry::test {
namespace {

// While it lives, a new thread asks for a stack that no machine can map.
class NoMoreThreads {
 public:
  NoMoreThreads() {
    ::pthread_getattr_default_np(&usual_);
    pthread_attr_t huge;
    ::pthread_attr_init(&huge);
    ::pthread_attr_setstacksize(&huge, SIZE_MAX / 4 + 1);
    ::pthread_setattr_default_np(&huge);
    ::pthread_attr_destroy(&huge);
  }
  NoMoreThreads(const NoMoreThreads&) = delete;
  NoMoreThreads& operator=(const NoMoreThreads&) = delete;
  ~NoMoreThreads() {
    ::pthread_setattr_default_np(&usual_);
    ::pthread_attr_destroy(&usual_);
  }

 private:
  pthread_attr_t usual_{};
};

class Threads : public testing::Test, runtime::Loop::Machine {
 protected:
  using Resolved = Result<std::vector<net::Multiaddr>>;

  std::future<Resolved> resolve(runtime::ResolverPool& pool, const std::string& name) {
    std::promise<Resolved> promise;
    std::future<Resolved> result = promise.get_future();
    loop.post([&pool, name, promise = std::move(promise)](Instant) mutable {
      pool.resolve(must(net::Multiaddr::parse("/dns/" + name + "/tcp/1")),
                   [promise = std::move(promise)](Resolved found, Instant) mutable {
                     promise.set_value(std::move(found));
                   });
    });
    return result;
  }

  net::Host host{net::PrivateKey::generate()};
  runtime::Loop loop{host, *this};

 private:
  void settle(Instant /*now*/) override {}
  void handle_timeout(Instant /*now*/) override {}
  [[nodiscard]] Instant poll_timeout() const override { return never; }
};

TEST_F(Threads, AFirstOneThatCannotStartIsAnError) {
  runtime::Workers workers(2);
  runtime::ResolverPool pool(loop, [](const auto&) { return Resolved(); });
  {
    const NoMoreThreads none;
    EXPECT_THAT(error_of(workers.start()).message, testing::HasSubstr("cannot start a thread"));
    EXPECT_THAT(error_of(loop.start()).message, testing::HasSubstr("cannot start a thread"));
  }
  must(loop.start());
  const NoMoreThreads none;
  EXPECT_THAT(error_of(resolve(pool, "a").get()).message,
              testing::HasSubstr("cannot resolve a: cannot start a thread"));
  loop.stop();
}

TEST_F(Threads, WorkersMakeDoWithTheOneThatTheyHave) {
  std::latch submitted(1);
  std::latch done(3);
  std::set<std::thread::id> used;
  runtime::Workers workers(3);
  must(workers.start());
  const NoMoreThreads none;
  for (int count = 0; count < 3; ++count) {
    workers.submit([&] {
      submitted.wait();
      used.insert(std::this_thread::get_id());
      done.count_down();
    });
  }
  submitted.count_down();
  done.wait();
  EXPECT_EQ(used.size(), 1U);
}

TEST_F(Threads, ALookUpThatHangsHoldsUpNeitherOthersNorTheEnd) {
  const auto released = std::make_shared<std::latch>(1);
  must(loop.start());
  {
    runtime::ResolverPool pool(loop, [released](const net::Multiaddr& name) -> Resolved {
      if (name.host().starts_with("hangs")) released->wait();
      return std::vector{net::Multiaddr::tcp("127.0.0.1", 1)};
    });
    for (std::size_t count = 0; count < 2 * runtime::ResolverPool::threads_max; ++count)
      resolve(pool, "hangs");
    EXPECT_EQ(must(resolve(pool, "answers").get()).size(), 1U);

    for (std::size_t count = 1; count < runtime::ResolverPool::names_max; ++count) {
      resolve(pool, fmt::format("hangs{}", count));
    }
    EXPECT_THAT(error_of(resolve(pool, "answers").get()), is_error(ErrorCode::busy, "too many"));
    loop.stop();
  }
  released->count_down();
}

}  // namespace
}  // namespace dagferry::test
