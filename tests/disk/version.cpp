#include "disk/version.hpp"

#include "node/fetch_plan.hpp"
#include "support/check.hpp"
#include "support/dag.hpp"

namespace dagferry::test {
namespace {

constexpr unixfs::Profile tiny_chunks{"tiny", 1, 16, 3, true, true};

struct VersionBuilder {
  const FileTree* tree;
  unixfs::BlockConsumer to_blocks;
  unixfs::BlockConsumer to_attributes;

  unixfs::Built build_file(std::string_view bytes) const {
    unixfs::FileBuilder builder(tiny_chunks, {}, to_blocks);
    for (std::size_t at = 0; at < bytes.size(); at += tiny_chunks.chunk_bytes)
      must(builder.add_chunks(Buffer::copy_of(as_bytes(bytes.substr(at, tiny_chunks.chunk_bytes))),
                              true));
    return must(std::move(builder).finish());
  }

  // Returns the folder, and the attributes of its entries.
  std::pair<unixfs::Built, Cid> build_folder(const std::string& prefix) const {
    std::vector<unixfs::Entry> entries;
    std::vector<NamedAttributes> attributes;
    for (const auto& [path, entry] : *tree) {
      if (!path.starts_with(prefix) || path.find('/', prefix.size()) != std::string::npos) continue;
      const std::int64_t time = entry.mtime_nanoseconds.value();
      unixfs::EntryAttributes own{
          {entry.mode, unixfs::Timestamp{time / std::nano::den,
                                         static_cast<std::uint32_t>(time % std::nano::den)}}};
      unixfs::Built built;
      if (entry.kind == FileEntry::Kind::file) built = build_file(entry.content);
      if (entry.kind == FileEntry::Kind::folder)
        std::tie(built, own.entries) = build_folder(path + "/");
      if (entry.kind == FileEntry::Kind::symlink)
        built = must(unixfs::build_symlink(tiny_chunks, entry.content, {}, to_blocks));
      entries.push_back({path.substr(prefix.size()), built});
      attributes.push_back({path.substr(prefix.size()), own});
    }
    return {must(unixfs::build_directory(tiny_chunks, std::move(entries), {}, to_blocks)),
            must(build_folder_attributes(attributes, to_attributes))};
  }
};

Result<void> answer_step(fetch::LocalWalk& walk, const ipld::Step& step, Dag& source) {
  if (walk.destination().is_planning() && fetch::is_sized_leaf(step))
    return walk.supply({step.claimed_bytes}, nullptr);
  if (const auto found = TRY(storage::find_if_intact(walk.destination().store(), step)))
    return walk.supply(*found, nullptr);
  const auto block =
      must(ipld::Block::verify(step.cid, SharedBytes(must(must(source.get(step.cid))))));
  return walk.supply(storage::Found::of(block), &block);
}

}  // namespace

Version::Version(const FileTree& tree) {
  const VersionBuilder builder{&tree,
                               [this](const ipld::Block& block, auto) {
                                 return blocks_.put(block.cid(), block.data().view());
                               },
                               [this](const ipld::Block& block, auto) {
                                 attributes_.push_back(block);
                                 return Result<void>();
                               }};
  const auto [top, entries] = builder.build_folder("");
  root_ = top.cid;
  attributes_.push_back(
      must(unixfs::AttributeRoot{root_, {}, {{.mode = 0755}, entries}}.to_block()));
}

Outcome Version::fetch(repo::Repo& repo, const Destination& destination,
                       const std::function<Result<bool>()>& on_block) {
  const GetRequest request{.target = {root_}, .destination = destination};
  detail::FetchPlan plan = must(detail::FetchPlan::make(request));
  if (const auto placed = plan.place(request, repo); !placed) return {.error = placed.error()};
  plan.umask = 022;
  fetch::Fetch::Setup setup = must(plan.set_up(repo)).fetch;
  fetch::LocalWalk walk(std::move(setup.wanted), std::move(setup.destination));
  const Result<void> walked = [&]() -> Result<void> {
    TRY(walk.open());
    for (const ipld::Block& block : attributes_) TRY(walk.destination().store().keep(block));
    TRY(walk.destination().use_attributes(attributes_.back().cid()));
    while (true) {
      const ipld::Step* step = TRY(walk.step());
      if (step == nullptr && !TRY(walk.next_walk())) return {};
      if (step == nullptr) continue;
      if (on_block && TRY(on_block())) TRY(walk.save());
      TRY(answer_step(walk, *step, blocks_));
    }
  }();
  return walk.close(walked ? std::nullopt : std::optional(walked.error()));
}

}  // namespace dagferry::test
