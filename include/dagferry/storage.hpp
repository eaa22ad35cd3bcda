#pragma once

#include <string>

namespace dagferry {

// Where a node keeps its blocks and its records, if not in its repo's folder. The credentials for
// S3 come from the process's AWS_* variables and profile files. See docs/how-to/run-a-fleet.md.
struct StorageOptions {
  // s3://BUCKET/PREFIX, for the packs. The repo or the catalog remembers it.
  std::string store;
  // postgresql://..., which makes the node one of a fleet. The repo's own roots and transfers are
  // then left alone.
  std::string catalog;
};

}  // namespace dagferry
