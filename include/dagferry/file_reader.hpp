// Verified random access: any range of a file under a root, read into memory.
#pragma once

#include "dagferry/node.hpp"

namespace dagferry {

namespace detail {
class FileCursor;
class MemoryFetcher;
}  // namespace detail

struct ReadOptions {
  // For the blocks that were used last, of all files and folders.
  std::size_t cache_bytes = 64 << 20;
  // For each open file. A read that begins where the last one ended also fetches what follows it:
  // about as much as has been read in sequence, up to this.
  std::size_t read_ahead_bytes = 32 << 20;
};

// Use it on one thread at a time. It may outlive its FileReader, but not its Node.
class OpenFile {
 public:
  explicit OpenFile(std::unique_ptr<detail::FileCursor> cursor);
  OpenFile(OpenFile&& other) noexcept;
  OpenFile& operator=(OpenFile&& other) noexcept;
  ~OpenFile();

  [[nodiscard]] const Cid& cid() const;
  [[nodiscard]] std::uint64_t size() const;

  // Fills `out`, unless the file ends first, and returns the count. Only verified bytes are ever
  // written to it. A read that failed can be tried again.
  Result<std::size_t> read(std::uint64_t offset, std::span<std::uint8_t> out,
                           const Watch& watch = {});

 private:
  std::unique_ptr<detail::FileCursor> cursor_;
};

// Takes blocks from its cache, from the repo, and else from a request's sources. It stores none on
// disk. Of a request, only the target and what concerns its sources count. The node must outlive
// this object. Safe to use from any thread, but not from a Policy or a Validator.
class FileReader {
 public:
  explicit FileReader(Node& node, const ReadOptions& options = {});

  // What the target's path leads to. Nothing if the DAG has no such path, whereas `not_found` means
  // that a block on the way could not be had.
  [[nodiscard]] Result<std::optional<Entry>> find(const GetRequest& request,
                                                  const Watch& watch = {}) const;
  // Fails with `not_found` in both those cases, and with `invalid_argument` unless it is a file. A
  // name is resolved once, so the file stays the same while it is open.
  [[nodiscard]] Result<OpenFile> open(const GetRequest& request, const Watch& watch = {}) const;

 private:
  Node* node_;
  std::size_t read_ahead_bytes_;
  std::shared_ptr<detail::MemoryFetcher> fetcher_;
};

}  // namespace dagferry
