// The loop and its pools, when threads cannot be started or do not come back.
#include <pthread.h>
#include <sys/socket.h>

#include <future>
#include <latch>

#include "runtime/http_server.hpp"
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

// All that the server sends until it closes the connection.
std::string http_answer_to(detail::HttpLoop& server, std::string_view path) {
  std::array<int, 2> ends{};
  EXPECT_EQ(::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
  const Descriptor client(ends[0]);
  runtime::adopt_socket(server, Descriptor(ends[1]));
  const std::string request = fmt::format("GET {} HTTP/1.0\r\n\r\n", path);
  EXPECT_EQ(::send(client.get(), request.data(), request.size(), 0), std::ssize(request));
  std::string answer;
  for (char next = 0; ::recv(client.get(), &next, 1, 0) == 1;) answer += next;
  return answer;
}

TEST(HttpLoop, AnExceptionCostsOnlyItsConnection) {
  const auto answer = [](const net::http::Request& request) {
    if (request.path == "/route") throw std::runtime_error("no luck");
    net::http::Response response{.body = "fine"};
    // Beast throws at so long a name.
    if (request.path == "/header") response.headers.emplace_back(std::string(70'000, 'a'), "");
    if (request.path == "/stream") {
      response.stream = []() -> Result<std::optional<net::http::Slice>> {
        throw std::runtime_error("no luck");
      };
      response.body.clear();
    }
    return response;
  };
  const auto refuse = [](int status, const Error& error) {
    return net::http::Response{.status = status, .body = error.message};
  };
  const auto server = must(runtime::start_http_loop({.answer = answer, .refuse = refuse}));
  EXPECT_THAT(http_answer_to(*server, "/route"),
              testing::AllOf(testing::StartsWith("HTTP/1.1 500"), testing::EndsWith("no luck")));
  EXPECT_EQ(http_answer_to(*server, "/header"), "");
  EXPECT_THAT(http_answer_to(*server, "/stream"), testing::EndsWith("\r\n\r\n"));
  EXPECT_THAT(http_answer_to(*server, "/"), testing::EndsWith("fine"));
}

}  // namespace
}  // namespace dagferry::test
