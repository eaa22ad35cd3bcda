// The names under which a request writes its files until they are whole. A DAG cannot contain them,
// because they are made from the DAG's own hash.
#pragma once

#include <string>

namespace dagferry::repo {

// NAME.<tag>.part
std::string staging_path_of(const std::string& path, const std::string& request);
std::string staging_suffix_of(const std::string& request);
// Where a CAR's earlier part waits while a new one is written.
inline std::string aside_path_of(const std::string& staging) { return staging + ".old"; }
bool is_staging_path_of(const std::string& path, const std::string& request);

}  // namespace dagferry::repo
