#include "repo/disk_pool.hpp"

#include <latch>

#include "support/check.hpp"

namespace dagferry::test {
namespace {

TEST(DiskPools, WithEveryThreadBusyATaskRunsInItsWaiterOrIsDropped) {
  repo::DiskPool pool(2);
  std::latch begun(2);
  std::latch may_end(1);
  const auto block = [&] {
    begun.count_down();
    may_end.wait();
  };
  std::array busy{pool.start(block), pool.start(block)};
  begun.wait();

  bool dropped_ran = false;
  std::ignore = pool.start([&] { dropped_ran = true; });
  std::thread::id runner;
  repo::DiskPool::Task queued = pool.start([&] { runner = std::this_thread::get_id(); });
  EXPECT_FALSE(queued.is_done());
  queued.wait();
  EXPECT_EQ(runner, std::this_thread::get_id());
  EXPECT_FALSE(busy[0].is_done());

  may_end.count_down();
  for (repo::DiskPool::Task& task : busy) task.wait();
  EXPECT_FALSE(dropped_ran);
}

TEST(DiskPools, AWaiterGetsTheExceptionOfItsTask) {
  repo::DiskPool pool;
  repo::DiskPool::Task task = pool.start([] { throw std::bad_alloc(); });
  EXPECT_THROW(task.wait(), std::bad_alloc);
}

}  // namespace
}  // namespace dagferry::test
