#pragma once

#include "dagferry/transfer.hpp"
#include "fetch/driver.hpp"
#include "repo/repo.hpp"
#include "repo/write_batch.hpp"

namespace dagferry::detail {

// What the node knows of a fetch beyond its request.
struct FetchTerms {
  // Of a name's version.
  std::uint64_t sequence = 0;
  std::string profile;
  // These three are as in OutputSpec.
  bool needs_attributes = false;
  Cid base;
  std::optional<repo::WriteBatch::Sharing> sharing;
  // For a fetch that is not stored.
  std::shared_ptr<const ipld::LinkFilter> filter;
  // From name_key_of(), if the caller has already put a root in the place of an IPNS name.
  std::string name_key;
};

// A GetRequest, checked and with its path resolved, in a form that the journal can keep.
struct FetchPlan {
  struct Extension {
    std::string name;
    DagCbor value;
  };

  Cid root;
  std::vector<std::string> target_path;
  // From the root, so it includes the target's path.
  DagCbor selector;
  std::optional<ByteRange> bytes;
  std::optional<StartPoint> start;
  std::int32_t priority = 0;
  std::vector<Extension> extensions;

  Destination::Kind kind = Destination::Kind::blocks;
  std::string path;
  bool overwrite = false;
  bool update = false;
  bool delete_extra = false;
  // Set if the path was given as a folder: the name that a single file gets in it.
  std::string name_in_folder;
  bool dry_run = false;
  bool allow_expansion = false;
  std::vector<std::string> exclude;
  std::optional<std::uint32_t> umask;
  std::optional<std::uint64_t> free_space_floor;
  // Equal for two requests with the same output.
  std::string request_key;
  // It writes neither to a stream nor to a store.
  bool can_be_stored = true;
  // The journal keeps only `needs_attributes`.
  FetchTerms terms;

  // Of what is to be fetched. place() then adds where it goes.
  static Result<FetchPlan> make(const GetRequest& request);
  Result<void> place(const GetRequest& request, repo::Repo& repo);
  [[nodiscard]] Bytes encode() const;
  static Result<FetchPlan> decode(ByteView stored);

  // Touches no file. A plan that cannot be stored takes its stream or store from `given`, and
  // `stop` ends a wait on that stream.
  Result<fetch::Driver::Setup> set_up(repo::Repo& repo, const Destination& given = {},
                                      std::stop_token stop = {}) const;
};

}  // namespace dagferry::detail
