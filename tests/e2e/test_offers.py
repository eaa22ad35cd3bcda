"""What is on offer, and to whom, while other commands and pushes come and go."""

import os
import signal
from pathlib import Path

import pytest

from harness.dags import MEBIBYTE, Dag, write_noise
from harness.gateway import ask
from harness.programs import GATEWAY, LOOPBACK, assert_same_tree

CLOSED = ("--token-file", "token")


@pytest.fixture
def may_fetch(new_repo):
    """Whether a peer that has nothing yet gets the root."""
    Path("token").write_text("first")
    for name in ("private", "extra"):
        Path(name).write_text(name)

    def attempt(root, server, *words):
        words = ("get", root, "--from", server.address, "--car", "-", *words)
        finished = new_repo().run(*words, expect=None)
        assert finished.code == 0 or "denied" in finished.stderr or "not found" in finished.stderr
        return finished.code == 0

    return attempt


def reload(server, times=1):
    server.process.send_signal(signal.SIGHUP)
    server.until_logged("(?s)" + ".*".join(["message=reloaded"] * times))


@pytest.mark.parametrize(
    "flags", [["--preserve"], ["--profile", "unixfs-v0-2015"], ["--copy"]], ids=lambda one: one[-1]
)
@pytest.mark.parametrize("command", ["add", "serve", "push"])
def test_another_import_of_a_served_path_leaves_it_on_offer(
    sender, receiver, new_repo, command, flags
):
    write_noise(Path("data/large"), MEBIBYTE + 1)
    write_noise(Path("data/small"), 10)
    server = sender.serve("data")
    for path in Path("data").iterdir():
        path.chmod(0o640)
    if command == "serve":
        sender.serve("data", *flags)
    elif command == "push":
        sender.push("data", new_repo().serve("--accept-push", "any").address, *flags)
    else:
        sender.run("add", "data", *flags)
    sender.run("gc")
    receiver.get(server.root, server.address, "-o", "copy")
    assert_same_tree(Path("data"), Path("copy"))


def test_the_rules_of_a_serve_hold_while_it_still_hashes(sender, may_fetch):
    os.mkfifo("slow")
    first = sender.start("serve", "private", "slow", "--listen", LOOPBACK, *CLOSED)
    with Path("slow").open("w") as feed:
        refused = sender.run(
            "serve", "extra", "--listen", LOOPBACK, "--limit-rate", "100MB", expect=2
        )
        assert "already served with other settings" in refused.stderr
        second = sender.serve("extra")
        feed.write("slow")
    first.until_ready()
    for root in (first.root, second.root):
        assert (may_fetch(root, first), may_fetch(root, first, *CLOSED)) == (False, True)


@pytest.mark.parametrize("ending", ["guest", signal.SIGINT, signal.SIGKILL], ids=str)
def test_a_second_serve_stays_closed_when_the_first_has_gone(sender, new_repo, may_fetch, ending):
    if ending == "guest":
        source = new_repo().serve(write_noise(Path("large"), 8 * MEBIBYTE))
        slow = ("--from", source.address, "-o", "slow", "--limit-rate", "1KiB")
        sender.start("get", source.root, *slow).expect("progress")
    first = sender.serve("private", *CLOSED)
    second = sender.serve("extra")
    second.until_logged("message=serving")
    first.stop(signal.SIGINT if ending == "guest" else ending)
    if ending != "guest":
        second.until_logged("(?s)message=serving.*message=serving")
    assert (may_fetch(second.root, second), may_fetch(second.root, second, *CLOSED)) == (
        False,
        True,
    )
    reload(second)
    assert not may_fetch(second.root, second)
    assert "anyone" not in second.stop().stderr


def test_a_reload_can_close_the_paths_of_another_serve_and_never_opens_them(sender, may_fetch):
    config = Path("serve.toml")
    config.write_text("")
    first = sender.serve("private", "--config", config, *GATEWAY)
    second = sender.serve("extra")
    config.write_text('token-file = "token"')
    reload(first)
    assert not may_fetch(second.root, second)

    config.write_text("")
    reload(first, 2)
    assert (may_fetch(first.root, first), may_fetch(second.root, first)) == (True, False)
    path = f"/ipfs/{second.root}?format=raw"
    assert ask(first.ready["gateway"], path).status == 404
    reply = ask(first.ready["gateway"], path, Authorization="Bearer first")
    assert (reply.body, reply.headers["cache-control"].split(",")[0]) == (b"extra", "private")

    first.stop(signal.SIGKILL)
    second.until_logged("(?s)message=serving.*message=serving")
    assert not may_fetch(second.root, second)


def test_an_inbox_publishes_nothing_until_it_is_added(sender, receiver, may_fetch):
    server = receiver.serve("--accept-push", "any", "--inbox", "inbox", *GATEWAY)
    root = sender.push("private", server.address)["root"]
    assert not may_fetch(root, server)
    assert ask(server.ready["gateway"], f"/ipfs/{root}?format=raw").status == 404
    server.stop()

    server = receiver.serve()
    assert (server.ready["roots"], may_fetch(root, server)) == ([], False)
    receiver.run("add", "inbox/private")
    assert may_fetch(root, server)


def test_a_push_to_the_repo_is_served_under_its_rules(sender, receiver, new_repo, may_fetch):
    server = receiver.serve("--accept-push", "any", *CLOSED)
    for pusher in (sender, new_repo()):
        root = pusher.push("private", server.address, *CLOSED)["root"]
    assert (may_fetch(root, server), may_fetch(root, server, *CLOSED)) == (False, True)
    assert len(receiver.run("ls", "--json").lines) == 1


@pytest.mark.parametrize("inbox", [[], ["--inbox", "inbox"]], ids=["repo", "inbox"])
@pytest.mark.parametrize("held", ["not offered", "closed to it", "another's upload"])
def test_a_push_draws_in_nothing_that_its_peer_may_not_fetch(
    sender, receiver, new_repo, held, inbox
):
    dag = Dag()
    secret = dag.add(b"not for this peer")
    root = dag.folder((b"x", secret))
    whole = dag.car(Path("whole.car"), root)
    Path("public").write_text("public")
    words = ["--accept-push", sender.run("id").text, *inbox]
    if held == "another's upload":
        earlier = receiver.serve("--accept-push", "any", "--inbox", "inbox")
        new_repo().push(whole, earlier.address)
        earlier.stop()
    else:
        receiver.run("add", whole)
        words += ["public"] if held == "not offered" else ["--allow", new_repo().run("id").text]
    server = receiver.serve(*words)

    done = sender.push(dag.car(Path("bait.car"), root, without=[secret]), server.address, expect=3)
    assert done["missing"][0]["cid"] == str(secret)
    assert receiver.until_transfer(lambda one: one["finished"])["status"] == "Failed"
    assert not Path("inbox/bait/x").exists()


def test_what_a_peer_has_pushed_to_an_inbox_need_not_cross_again(sender, receiver):
    write_noise(Path("data/large"), 3 * MEBIBYTE)
    server = receiver.serve("--accept-push", "any", "--inbox", "inbox")
    sender.push("data", server.address)
    Path("data/new").write_text("new")
    assert sender.push("data", server.address)["wire_bytes"] < 65536
    assert_same_tree(Path("data"), next(Path("inbox").glob("data-*")))
