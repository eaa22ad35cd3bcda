#pragma once

#include <filesystem>

#include "config/settings.hpp"

namespace dagferry::app {

// A TOML file of settings. Those at its top are for every command that has them, and those under
// [serve], [get] or [push] for that command.
struct ConfigFile {
  std::string repo;
  Layer shared;
  std::map<Command, Layer> sections;

  // Checks all of it, whichever command is run. An error gives the file and the line. Paths are
  // taken from the file's folder, and "~/" from `home`.
  static Result<ConfigFile> read(const std::filesystem::path& path, const std::string& home);

  [[nodiscard]] Layer for_command(Command command) const;
};

}  // namespace dagferry::app
