// Serves a path from one node and fetches it with another, over loopback.
//
//   copy_example SOURCE DESTINATION REPOS_FOLDER
#include <dagferry/node.hpp>
#include <iostream>

namespace {

int fail(const dagferry::Error& error) {
  std::cerr << error.message << '\n';
  return 1;
}

int copy(const std::filesystem::path& source, const std::filesystem::path& destination,
         const std::filesystem::path& repos) {
  auto sender = dagferry::Node::open(repos / "sender");
  if (!sender) return fail(sender.error());
  auto receiver = dagferry::Node::open(repos / "receiver");
  if (!receiver) return fail(receiver.error());

  // The path is served for as long as this object lives.
  const auto serving =
      sender->serve({.sources = {{.path = source}}, .listen = {"/ip4/127.0.0.1/tcp/0"}});
  if (!serving) return fail(serving.error());
  if (serving->roots().empty()) return fail({dagferry::ErrorCode::not_found, "there is no root"});

  const dagferry::GetRequest request{
      .target = {serving->roots().front().cid},
      .sources = serving->addresses(),
      .destination = {dagferry::Destination::Kind::files, destination}};
  const dagferry::Outcome outcome =
      receiver->get(request, {.on_progress = [](const dagferry::Progress& progress) {
                      std::cout << '\r' << progress.bytes << " bytes" << std::flush;
                    }});
  if (outcome.error) return fail(*outcome.error);
  std::cout << '\r' << outcome.progress.bytes << " bytes, " << to_string(outcome.status) << '\n';
  return outcome.status == dagferry::Outcome::Status::completed ? 0 : 1;
}

}  // namespace

int main(int count, char** words) {
  const std::span arguments(words, static_cast<std::size_t>(count));
  if (arguments.size() == 4) return copy(arguments[1], arguments[2], arguments[3]);
  std::cerr << "usage: copy_example SOURCE DESTINATION REPOS_FOLDER\n";
  return 2;
}
