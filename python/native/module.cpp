// dagferry._native, which dagferry/_native.pyi describes.
#include <nanobind/stl/filesystem.h>
#include <sodium.h>

#include "dagferry/access.hpp"
#include "dagferry/diff.hpp"
#include "dagferry/fork.hpp"
#include "dagferry/text.hpp"
#include "options.hpp"
#include "session.hpp"

namespace dagferry::python {
namespace {

using Parts = Session::Parts;

void open_node(Session& session, nb::handle on_tick, const nb::kwargs& options) {
  session.open(on_tick, path_in(options, "repo"), node_options(options));
}

nb::object peer_id(Session& session, nb::handle on_tick) {
  return to_python(
      session.run(on_tick, [](Parts& parts, const Watch&) { return parts.node.peer_id(); }));
}

Result<Cid> first_root(const Added& added) {
  if (!added.roots.empty()) return added.roots.front().cid;
  return std::unexpected(Error{ErrorCode::invalid_argument, "the CAR names no root"});
}

nb::object add(Session& session, nb::handle on_tick, const nb::kwargs& options) {
  const AddRequest request = add_request(options);
  const Added added = session.run(
      on_tick, [&](Parts& parts, const Watch& watch) { return parts.node.add(request, watch); });
  const Cid root = value_or_raise(first_root(added));
  return conclude({.status = Outcome::Status::completed,
                   .missing = added.missing,
                   .skipped = added.skipped,
                   .root = root},
                  request.path)
      .attr("root");
}

void send_receipt_if_whole(Node& node, const Request& request, const Outcome& outcome,
                           const Watch& watch) {
  const GetRequest& get = request.get;
  if (!request.ticket || !request.ticket->wants_receipt || !get.target.path.empty() ||
      get.destination.dry_run || !get.destination.exclude.empty() ||
      outcome.status != Outcome::Status::completed)
    return;
  const Result<void> sent = Access(node).send_receipt(*request.ticket, get, {.stop = watch.stop});
  // A copy that was whole already has most likely been reported by an earlier call.
  if (!sent && outcome.progress.wire_bytes > 0)
    watch.on_notice("the sender has not heard that all has arrived: " + sent.error().message);
}

nb::object get(Session& session, nb::handle on_tick, Request request, const nb::kwargs& options) {
  request.get.destination = destination(options);
  const auto work = [&](Parts& parts, const Watch& watch) -> Result<Outcome> {
    Outcome outcome = parts.node.get(request.get, watch);
    watch.on_progress(outcome.progress);
    send_receipt_if_whole(parts.node, request, outcome, watch);
    return outcome;
  };
  return conclude(session.run(on_tick, work), request.get.destination.path);
}

nb::object push(Session& session, nb::handle on_tick, const nb::kwargs& options) {
  PushRequest request = push_request(options);
  AddRequest source = add_request(options);
  source.share = false;
  const auto work = [&](Parts& parts, const Watch& watch) -> Result<Outcome> {
    Added added;
    if (request.root.empty()) {
      added = DAGFERRY_TRY(parts.node.add(source, watch));
      if (added.roots.size() != 1) {
        return std::unexpected(Error{
            ErrorCode::invalid_argument,
            "the CAR names " + count_of(added.roots.size(), "root") + "; add it, and push a CID"});
      }
      request.root = added.roots.front().cid;
    }
    Outcome outcome = parts.node.push(request, watch);
    watch.on_progress(outcome.progress);
    outcome.root = request.root;
    outcome.skipped.count += added.skipped.count;
    for (const SkippedEntry& entry : added.skipped.entries)
      outcome.skipped.entries.push_back(entry);
    return outcome;
  };
  return conclude(session.run(on_tick, work), {});
}

// Both outlive the Serving, whose threads write to them.
struct ServingNews {
  std::shared_ptr<Notices> trouble = std::make_shared<Notices>();
  std::shared_ptr<Notices> progress = std::make_shared<Notices>();
};

nb::object serve(Session& session, nb::handle on_tick, Session::Key key,
                 const nb::kwargs& options) {
  const ServingNews news;
  ServeOptions serve = serve_options(options);
  serve.on_notice = std::bind_front(&Notices::add, news.trouble);
  serve.on_received = serve.on_announced = std::bind_front(&Notices::add, news.progress);
  std::vector<std::string> roots;
  const auto work = [&](Parts& parts, const Watch& watch) -> Result<std::vector<std::string>> {
    const Serving serving = DAGFERRY_TRY(parts.node.serve(serve, watch));
    for (const Root& root : serving.roots()) roots.push_back(root.cid.to_string());
    session.keep(key, serving);
    return serving.addresses();
  };
  const nb::object addresses = to_python(session.run(on_tick, work));
  return nb::make_tuple(to_python(roots), addresses, news);
}

nb::object ls(Session& session, nb::handle on_tick, const Request& request) {
  const auto work = [&](Parts& parts, const Watch& watch) -> Result<std::vector<Entry>> {
    std::vector<Entry> entries;
    const auto add_entry = [&](const Entry& entry) { entries.push_back(entry); };
    DAGFERRY_TRY(parts.node.list_remote(request.get, add_entry, watch));
    return entries;
  };
  return to_python(session.run(on_tick, work));
}

nb::object compare(Session& session, nb::handle on_tick, const nb::kwargs& options) {
  const auto side = [&](const char* name) -> DiffSide {
    if (nb::isinstance<Request>(options[name])) return nb::cast<Request&>(options[name]).get;
    return path_in(options, name);
  };
  const DiffSide before = side("before");
  const DiffSide after = side("after");
  const ExcludeOptions exclude = exclude_options(options);
  return to_python(session.run(on_tick, [&](Parts& parts, const Watch& watch) {
    return diff(parts.node, before, after, exclude, watch);
  }));
}

Request resolve(Session& session, nb::handle on_tick, Request request) {
  request.get.target = session.run(on_tick, [&](Parts& parts, const Watch& watch) {
    return parts.node.resolve_name(request.get, watch);
  });
  return request;
}

nb::object find(Session& session, nb::handle on_tick, const Request& request) {
  return to_python(session.run(on_tick, [&](Parts& parts, const Watch& watch) {
    return parts.reader.find(request.get, watch);
  }));
}

std::uint64_t open_file(Session& session, nb::handle on_tick, Session::Key key,
                        const Request& request) {
  return session.run(on_tick, [&](Parts& parts, const Watch& watch) -> Result<std::uint64_t> {
    OpenFile file = DAGFERRY_TRY(parts.reader.open(request.get, watch));
    const std::uint64_t size = file.size();
    session.keep(key, std::move(file));
    return size;
  });
}

// The library writes straight into the object that Python gets.
nb::object read(Session& session, nb::handle on_tick, Session::Key key, std::uint64_t offset,
                Py_ssize_t size) {
  const nb::object bytes = nb::steal(PyBytes_FromStringAndSize(nullptr, size));
  if (!bytes.is_valid()) throw nb::python_error();
  const std::span out(reinterpret_cast<std::uint8_t*>(PyBytes_AsString(bytes.ptr())),
                      static_cast<std::size_t>(size));
  const std::size_t count =
      session.run(on_tick, [&](Parts&, const Watch& watch) -> Result<std::size_t> {
        return DAGFERRY_TRY(session.file(key))->read(offset, out, watch);
      });
  return count == out.size() ? bytes : nb::bytes(out.data(), count);
}

Subscription subscribe(Session& session, nb::handle on_tick, const nb::kwargs& options) {
  const EventFilter filter = event_filter(options);
  return session.run(on_tick,
                     [&](Parts& parts, const Watch&) { return parts.node.subscribe(filter); });
}

// None if no event comes for a while, so that Python can see whether it still wants one.
nb::object next_event(Subscription& subscription, bool waits) {
  Result<std::optional<Event>> event;
  without_gil([&] { event = subscription.next(std::chrono::milliseconds(waits ? 50 : 0)); });
  return to_python(value_or_raise(std::move(event)));
}

// A pause that is under way cannot be taken back, so a stop ends the transfer.
void pause(const Transfer& transfer, nb::handle on_tick) {
  wait_for(on_tick, [&](const Watch& watch) {
    const std::stop_callback on_stop(watch.stop, [&] { transfer.cancel(); });
    return transfer.pause();
  });
}

void define(nb::module_& module) {
  // Python frees nothing that a daemon thread refers to at exit.
  nb::set_leak_warnings(false);
  // Unlike the program, it changes no limit, signal handler or setting of the allocator.
  if (sodium_init() < 0) throw nb::import_error("cannot start libsodium");
  prepare_for_forks();
  module.attr("version") = to_python(version());
  module.def("format_size", [](std::uint64_t bytes) { return to_python(format_size(bytes)); });
  module.def("request", [](const nb::kwargs& options) { return Request::of(options); });
  nb::class_<Request>(module, "Request")
      .def("under", &Request::under)
      .def("is_car", &Request::is_car)
      .def("copy_name", [](const Request& request) { return to_python(request.copy_name()); });
  nb::class_<Transfer>(module, "Transfer")
      .def("id", [](const Transfer& transfer) { return to_python(transfer.id()); })
      .def("progress", [](const Transfer& transfer) { return to_python(transfer.progress()); })
      .def("pause", pause)
      .def("resume", &Transfer::resume)
      .def("cancel", &Transfer::cancel);
  nb::class_<Subscription>(module, "Subscription").def("next", next_event);
  nb::class_<ServingNews>(module, "ServingNews").def("take", [](const ServingNews& news) {
    return nb::make_tuple(to_python(news.trouble->take()), to_python(news.progress->take()));
  });
  nb::class_<Session>(module, "Session")
      .def(nb::init<>())
      .def("open", open_node)
      .def("close", &Session::close)
      .def("drop", &Session::drop)
      .def("peer_id", peer_id)
      .def("add", add)
      .def("get", get)
      .def("push", push)
      .def("serve", serve)
      .def("ls", ls)
      .def("diff", compare)
      .def("resolve", resolve)
      .def("find", find)
      .def("open_file", open_file)
      .def("read", read)
      .def("subscribe", subscribe);
}

}  // namespace
}  // namespace dagferry::python

NB_MODULE(_native, module) { dagferry::python::define(module); }
