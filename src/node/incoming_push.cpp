#include "node/incoming_push.hpp"

#include "base/text.hpp"
#include "ipld/dag_cbor.hpp"
#include "proto/datatransfer/vouchers.hpp"
#include "repo/output/move_output.hpp"
#include "repo/output/repo_output.hpp"
#include "repo/store.hpp"

namespace dagferry::detail {
namespace {

// Leaves room for a tag and a suffix within the usual 255 bytes.
constexpr std::size_t pushed_name_bytes_max = 200;
constexpr std::size_t name_tag_size = 8;
constexpr std::size_t hidden_tag_size = 16;
constexpr std::size_t names_max = 100;

// A hidden name could put a start-up file in a home folder.
bool is_fit_name(const std::string& name) {
  return !name.empty() && name.size() <= pushed_name_bytes_max && !name.starts_with('.') &&
         std::ranges::none_of(name,
                              [](unsigned char c) { return c == '/' || c < ' ' || c == 0x7F; });
}

std::string folder_for(const std::string& peer, const ServeRules& rules) {
  return rules.inbox_per_sender && !rules.inbox.empty() ? rules.inbox + "/" + peer : rules.inbox;
}

// Each peer has an output and a share of its own, so that none continues what another began.
std::string output_name_of(const transfer::Record& record, const std::string& inbox) {
  if (!record.output_name.empty()) return record.output_name;
  const TransferInfo& info = record.info;
  return to_hex(ipld::sha256(as_bytes(
      fmt::format("{} {} {} {}", info.peer, info.root.to_string(), to_hex(info.selector), inbox))));
}

// Makes what comes over the wire a share, and writes it through an ordinary output.
class PushOutput final : public storage::Destination {
 public:
  PushOutput(const transfer::Record& record, bool is_whole_dag, repo::Repo& repo, ServedSet& served,
             GrantKeeper& grants)
      : transfer_(record.info.id),
        root_(record.info.root),
        peer_(record.info.peer),
        proof_(datatransfer::proof_in(record.info.vouchers.front())),
        rules_(served.rules()),
        folder_(folder_for(peer_, *rules_)),
        scope_(output_name_of(record, folder_)),
        is_whole_dag_(is_whole_dag),
        name_(datatransfer::name_in(record.info.vouchers.front())),
        repo_(&repo),
        served_(&served),
        grants_(&grants) {}

  Result<storage::Earlier> open() override {
    const repo::Leases::Lease until_the_output_has_one(repo_->leases(), root_);
    TRY(open_share());
    // Only what the peer may fetch, or has itself pushed, counts as held. Otherwise it could learn
    // what we hold, and have it unpacked or served, by pushing a link to it.
    repo::Shares visible = TRY(repo_->catalog().shares_pushed_by(peer_));
    visible.merge(repo::Shares(*served_->authorize(peer_, proof_).value_or(ReadScope()).shares));
    repo::OutputSpec spec{
        .root = root_,
        .request = request(),
        .sharing = {{share_.id, std::make_shared<const repo::Shares>(std::move(visible))}}};
    if (const auto quota = rules_->push_quota)
      spec.entries_max = *quota / repo::SpaceGuard::entry_bytes;
    if (!rules_->push_quota) spec.target.expansion_flag = "--push-quota";
    if (folder_.empty()) return use(repo::make_block_output(*repo_, std::move(spec)));

    FileSystem& file_system = repo_->file_system();
    if (rules_->inbox_per_sender && !TRY(file_system.status_of(folder_))) {
      TRY(file_system.make_folders(folder_, ACCESSPERMS));
      TRY(file_system.sync_folder(rules_->inbox));
    }
    storage::Earlier earlier = TRY(is_tree() ? open_tree(spec) : open_car(spec));
    if (path_ == hidden_path() || !TRY(file_system.status_of(path_)))
      TRY(repo_->deliveries().forget_share(share_.id));
    return earlier;
  }

  storage::BlockKeeper& store() override { return output_->store(); }
  [[nodiscard]] bool may_hold_others() const override { return output_->may_hold_others(); }
  [[nodiscard]] bool wants_attributes() const override { return is_tree(); }
  // The share keeps them too, for when the tree is exported, served or pushed on.
  Result<void> use_attributes(const Cid& attribute_root) override {
    TRY(output_->use_attributes(attribute_root));
    share_.attributes = attribute_root;
    return {};
  }
  std::unique_ptr<ipld::SeenSet> make_set() override { return output_->make_set(); }
  Result<storage::WalkSink*> begin_walk(bool from_checkpoint, ipld::SeenSet& seen) override {
    return output_->begin_walk(from_checkpoint, seen);
  }
  [[nodiscard]] bool is_planning() const override { return output_->is_planning(); }
  Result<bool> give_up_planning() override { return output_->give_up_planning(); }
  Result<bool> accept_plan() override { return output_->accept_plan(); }
  void report(Outcome& outcome) override {
    if (output_) output_->report(outcome);
  }
  [[nodiscard]] bool save_is_due() const override { return output_->save_is_due(); }
  Result<void> save(ByteView checkpoint) override { return output_->save(checkpoint); }
  Result<void> close(ByteView checkpoint, bool walked_to_end) override {
    return output_->close(checkpoint, walked_to_end);
  }

  Result<void> conclude(std::uint64_t bytes, bool complete) override {
    if (complete && path_ == hidden_path()) TRY(give_tree_its_name());
    if (complete && rules_->record_deliveries)
      TRY(repo_->deliveries().add({transfer_, root_, peer_, path_}, share_.id));
    share_.added = true;
    share_.path = path_;
    share_.roots = {{root_, bytes, complete && is_whole_dag_}};
    TRY(repo_->catalog().save_share(share_));
    TRY(grants_->note_share(share_));
    if (share_.is_published()) served_->add_to_repo({share_.id});
    served_->notify_received(fmt::format("received {}{} ({}) from {}{}", complete ? "" : "part of ",
                                         root_.to_string(), format_size(bytes), peer_,
                                         path_.empty() ? "" : " as " + quote(path_)));
    return {};
  }

 private:
  [[nodiscard]] bool is_tree() const {
    return is_whole_dag_ &&
           (root_.codec() == ipld::codec::dag_pb || root_.codec() == ipld::codec::raw);
  }

  // A checkpoint counts on the share's members, and another node may remove the share at any time.
  [[nodiscard]] std::string request() const {
    return repo::OutputRecord::request_of_push(
        repo_->fleet() == nullptr ? scope_ : fmt::format("{} {}", scope_, share_.id));
  }
  // Where a tree is until it is whole. No sender can choose a hidden name.
  [[nodiscard]] std::string hidden_path() const {
    return fmt::format("{}/.incoming-{}", folder_, scope_.substr(0, hidden_tag_size));
  }

  // Nothing in the inbox is ever replaced.
  Result<storage::Earlier> open_car(repo::OutputSpec spec) {
    Result<storage::Earlier> opened;
    for (const std::string& name : names_to_try()) {
      spec.path = path_ = fmt::format("{}/{}.car", folder_, name);
      opened = use(repo::make_car_output(*repo_, spec));
      if (opened || opened.error().code != ErrorCode::exists) break;
    }
    return opened;
  }

  // An earlier channel of the same push may still be running, or closing after its sender has heard
  // of its end. The sender tries again after `busy`.
  Result<storage::Earlier> open_tree(repo::OutputSpec spec) {
    claim_ = repo_->claim("tree of push " + scope_);
    if (!claim_) return fail(ErrorCode::busy, "the same push has not ended yet");
    spec.path = path_ = TRY(find_earlier_tree()).value_or(hidden_path());
    return use(repo::make_tree_output(*repo_, std::move(spec)));
  }

  // Where this push has left its tree under a name, if that is still there.
  Result<std::optional<std::string>> find_earlier_tree() {
    FileSystem& file_system = repo_->file_system();
    const auto hidden = TRY(repo_->catalog().output(hidden_path(), request()));
    if (hidden && !repo::is_gone_from_disk(file_system, *hidden)) return std::nullopt;
    for (const std::string& name : names_to_try()) {
      const auto named = TRY(repo_->catalog().output(folder_ + "/" + name, request()));
      if (!named || repo::is_gone_from_disk(file_system, *named)) continue;
      if (hidden) TRY(repo::finish_moving_output(*repo_, *hidden, named->path));
      return named->path;
    }
    return std::nullopt;
  }

  Result<void> give_tree_its_name() {
    const auto hidden = TRY(repo_->catalog().output(path_, request()));
    if (!hidden) return fail(ErrorCode::interrupted, "the push was removed from the repo");
    Result<void> moved;
    for (const std::string& name : names_to_try()) {
      const std::string path = folder_ + "/" + name;
      moved = repo::move_output(*repo_, *hidden, path);
      if (moved) path_ = path;
      if (moved || moved.error().code != ErrorCode::exists) break;
    }
    return moved;
  }

  Result<void> open_share() {
    const auto key = storage::ShareKey::push(peer_, scope_);
    if (auto known = TRY(repo_->catalog().find_share(key))) {
      share_ = *std::move(known);
      return {};
    }
    // The share of a push that began in format 1 does not name its peer yet.
    share_ = TRY(repo_->catalog().find_share(storage::ShareKey::push_without_peer(scope_)))
                 .value_or(repo::ShareRecord{.roots = {{root_}}});
    share_.key = key;
    return repo_->catalog().save_share(share_);
  }

  [[nodiscard]] std::vector<std::string> names_to_try() const {
    const std::string cid = root_.to_string();
    const std::string tag = scope_.substr(0, name_tag_size);
    const std::string name = is_fit_name(name_) ? name_ : cid.substr(0, pushed_name_bytes_max);
    const std::size_t extension_at = std::min(name.find('.'), name.size());
    const std::string stem = name.substr(0, extension_at);
    const std::string extension = name.substr(extension_at);
    std::vector<std::string> names{name, fmt::format("{}-{}{}", stem, tag, extension)};
    // For peers that push the same at once.
    while (names.size() < names_max)
      names.push_back(fmt::format("{}-{}-{}{}", stem, tag, names.size(), extension));
    return names;
  }

  Result<storage::Earlier> use(std::unique_ptr<storage::Destination> output) {
    output_ = std::move(output);
    storage::Earlier earlier = TRY(output_->open());
    if (!earlier.attributes.empty()) share_.attributes = earlier.attributes;
    return earlier;
  }

  TransferId transfer_;
  Cid root_;
  std::string peer_;
  std::string proof_;
  std::shared_ptr<const ServeRules> rules_;
  // The inbox or the sender's folder in it, or empty.
  std::string folder_;
  // Names the output and the share.
  std::string scope_;
  bool is_whole_dag_;
  std::string name_;
  repo::Repo* repo_;
  ServedSet* served_;
  GrantKeeper* grants_;
  repo::ShareRecord share_;
  std::string path_;
  // Outlasts the output's own claim, which ends before the tree gets its name.
  std::unique_ptr<repo::Repo::Claim> claim_;
  std::unique_ptr<storage::Destination> output_;
};

}  // namespace

Result<fetch::Driver::Setup> plan_incoming_push(const transfer::Record& record,
                                                const std::shared_ptr<BlockStore>& store,
                                                repo::Repo& repo, ServedSet& served,
                                                GrantKeeper& grants) {
  const TransferInfo& transfer = record.info;
  ipld::Query query = TRY(ipld::Query::from_syntax(TRY(ipld::dag_cbor::decode(transfer.selector))));
  auto output = store ? repo::make_application_output(repo, store)
                      : std::make_unique<PushOutput>(record, query.selector->is_whole_dag(), repo,
                                                     served, grants);
  return fetch::Driver::Setup{
      .info = {.root = transfer.root, .selector = transfer.selector},
      .fetch = {.wanted = {transfer.root, std::move(query)},
                .destination = std::move(output),
                .quota = served.rules()->push_quota,
                .refreshes_attributes = true},
      .save_interval_min = repo.store().empty() ? Duration() : repo::store_save_interval};
}

}  // namespace dagferry::detail
