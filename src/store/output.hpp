// The kinds of destination that a repo can write.
#pragma once

#include <stop_token>

#include "ipld/destination.hpp"
#include "store/session.hpp"
#include "unixfs/tree_reader.hpp"

namespace dagferry::store {

struct OutputSpec {
  Cid root;
  // Equal for two requests with the same output: a hash, as text.
  std::string request;
  // Absolute, with no symlink among its parents. Empty for a stream, or for blocks alone.
  std::string path;
  bool overwrite = false;
  // Of a folder: what the DAG does not have goes at the end.
  bool delete_extra = false;
  unixfs::Target target;

  // Of a stream. If there is no descriptor, `path` is opened.
  int descriptor = -1;
  std::stop_token stop;

  // Of a push.
  std::optional<Session::Sharing> sharing;
  // Files, folders and symlinks take room on a disk even if they are empty.
  std::uint64_t entries_max = UINT64_MAX;
};

// Files and folders. Raw leaves go straight into their files, and the rest into a pack.
std::unique_ptr<ipld::Destination> make_tree_output(Repo& repo, OutputSpec spec);
// A CARv1, which is then the only place of its blocks.
std::unique_ptr<ipld::Destination> make_car_output(Repo& repo, OutputSpec spec);
// One file's bytes, or a CARv1. A stream cannot be read back, so the blocks also go into a pack.
std::unique_ptr<ipld::Destination> make_file_stream(Repo& repo, OutputSpec spec);
std::unique_ptr<ipld::Destination> make_car_stream(Repo& repo, OutputSpec spec);
// Blocks alone: into packs, or into an application's store.
std::unique_ptr<ipld::Destination> make_block_output(Repo& repo, OutputSpec spec);
std::unique_ptr<ipld::Destination> make_application_output(Repo& repo,
                                                           std::shared_ptr<BlockStore> store);

}  // namespace dagferry::store
