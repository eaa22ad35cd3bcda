#pragma once

#include "base/os/file_system.hpp"

namespace dagferry {

// Makes calls on paths of which many in a row lie in one folder. It keeps that folder open, so that
// the system need not resolve each whole path. It therefore follows a folder that is moved, until
// close(). For one thread at a time.
class LastFolder {
 public:
  explicit LastFolder(FileSystem& file_system) : file_system_(&file_system) {}

  FileResult<File> open(const std::string& path, int flags, mode_t mode = DEFFILEMODE) {
    return file_system_->open_in(folder_of(path), path, flags, mode);
  }
  FileResult<std::optional<FileStatus>> status_of(const std::string& path) {
    return file_system_->status_in(folder_of(path), path);
  }
  // Both paths must lie in the same folder.
  FileResult<void> rename(const std::string& from, const std::string& to, bool replace) {
    return file_system_->rename_in(folder_of(to), from, to, replace);
  }
  void close() { *this = LastFolder(*file_system_); }

 private:
  // Opening the folder costs about what it saves in this many calls.
  static constexpr std::size_t calls_before_opening = 4;

  const Descriptor& folder_of(const std::string& path) {
    const std::string_view folder = std::string_view(path).substr(0, path.rfind('/') + 1);
    if (folder != path_) {
      path_ = folder;
      descriptor_ = {};
      calls_ = 0;
    }
    if (++calls_ == calls_before_opening) descriptor_ = file_system_->open_folder(path_);
    return descriptor_;
  }

  FileSystem* file_system_;
  // With its closing slash.
  std::string path_;
  Descriptor descriptor_;
  std::size_t calls_ = 0;
};

}  // namespace dagferry
