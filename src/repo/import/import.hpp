#pragma once

#include "repo/import/next_version.hpp"

namespace dagferry::repo {

struct ImportSpec {
  // As the user gave it. Empty if `descriptor` is to be read.
  std::string path;
  int descriptor = -1;
  ImportSettings settings;
  // A CAR is a file like any other.
  bool as_file = false;
  // It joins the repo's own roots, and is not only served.
  bool add = true;
  // Its share is served only under a grant.
  bool is_private = false;
  // In place of the repo's.
  std::optional<std::uint64_t> free_space_floor;
  // With a name, the import is its next version, and a CAR is a file.
  NameSpec name;
  // Of the last import of the same path and name. After an error it is empty.
  TreeCache* cache = nullptr;
  // The source is known to change, so small files that have to be read are copied.
  bool copies_changed_files = false;
};

struct Import {
  ShareRecord share;
  Missing missing;
  Skipped skipped;
  // A CAR has a block that we cannot decode, so what lies under it is unknown.
  std::optional<Error> unwalkable;
  // While it lives, another import of the same path does not drop the share.
  Leases::Turn hold;
};

// Turns a path or a stream into a share. If it fails, the blocks verified so far stay in the repo.
Result<Import> import(Repo& repo, const ImportSpec& spec, const Watch& watch);

}  // namespace dagferry::repo
