#include "base/os/fork_guard.hpp"

// For ipld/sha256_kernels.cpp, which may follow in the same unit: OpenSSL reads this only once.
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/crypto.h>
#include <pthread.h>
#include <sqlite3.h>

#include <array>
#include <atomic>

#include "dagferry/fork.hpp"

namespace dagferry {
namespace {

std::atomic<bool> expects_forks = false;
// It prefers readers, so one guard can wait for a thread that needs another.
pthread_rwlock_t fork_gate = PTHREAD_RWLOCK_INITIALIZER;

// Unlike OpenSSL's, these can be taken directly. They are in the order in which SQLite nests them.
constexpr std::array sqlite_mutexes{SQLITE_MUTEX_STATIC_OPEN, SQLITE_MUTEX_STATIC_PRNG,
                                    SQLITE_MUTEX_STATIC_MAIN, SQLITE_MUTEX_STATIC_VFS1,
                                    SQLITE_MUTEX_STATIC_LRU,  SQLITE_MUTEX_STATIC_PMEM,
                                    SQLITE_MUTEX_STATIC_MEM};

void before_fork() {
  ::pthread_rwlock_wrlock(&fork_gate);
  for (const int mutex : sqlite_mutexes) sqlite3_mutex_enter(sqlite3_mutex_alloc(mutex));
}

void unlock_sqlite() {
  for (const int mutex : sqlite_mutexes) sqlite3_mutex_leave(sqlite3_mutex_alloc(mutex));
}

void after_fork_in_parent() {
  unlock_sqlite();
  ::pthread_rwlock_unlock(&fork_gate);
}

// The gate knows its holder by a thread ID, which has changed.
void after_fork_in_child() {
  unlock_sqlite();
  ::pthread_rwlock_init(&fork_gate, nullptr);
}

// OpenSSL also takes a lock when a thread ends, so that is done early, and under the gate.
struct OpensslThreadState {
  ~OpensslThreadState() {
    ::pthread_rwlock_rdlock(&fork_gate);
    OPENSSL_thread_stop();
    ::pthread_rwlock_unlock(&fork_gate);
  }
};

}  // namespace

void prepare_for_forks() {
  if (expects_forks.exchange(true)) return;
  sqlite3_initialize();
  ::pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

ForkGuard::ForkGuard() : is_held_(expects_forks.load(std::memory_order_relaxed)) {
  if (!is_held_) return;
  thread_local const OpensslThreadState state;
  ::pthread_rwlock_rdlock(&fork_gate);
}

ForkGuard::~ForkGuard() {
  if (is_held_) ::pthread_rwlock_unlock(&fork_gate);
}

}  // namespace dagferry
