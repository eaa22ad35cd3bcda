#include "repo/index/run_table.hpp"

#include <bit>
#include <ranges>

namespace dagferry::repo {
namespace {

constexpr unsigned branch_bits = 3;
constexpr std::size_t node_runs_max = 1U << branch_bits;
// Room for 2^36 records. Those under one hash cannot be told apart at any depth.
constexpr unsigned node_bits_max = 6 * branch_bits;
constexpr std::uint64_t root_node = 1;

// Four fill a page of the database.
constexpr std::size_t page_bytes_max = 1000;
// A page's ID is its run's, followed by these bits.
constexpr unsigned page_bits = 28;
// Enough for 25 million hashes. The runs that come later are searched without a filter.
constexpr std::size_t filter_bytes_max = 48 << 20;
// A search in the database costs as much as copying this many of a run's records to memory.
constexpr std::uint64_t records_per_search = 32;
// About 10 MiB. The runs that come later are searched in the database.
constexpr std::size_t copied_records_max = 1 << 17;

unsigned bits_of(std::uint64_t node) { return static_cast<unsigned>(std::bit_width(node)) - 1; }

std::uint64_t node_of(std::uint64_t hash, unsigned bits) {
  return bits == 0 ? root_node : root_node << bits | hash >> (64 - bits);
}

RunTable::Range range_of(std::uint64_t node) {
  const unsigned bits = bits_of(node);
  const std::uint64_t first = bits == 0 ? 0 : node << (64 - bits);
  return {first, first | UINT64_MAX >> bits};
}

// No page of the run with a lower ID has this hash. The top bit is spare, for pages that would get
// the same ID and take the next ones.
std::uint64_t page_id_for(std::uint64_t run, std::uint64_t node, std::uint64_t hash) {
  return run << page_bits | hash << bits_of(node) >> (65 - page_bits);
}

std::uint64_t last_page_id_of(std::uint64_t run) { return ((run + 1) << page_bits) - 1; }

}  // namespace

Result<void> RunTable::load() { return nodes_.empty() ? reload() : Result<void>(); }

// No ID is used twice while the database is open, and a run changes only by losing records.
Result<void> RunTable::reload() {
  std::map<NodeId, Runs> before = std::exchange(nodes_, {});
  std::map<NodeId, Runs> nodes{{root_node, {}}};
  records_ = filter_bytes_ = copied_records_ = 0;
  bool is_sound = true;
  TRY(database_->query("SELECT id, node, records FROM runs ORDER BY id", {}, [&](const Row& row) {
    Run run{row.count(0), row.count(1), row.count(2)};
    is_sound = is_sound && run.node != 0 && bits_of(run.node) <= node_bits_max;
    Runs& known = before[run.node];
    const auto same = std::ranges::find(known, run.id, &Run::id);
    if (same != known.end() && same->records == run.records) run = std::move(*same);
    last_run_ = std::max(last_run_, run.id);
    records_ += run.records;
    filter_bytes_ += run.filter.encoded().size();
    copied_records_ += run.copy.size();
    nodes[run.node].push_back(std::move(run));
  }));
  if (!is_sound) return database_->fail_malformed();
  nodes_ = std::move(nodes);
  return {};
}

Result<void> RunTable::transaction(const std::function<Result<void>()>& work) {
  TRY(load());
  try {
    Result<void> result = database_->transaction(work);
    if (!result) nodes_.clear();
    return result;
  } catch (...) {
    nodes_.clear();
    throw;
  }
}

Result<void> RunTable::read_filter(Run& run) {
  if (filter_bytes_ < filter_bytes_max) {
    TRY(database_->query("SELECT filter FROM runs WHERE id = ?", {run.id},
                         [&run](const Row& row) { run.filter = HashFilter(row.bytes(0)); }));
  }
  filter_bytes_ += run.filter.encoded().size();
  run.has_filter = true;
  return {};
}

Result<void> RunTable::find(std::uint64_t hash, const Visit& visit) {
  TRY(load());
  on_path_.clear();
  for (unsigned bits = 0; bits <= bits_of(nodes_.rbegin()->first); bits += branch_bits) {
    const auto node = nodes_.find(node_of(hash, bits));
    if (node == nodes_.end()) continue;
    for (Run& run : std::views::reverse(node->second)) {
      if (!run.has_filter) TRY(read_filter(run));
      run.filter.prefetch(hash);
      on_path_.push_back(&run);
    }
  }
  for (Run* run : on_path_) {
    if (run->filter.may_have(hash)) TRY(search(*run, hash, visit));
  }
  return {};
}

Result<void> RunTable::search(Run& run, std::uint64_t hash, const Visit& visit) {
  if (run.copy.size() == 0) {
    const bool is_worth_a_copy = ++run.searches * records_per_search > run.records &&
                                 copied_records_ + run.records <= copied_records_max;
    if (!is_worth_a_copy) return for_each_record(run, {hash, hash}, visit);
    Records copy;
    TRY(append_records(run, range_of(run.node), copy));
    copied_records_ += copy.size();
    run.copy = std::move(copy);
  }
  std::size_t at = run.copy.lower_bound(hash);
  while (at < run.copy.size() && run.copy.hash_at(at) == hash && visit(run.copy[at])) ++at;
  return {};
}

Result<void> RunTable::append_records(const Run& run, Range range, Records& records) {
  return for_each_record(run, range, [&records](const Record& record) {
    records.add(record);
    return true;
  });
}

// The oldest first.
std::vector<RunTable::Run*> RunTable::runs_in(Range range) {
  std::vector<Run*> found;
  for (unsigned bits = node_bits_max + branch_bits; bits > 0;) {
    bits -= branch_bits;
    const auto end = nodes_.upper_bound(node_of(range.last, bits));
    for (auto node = nodes_.lower_bound(node_of(range.first, bits)); node != end; ++node) {
      for (Run& run : node->second) found.push_back(&run);
    }
  }
  return found;
}

Result<Records> RunTable::read(Range range) {
  TRY(load());
  Records records;
  for (const Run* run : runs_in(range)) TRY(append_records(*run, range, records));
  records.sort();
  return records;
}

Result<RunTable::Range> RunTable::range_from(std::uint64_t first) {
  TRY(load());
  const std::uint64_t width = UINT64_MAX / (2 * records_ / run_records_ + 1);
  return Range{first, first + std::min(width, UINT64_MAX - first)};
}

Result<void> RunTable::for_each_page(const Run& run, Range range, const VisitPage& visit) {
  const std::uint64_t first = std::max(range.first, range_of(run.node).first);
  return database_->scan("SELECT id, records FROM pages WHERE id BETWEEN ? AND ?",
                         {page_id_for(run.id, run.node, first), last_page_id_of(run.id)},
                         [&visit](const Row& row) { return visit(row.count(0), row.bytes(1)); });
}

Result<void> RunTable::for_each_record(const Run& run, Range range, const Visit& visit) {
  const auto visit_page = [&](std::uint64_t, ByteView page) -> Result<bool> {
    while (!page.empty()) {
      const auto record = Record::read(page);
      if (!record) return database_->fail_malformed();
      if (record->hash < range.first) continue;
      if (record->hash > range.last || !visit(*record)) return false;
    }
    return true;
  };
  return for_each_page(run, range, std::cref(visit_page));
}

Result<void> RunTable::add(Records records) {
  if (records.size() == 0) return {};
  records.sort();
  merges_paid_ += records.size() / run_records_ + 1;
  return write_run(root_node, records, 0, records.size());
}

Result<void> RunTable::write_run(NodeId node, const Records& records, std::size_t begin,
                                 std::size_t end) {
  const Run run{++last_run_, node, end - begin};
  std::size_t hashes = 1;
  for (std::size_t at = begin + 1; at < end; ++at)
    hashes += records.hash_at(at) != records.hash_at(at - 1) ? 1U : 0U;
  HashFilter filter = HashFilter::sized_for(hashes);
  Bytes page;
  std::uint64_t page_id = 0;
  for (std::size_t at = begin; at < end; ++at) {
    filter.insert(records.hash_at(at));
    append(page, records.encoded_at(at));
    if (at + 1 < end && page.size() + records.encoded_at(at + 1).size() <= page_bytes_max) continue;
    page_id = std::max(page_id + 1, page_id_for(run.id, node, records.hash_at(at)));
    TRY(database_->execute("INSERT INTO pages VALUES (?, ?)", {page_id, ByteView(page)}));
    page.clear();
  }
  nodes_[node].push_back(run);
  records_ += run.records;
  return database_->execute("INSERT INTO runs VALUES (?, ?, ?, ?)",
                            {run.id, node, run.records, filter.encoded()});
}

Result<void> RunTable::drop_run(const Run& run) {
  records_ -= run.records;
  filter_bytes_ -= run.filter.encoded().size();
  copied_records_ -= run.copy.size();
  TRY(database_->execute("DELETE FROM pages WHERE id BETWEEN ? AND ?",
                         {run.id << page_bits, last_page_id_of(run.id)}));
  return database_->execute("DELETE FROM runs WHERE id = ?", {run.id});
}

Result<void> RunTable::erase_if(Range range,
                                const std::function<bool(const Record&)>& is_unwanted) {
  std::vector<NodeId> emptied;
  for (Run* run : runs_in(range)) {
    TRY(erase_from(*run, range, is_unwanted));
    if (run->records > 0) continue;
    TRY(drop_run(*run));
    emptied.push_back(run->node);
  }
  for (const NodeId node : emptied)
    std::erase_if(nodes_.at(node), [](const Run& run) { return run.records == 0; });
  return {};
}

Result<void> RunTable::erase_from(Run& run, Range range,
                                  const std::function<bool(const Record&)>& is_unwanted) {
  std::map<std::uint64_t, Bytes> changed;
  std::uint64_t erased = 0;
  TRY(for_each_page(run, range, [&](std::uint64_t id, ByteView page) -> Result<bool> {
    const std::uint64_t erased_before = erased;
    Bytes kept;
    std::uint64_t last_hash = 0;
    while (!page.empty()) {
      const auto record = Record::read(page);
      if (!record) return database_->fail_malformed();
      last_hash = record->hash;
      if (last_hash >= range.first && last_hash <= range.last && is_unwanted(*record)) {
        ++erased;
      } else {
        record->append_to(kept);
      }
    }
    if (erased > erased_before) changed[id] = std::move(kept);
    return last_hash <= range.last;
  }));
  if (erased == 0) return {};
  if (erased > run.records) return database_->fail_malformed();
  copied_records_ -= std::exchange(run.copy, {}).size();
  run.searches = 0;
  for (const auto& [id, kept] : changed) {
    TRY(kept.empty() ? database_->execute("DELETE FROM pages WHERE id = ?", {id})
                     : database_->execute("UPDATE pages SET records = ? WHERE id = ?",
                                          {ByteView(kept), id}));
  }
  run.records -= erased;
  records_ -= erased;
  return database_->execute("UPDATE runs SET records = ? WHERE id = ?", {run.records, run.id});
}

bool RunTable::is_crowded(NodeId node, const Runs& runs) const {
  std::uint64_t records = 0;
  for (const Run& run : runs) records += run.records;
  return runs.size() >= node_runs_max ||
         (records >= node_runs_max * run_records_ && bits_of(node) < node_bits_max);
}

// All of a node's children fill at once, so their merges are spread over the next additions.
Result<void> RunTable::tidy() {
  TRY(load());
  for (std::size_t left = std::exchange(merges_paid_, 0); left > 0; --left) {
    const auto crowded = std::ranges::find_if(
        nodes_, [this](const auto& one) { return is_crowded(one.first, one.second); });
    if (crowded == nodes_.end()) break;
    TRY(transaction([this, node = crowded->first] { return merge(node); }));
  }
  return {};
}

Result<void> RunTable::merge(NodeId node) {
  Records records;
  for (const Run& run : std::exchange(nodes_.at(node), {})) {
    TRY(append_records(run, range_of(node), records));
    TRY(drop_run(run));
  }
  records.sort();
  const bool stays = records.size() <= run_records_ || bits_of(node) == node_bits_max;
  const unsigned bits = bits_of(node) + (stays ? 0 : branch_bits);
  for (std::size_t begin = 0, end = 0; begin < records.size(); begin = end) {
    const NodeId target = node_of(records.hash_at(begin), bits);
    while (end < records.size() && node_of(records.hash_at(end), bits) == target) ++end;
    TRY(write_run(target, records, begin, end));
  }
  return {};
}

}  // namespace dagferry::repo
