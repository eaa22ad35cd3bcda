#include "disk/source_node.hpp"

#include "support/hooks.hpp"

namespace dagferry::test {
namespace {

constexpr const char* any_loopback_port = "/ip4/127.0.0.1/tcp/0";
// The last connection or the last push may not have closed yet, so the first attempts can fail.
constexpr MonitorOptions impatient{.max_restarts = 10,
                                   .restart_backoff = std::chrono::milliseconds(2)};

std::shared_ptr<Hooks> also_serving(const std::shared_ptr<Dag>& dag) {
  auto hooks = std::make_shared<Hooks>();
  hooks->request = [dag](const RequestInfo& request) {
    return dag->has(request.root) ? Admission{.store = dag} : Admission{};
  };
  return hooks;
}

Result<void> if_completed(const Outcome& outcome) {
  if (outcome.status == Outcome::Status::completed) return {};
  return fail(outcome.error.value_or(Error()).code, "{}", describe(outcome));
}

}  // namespace

SourceNode::SourceNode()
    : node_(must(detail::Core::open_node(files_, "/repo", {.policy = also_serving(dag)}))),
      serving_(must(node_.serve({.listen = {any_loopback_port}}))) {}

Cid SourceNode::add(const FileTree& tree) {
  const std::string path = fmt::format("/tree-{}", ++trees_);
  write_tree(files_, path, tree);
  return must(node_.add({.path = path})).roots.at(0).cid;
}

Result<void> SourceNode::get(Node& receiver, const Cid& root, const Destination& destination) {
  return if_completed(receiver.get({.target = {root},
                                    .sources = serving_.addresses(),
                                    .destination = destination,
                                    .monitor = impatient}));
}

Result<void> SourceNode::push(Node& receiver, const Cid& root, const std::string& inbox) {
  const Serving receiving =
      TRY(receiver.serve({.listen = {any_loopback_port}, .accept_push = {"any"}, .inbox = inbox}));
  return if_completed(node_.push({.root = root,
                                  .addresses = receiving.addresses(),
                                  .name = pushed_name,
                                  .monitor = impatient}));
}

std::string noise(std::uint64_t seed, std::size_t size) {
  std::mt19937_64 random(seed);
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

}  // namespace dagferry::test
