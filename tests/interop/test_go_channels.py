"""The program against go-data-transfer and Lassie: lost messages, and the Filecoin retrieval."""

import json
import signal
from pathlib import Path

import pytest

from harness.dags import MEBIBYTE, Dag, car_cids, write_noise
from harness.programs import run

QUICK = ["--stall-interval", "1s", "--restart-backoff", "100ms"]


class Source:
    def __init__(self, repo):
        self.root = repo.run("add", write_noise(Path("data"), 3 * MEBIBYTE)).text
        self.car = Path("source.car")
        repo.run("export", self.root, "--car", self.car)
        self.blocks = len(car_cids(self.car.read_bytes()))

    def words(self, push, address):
        if push:
            return ["push", self.car, "--to", address, *QUICK]
        return ["get", self.root, "--from", address, "--car", "out.car", *QUICK]

    def assert_arrived(self, go_peer=None):
        if go_peer:
            command(go_peer, "count")
            assert go_peer.expect("count")["blocks"] == self.blocks
        else:
            assert Path("out.car").read_bytes() == self.car.read_bytes()


@pytest.fixture
def source(new_repo):
    return Source(new_repo())


@pytest.fixture
def ours(new_repo):
    return new_repo()


def command(go_peer, do, **fields):
    go_peer.tell(json.dumps({"Do": do, "Voucher": {}, **fields}))


either_way = pytest.mark.parametrize("push", [False, True], ids=["pull", "push"])
lost_opening = pytest.mark.parametrize("was_seen", [False, True], ids=["opening", "acceptance"])


@either_way
@lost_opening
def test_we_restart_from_requested(go, ours, source, proxy, push, was_seen):
    go_peer = go.start("channel", *([] if push else [source.car]))
    link = proxy(go_peer.address)
    ours.serve()
    ours.run("id", link.address)
    link.mute(server=was_seen)
    ours.run(*source.words(push, link.address), "--detach")
    if was_seen:
        go_peer.expect("Accept")
    assert (
        ours.until_transfer(lambda one: one["waiting_on"] == "acceptance")["status"] == "Requested"
    )
    link.cut()

    assert ours.until_transfer(lambda one: one["finished"])["status"] == "Completed"
    assert go_peer.expect("CleanupComplete")["status"] == "Completed"
    source.assert_arrived(go_peer if push else None)
    if not was_seen:
        assert "so we open a new one" in ours.run("transfers", "show", "--status", "Completed").text


@either_way
@lost_opening
def test_go_restarts_from_requested(go, ours, source, proxy, push, was_seen):
    server = ours.serve(*(["--accept-push", "any"] if push else [source.car]))
    # Go fails a push whose opening it cannot write, so there it has to lose the message itself.
    loses_it = push and not was_seen
    go_peer = go.start(
        "channel", *(["-lose", "new"] if loses_it else []), *([source.car] if push else [])
    )
    link = proxy(server.address)
    command(go_peer, "connect", Address=link.address)
    go_peer.expect("connected")
    link.mute(server=was_seen)
    command(go_peer, "push" if push else "pull", Address=link.address, Root=source.root)
    if was_seen:
        ours.until_transfer(lambda one: one["status"] != "Requested")
    else:
        go_peer.expect("lost" if push else "TransferInitiated")
    link.cut()
    go_peer.expect("disconnected")
    command(go_peer, "restart")

    assert go_peer.expect("CleanupComplete")["status"] == "Completed"
    assert ours.until_transfer(lambda one: one["finished"])["status"] == "Completed"
    if push:
        ours.run("export", source.root, "--car", "out.car")
    source.assert_arrived(None if push else go_peer)


@either_way
def test_gos_complete_is_lost(go, ours, source, push):
    go_peer = go.start("channel", "-lose", "complete", *([] if push else [source.car]))
    done = ours.run(*source.words(push, go_peer.address), "--json").done
    go_peer.expect("lost")
    assert (done["status"], done["restarts"]) == ("completed", 0)
    assert go_peer.expect("CleanupComplete")["status"] == "Completed"
    source.assert_arrived(go_peer if push else None)


def test_a_kill_just_after_the_car_is_finalised(go, ours, source):
    # Without Complete, the command is still there when its CAR has its final name.
    go_peer = go.start("channel", "-lose", "complete", source.car)
    words = ["get", source.root, "--from", go_peer.address, "--car", "out.car"]
    running = ours.start(*words)
    running.expect("progress")
    ours.until_transfer(lambda one: one["status"] == "TransferFinished")
    source.assert_arrived()
    running.stop(signal.SIGKILL)

    done = ours.run(*words, "--json").done
    assert (done["status"], done["wire_bytes"]) == ("completed", 0)
    assert [one["status"] for one in ours.transfers()] == ["Completed"]
    source.assert_arrived()


@either_way
def test_our_complete_is_lost(go, ours, source, push):
    server = ours.serve(*(["--accept-push", "any"] if push else [source.car]))
    go_peer = go.start("channel", "-lose", "complete", *([source.car] if push else []))
    command(go_peer, "push" if push else "pull", Address=server.address, Root=source.root)
    for event in ("lost", "FinishTransfer"):
        go_peer.expect_ever(event)
    if push:
        command(go_peer, "restart")
        assert go_peer.expect("CleanupComplete")["status"] == "Completed"
    else:
        # Go has no way to ask again once it holds every block, and leaves it to its own timeout.
        source.assert_arrived(go_peer)
    assert [one["status"] for one in ours.transfers()] == ["Completed"]


def test_a_push_that_is_not_needed_ends_well_in_both_roles(go, ours, source):
    server = ours.serve(source.car, "--accept-push", "any")
    go_peer = go.start("channel", source.car)
    command(go_peer, "push", Address=server.address, Root=source.root)
    end = go_peer.expect("CleanupComplete")
    assert (end["status"], end["queued"]) == ("Completed", 0)

    assert ours.push(source.car, go_peer.address)["wire_bytes"] == 0
    assert go_peer.expect("CleanupComplete")["status"] == "Completed"
    assert [one["status"] for one in ours.transfers()] == ["Completed"] * 2


@pytest.mark.parametrize("protocol", ["filecoin", "auto"])
def test_we_make_the_free_retrieval(go, ours, source, protocol):
    provider = go.start("channel", "-boost", source.car)
    ours.run(*source.words(False, provider.address), "--protocol", protocol)
    source.assert_arrived()
    assert provider.expect("CleanupComplete")["status"] == "Completed"
    assert ours.transfers()[0]["protocol"] == "filecoin"

    absent = str(Dag().add(b"absent"))
    error = ours.get(absent, provider.address, "--protocol", protocol, expect=1)["error"]
    assert "there is no piece with that root" in error["message"]


def test_lassie_makes_the_free_retrieval(lassie, ours, source):
    server = ours.serve(source.car)
    assert run(lassie, server.address, source.root).done == {
        "blocks": source.blocks,
        "statuses": ["DealStatusAccepted", "DealStatusCompleted"],
        "error": "",
    }
    assert [one["status"] for one in ours.transfers()] == ["Completed"]
    refused = run(lassie, server.address, str(Dag().add(b"absent"))).done
    assert "deal rejected: the root is not here" in refused["error"]


def test_a_peer_without_data_transfer_is_named_or_worked_with(go, ours, new_repo, source):
    plain = go.start("serve", "-default-validator", source.car)
    assert new_repo().push(source.car, plain.address, expect=1)["error"]["code"] == "unsupported"
    forced = new_repo().get(source.root, plain.address, "--protocol", "data-transfer", expect=1)
    assert forced["error"]["code"] == "unsupported"
    ours.run(*source.words(False, plain.address))
    source.assert_arrived()
    assert ours.transfers()[0]["protocol"] == "graphsync"


def test_a_block_that_go_drops_for_its_slowness_is_named_as_the_cause(go, ours, source, proxy):
    link = proxy(go.start("channel").address, push=True, bytes_per_second=40 * 1024)
    done = ours.push(source.car, link.address, "--max-restarts", 0, expect=1)
    assert "Go drops a message that takes over 10 s" in done["error"]["message"]
