// DAGs in memory, for tests and benchmarks.
#pragma once

#include <filesystem>
#include <mutex>
#include <unordered_map>

#include "ipld/selector_syntax.hpp"
#include "storage/block_source.hpp"
#include "unixfs/attribute_dag.hpp"
#include "unixfs/builder.hpp"

namespace dagferry::test {

class Dag : public BlockStore {
 public:
  Result<std::optional<Bytes>> get(const Cid& cid) override;
  Result<void> put(const Cid& cid, ByteView data) override;

  Cid add(Bytes data, std::uint64_t codec = ipld::codec::raw);
  Cid add(const ipld::Value& value);
  // A raw block of `size` bytes that no other seed gives.
  Cid add_leaf(std::uint64_t seed, std::size_t size);
  // DAG-CBOR lists of `fanout` links each, over `leaves` distinct DAG-CBOR leaves.
  Cid add_tree(std::size_t leaves, std::size_t leaf_bytes, std::size_t fanout = 16,
               std::uint64_t seed = 0);
  // Each block links to the one before, and with `side_leaves` then to a leaf of its own.
  Cid add_chain(std::size_t length, bool side_leaves = false);
  unixfs::Built add_file(std::string_view content, std::size_t chunk_bytes, std::size_t fanout,
                         bool raw_leaves = true);
  unixfs::Built add_folder(std::vector<unixfs::Entry> entries);
  unixfs::BlockConsumer consumer();

  void remove(const Cid& cid);
  void copy_from(Dag& other, std::span<const Cid> cids);
  [[nodiscard]] bool has(const Cid& cid);
  [[nodiscard]] std::size_t size();
  [[nodiscard]] std::vector<Cid> cids();
  // Calls of get() so far.
  [[nodiscard]] std::size_t reads();
  void write_car(const std::filesystem::path& path, const Cid& root);

 private:
  std::mutex mutex_;
  std::unordered_map<Cid, Bytes> blocks_;
  std::size_t reads_ = 0;
};

struct Loads {
  std::vector<Cid> cids;
  bool failed = false;
};

// Drives a walker as a responder does. Blocks on the way to its start are left out.
Loads walk(Dag& dag, ipld::Walker& walker, std::size_t loads_max = SIZE_MAX);
Loads walk(Dag& dag, const Cid& root, const ipld::Query& query = ipld::Query::whole_dag(),
           std::size_t loads_max = SIZE_MAX);

std::vector<Cid> first_occurrences(std::span<const Cid> cids);

// Fails unless the value has exactly DAG-PB's form, with its links sorted by name.
Result<Bytes> encode_dag_pb(const ipld::Value& value);

struct NamedAttributes {
  std::string name;
  unixfs::EntryAttributes entry;
};
// The entries may come in any order.
Result<Cid> build_folder_attributes(const std::vector<NamedAttributes>& entries,
                                    const unixfs::BlockConsumer& consume);

struct CarContent {
  std::vector<Cid> roots;
  std::vector<Cid> cids;
};
Result<CarContent> read_car(ByteView bytes, Dag* into = nullptr);

}  // namespace dagferry::test
