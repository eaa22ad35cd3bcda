// The kinds of destination that a repo can write.
#pragma once

#include <stop_token>

#include "base/ignore_rules.hpp"
#include "repo/write_batch.hpp"
#include "storage/destination.hpp"
#include "unixfs/tree_reader.hpp"

namespace dagferry::repo {

struct OutputSpec {
  Cid root;
  // Equal for two requests with the same output: a hash, as text.
  std::string request;
  // Absolute, with no symlink among its parents. Empty for a stream, or for blocks alone.
  std::string path;
  // If set, `path` was given as a folder, in which anything but a folder gets this name.
  std::string name_in_folder;
  // These four are as in the public Destination.
  bool overwrite = false;
  bool update = false;
  bool delete_extra = false;
  bool dry_run = false;
  // What the walk leaves out, and so must not be deleted.
  IgnoreRules excluded;
  // The caller's. By default, that of the thread that makes the output.
  std::optional<mode_t> umask;
  // In place of the repo's.
  std::optional<std::uint64_t> free_space_floor;
  unixfs::Target target;

  // Of a stream. If there is no descriptor, `path` is opened.
  int descriptor = -1;
  std::stop_token stop;

  // Of a push, and of a fetch that is shared.
  std::optional<WriteBatch::Sharing> sharing;
  // Files, folders and symlinks take room on a disk even if they are empty.
  std::uint64_t entries_max = UINT64_MAX;
  // The source has modes and dates, so the output must not do without them.
  bool needs_attributes = false;
  // The root that the last update wrote in full, if the entries that both have just the same are to
  // be left out unseen. The update fails wherever that is not enough, and the caller then does
  // without.
  Cid base;

  [[nodiscard]] bool is_push() const { return sharing && !sharing->destination; }
};

// That of the calling thread, which may have one of its own.
mode_t current_umask();

// Files and folders. Raw leaves go straight into their files, and the rest into a pack.
std::unique_ptr<storage::Destination> make_tree_output(Repo& repo, OutputSpec spec);
// A CARv1, which is then the only place of its blocks.
std::unique_ptr<storage::Destination> make_car_output(Repo& repo, OutputSpec spec);
// One file's bytes, or a CARv1. A stream cannot be read back, so the blocks also go into a pack.
std::unique_ptr<storage::Destination> make_file_stream(Repo& repo, OutputSpec spec);
std::unique_ptr<storage::Destination> make_car_stream(Repo& repo, OutputSpec spec);
// Blocks alone: into packs, or into an application's store.
std::unique_ptr<storage::Destination> make_block_output(Repo& repo, OutputSpec spec);
std::unique_ptr<storage::Destination> make_application_output(Repo& repo,
                                                              std::shared_ptr<BlockStore> store);

}  // namespace dagferry::repo
