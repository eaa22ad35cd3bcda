#pragma once

#include <mutex>

#include "dagferry/progress.hpp"
#include "net/keys.hpp"
#include "repo/repo.hpp"

namespace dagferry::detail {

// The repo's private key, which is made on first use. Safe to use from several threads.
class Identity {
 public:
  explicit Identity(repo::Repo& repo) : repo_(&repo) {}

  Result<net::PeerId> peer_id();
  // Fails with `corrupt` if the key is damaged or gone. Having none yet is no fault.
  Result<void> check();
  Result<void> import(ByteView key, bool replace);
  // If check() finds damage, adopts a sound key that the user has put in place, or makes a new one.
  Result<void> repair(const Watch& watch);

  // For the network. After either call, import() and repair() refuse to change the key.
  Result<net::PrivateKey> use_key();
  net::PrivateKey use_throwaway_key();

 private:
  Result<net::PrivateKey> load();

  repo::Repo* repo_;
  std::mutex mutex_;
  bool is_in_use_ = false;
};

}  // namespace dagferry::detail
