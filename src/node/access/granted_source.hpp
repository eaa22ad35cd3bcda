#pragma once

#include "node/access/served_set.hpp"
#include "repo/reader.hpp"

namespace dagferry::detail {

// The blocks that one caller may read. It loses a private root as soon as the caller does, also in
// the middle of a walk.
class GrantedSource final : public storage::BlockSource {
 public:
  GrantedSource(repo::Repo& repo, const ServedSet& served, ReadScope readable, bool always_verify)
      : repo_(&repo),
        served_(&served),
        readable_(std::move(readable)),
        always_verify_(always_verify),
        reader_(repo, {.only = readable_.shares, .always_verify = always_verify}) {}

  void close_files() override { reader_.close_files(); }

 private:
  Result<std::optional<storage::Found>> find_stored(const Cid& cid,
                                                    std::size_t read_up_to) override {
    if (served_->narrow(readable_))
      reader_ = repo::Reader(*repo_, {.only = readable_.shares, .always_verify = always_verify_});
    return reader_.find(cid, read_up_to);
  }

  repo::Repo* repo_;
  const ServedSet* served_;
  ReadScope readable_;
  bool always_verify_;
  repo::Reader reader_;
};

}  // namespace dagferry::detail
