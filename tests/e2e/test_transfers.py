"""`transfers`, on either end of a transfer that a proxy holds."""

import signal
from pathlib import Path

import pytest

from harness.dags import MEBIBYTE, write_noise
from harness.programs import GATEWAY, assert_same_tree


@pytest.fixture
def server(sender):
    return sender.serve(write_noise(Path("source"), 64 * MEBIBYTE))


@pytest.fixture
def link(server, proxy):
    return proxy(server.address, 4 * MEBIBYTE)


@pytest.fixture
def running(sender, receiver, server, link):
    command = receiver.start("get", server.root, "--from", link.address, "-o", "out")
    command.expect("progress", lambda line: line["bytes"] > 3 * MEBIBYTE)
    for repo in (sender, receiver):
        repo.until_transfer(lambda one: one["status"] == "Ongoing")
    return command


def test_both_ends_list_and_show_a_live_transfer(sender, receiver, server, running):
    (ours,), (theirs,) = receiver.transfers(), sender.transfers()
    assert ours | {"status": "Ongoing", "direction": "pull", "role": "initiator"} == ours
    assert ours | {"peer": server.ready["peer"], "root": server.root, "error": None} == ours
    assert (theirs["role"], theirs["peer"]) == ("responder", receiver.run("id").text)
    assert ours["deadline"] > ours["created"]

    assert ours["id"] in receiver.run("transfers").text
    shown = receiver.run("transfers", "show", ours["id"][:4]).text
    assert "with no progress, it fails in" in shown
    assert "TransferInitiated" in shown
    summary = sender.run("transfers", "list", "--summary", "--json").done
    assert summary["statuses"] == {"Ongoing": 1}
    assert (summary["requests"], summary["faults"]) == ({"incoming": 1, "outgoing": 0}, [])
    assert receiver.transfers("--status", "failed") == []
    assert receiver.transfers("--peer", theirs["peer"]) == []
    assert receiver.transfers("--older-than", "1h") == []


@pytest.mark.parametrize("end", ["sender", "receiver"])
def test_either_end_pauses_resumes_and_restarts(request, end, sender, receiver, link, running):
    repo = request.getfixturevalue(end)
    assert repo.run("transfers", "pause", "--status", "Ongoing", "--json").done["deadline"] is None
    link.release()
    other = receiver if repo is sender else sender
    other.until_transfer(lambda one: one["waiting_on"] == "peer_pause")
    running.expect("progress", lambda line: line["phase"] == "paused")
    assert not Path("out").exists()

    transfer = repo.transfers()[0]["id"]
    if repo is sender:
        repo.run("transfers", "restart", transfer)
        receiver.until_transfer(lambda one: one["restarts"] == 1)
    repo.run("transfers", "resume", transfer)
    assert running.expect("done")["status"] == "completed"
    assert_same_tree(Path("source"), Path("out"))
    assert "has finished" in repo.run("transfers", "pause", transfer, expect=1).stderr


@pytest.mark.parametrize("end", ["sender", "receiver"])
def test_either_end_cancels_and_what_came_is_kept(request, end, receiver, server, link, running):
    repo = request.getfixturevalue(end)
    cancelled = repo.run("transfers", "cancel", repo.transfers()[0]["id"], "--json").done
    assert cancelled["status"] == "Cancelled"
    link.release()
    assert (running.expect("done")["status"], running.wait().code) == ("cancelled", 1)
    assert receiver.get(server.root, server.address, "-o", "out")["wire_bytes"] < 61.1 * MEBIBYTE


def test_a_dead_transfer_can_be_cancelled_and_stays_so(receiver, server, link):
    daemon = receiver.serve()
    transfer = receiver.run("get", server.root, "--from", link.address, "--detach").text
    link.until_holding()
    server.stop(signal.SIGKILL)
    for action in ("show", "cancel"):
        daemon.stop(signal.SIGKILL)
        daemon = receiver.serve()
        receiver.run("transfers", action, transfer)
    daemon.stop(signal.SIGKILL)
    receiver.serve()
    assert [one["status"] for one in receiver.transfers()] == ["Cancelled"]


@pytest.mark.parametrize("kind", ["peer", "gateway"])
def test_a_detached_get_goes_on_with_the_source_of_the_command_that_joins_it(
    kind, receiver, new_repo, server, link
):
    other = new_repo().serve("source", *GATEWAY)
    receiver.serve()
    receiver.run("get", server.root, "--from", link.address, "-o", "out", "--detach")
    link.until_holding()
    receiver.get(server.root, other.address if kind == "peer" else other.ready[kind], "-o", "out")
    assert_same_tree(Path("source"), Path("out"))
    assert [one["peer"] for one in receiver.transfers()] == [other.ready[kind]]


def test_a_command_that_joins_a_detached_get_can_share_it(receiver, new_repo, server):
    daemon = receiver.serve()
    get = ("get", server.root, "--from", server.address, "-o", "out")
    receiver.run(*get, "--limit-rate", "2MiB", "--detach")
    receiver.until_transfer(lambda one: one["bytes"] > 0)
    receiver.run(*get, "--share")
    new_repo().get(server.root, daemon.address, "-o", "again")
    assert_same_tree(Path("source"), Path("again"))


def test_an_interrupted_command_can_be_handed_to_a_daemon(receiver, link, running):
    running.stop()
    link.release()
    transfer = receiver.transfers()[0]["id"]
    assert "run its command again" in receiver.run("transfers", "resume", transfer, expect=1).stderr
    receiver.serve()
    receiver.run("transfers", "resume", transfer)
    assert receiver.until_transfer(lambda one: one["finished"])["status"] == "Completed"
    assert_same_tree(Path("source"), Path("out"))


def test_prune_forgets_only_what_has_finished(receiver, server, request):
    receiver.get(server.root, server.address, "--scope", "block", "--car", "root.car")
    request.getfixturevalue("running")
    assert receiver.run("transfers", "prune", "--older-than", "1h", "--json").done == {"pruned": 0}
    assert receiver.run("transfers", "prune", "--json").done == {"pruned": 1}
    assert [one["status"] for one in receiver.transfers()] == ["Ongoing"]


def test_mistakes_are_named(receiver, server):
    receiver.serve()
    Path("taken").write_text("mine")
    get = ["get", server.root, "--from", server.address]
    for words, code, message in [
        (["transfers", "stop"], 2, "there is no action 'stop'"),
        (["transfers", "cancel"], 2, "needs an ID"),
        (["transfers", "show", "zz"], 1, "there is no transfer 'zz'"),
        (["transfers", "--status", "Done"], 2, "use Requested, Queued"),
        (["transfers", "--peer", "bob"], 2, "not a peer ID"),
        ([*get, "--protocol", "http"], 2, "there is no protocol"),
        ([*get, "--detach", "-o", "-"], 2, "not a stream"),
        ([*get, "--detach", "-o", "taken"], 1, "already exists"),
    ]:
        assert message in receiver.run(*words, expect=code).stderr
