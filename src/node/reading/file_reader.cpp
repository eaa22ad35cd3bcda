#include "dagferry/file_reader.hpp"

#include "base/text.hpp"
#include "node/entries.hpp"
#include "node/reading/file_cursor.hpp"
#include "node/remote_listing.hpp"
#include "unixfs/selectors.hpp"
#include "unixfs/views.hpp"

namespace dagferry {
namespace {

// For a root, with no selector and no destination.
Result<GetRequest> request_to_read(Node& node, const GetRequest& given, const Watch& watch) {
  GetRequest request = detail::listing_request(given);
  request.selector.clear();
  request.target = TRY(node.resolve_name(request, watch));
  if (request.target.root.empty())
    return fail(ErrorCode::invalid_argument, "the request has no root");
  return request;
}

// Null if there is no such path. Only this walk over verified blocks decides that, and no source.
Result<detail::CachedBlockPtr> follow_path(detail::MemoryFetcher& fetcher, GetRequest request,
                                           const std::stop_token& stop) {
  request.scope = Scope::block;
  const Target& target = request.target;
  const auto query = TRY(unixfs::path_query(target.path, ipld::Query::one_block().syntax));
  ipld::Walker walker(target.root, query.selector, unixfs::views());
  detail::MemoryFetcher::Lease fetch;
  while (const ipld::Step* step = walker.step()) {
    Result<detail::CachedBlockPtr> block = fetcher.cache().find(step->cid);
    if (!*block) {
      if (!fetch) fetch = TRY(fetcher.start(request, 0));
      block = fetch->await(step->cid, stop);
      if (!block) fetch->stop();
    }
    if (!block || (step->path_segments == target.path.size() && !step->task)) return block;
    TRY(walker.supply((*block)->data.view()));
  }
  if (walker.reach() < target.path.size()) return nullptr;
  return fail(ErrorCode::invalid_argument, "the path ends inside a block, and not at a link");
}

Entry entry_at(const Target& target, const detail::CachedBlock& block) {
  Entry entry = detail::describe_entry(target.path.empty() ? "" : target.path.back(), block.cid,
                                       {block.data.size(), block.data});
  if (block.layout) entry.size = block.layout->size();
  return entry;
}

}  // namespace

OpenFile::OpenFile(std::unique_ptr<detail::FileCursor> cursor) : cursor_(std::move(cursor)) {}
OpenFile::OpenFile(OpenFile&& other) noexcept = default;
OpenFile& OpenFile::operator=(OpenFile&& other) noexcept = default;
OpenFile::~OpenFile() = default;

const Cid& OpenFile::cid() const { return cursor_->cid(); }
std::uint64_t OpenFile::size() const { return cursor_->size(); }

Result<std::size_t> OpenFile::read(std::uint64_t offset, std::span<std::uint8_t> out,
                                   const Watch& watch) {
  return cursor_->read(offset, out, watch.stop);
}

FileReader::FileReader(Node& node, const ReadOptions& options)
    : node_(&node),
      read_ahead_bytes_(options.read_ahead_bytes),
      fetcher_(
          std::make_shared<detail::MemoryFetcher>(detail::Core::of(node), options.cache_bytes)) {}

Result<std::optional<Entry>> FileReader::find(const GetRequest& request, const Watch& watch) const {
  const GetRequest pinned = TRY(request_to_read(*node_, request, watch));
  const detail::CachedBlockPtr block = TRY(follow_path(*fetcher_, pinned, watch.stop));
  if (!block) return std::nullopt;
  return entry_at(pinned.target, *block);
}

Result<OpenFile> FileReader::open(const GetRequest& request, const Watch& watch) const {
  GetRequest pinned = TRY(request_to_read(*node_, request, watch));
  detail::CachedBlockPtr top = TRY(follow_path(*fetcher_, pinned, watch.stop));
  if (top && top->layout) {
    return OpenFile(std::make_unique<detail::FileCursor>(fetcher_, std::move(pinned),
                                                         std::move(top), read_ahead_bytes_));
  }
  std::string place = pinned.target.root.to_string();
  for (const std::string& segment : pinned.target.path) place += "/" + escape(segment);
  if (!top) return fail(ErrorCode::not_found, "the path was not found: there is no {}", place);
  if (entry_at(pinned.target, *top).type != Entry::Type::file)
    return fail(ErrorCode::invalid_argument, "{} is not a file", place);
  return fail(fmt::format("invalid UnixFS file at {}", place), top->layout.error());
}

}  // namespace dagferry
