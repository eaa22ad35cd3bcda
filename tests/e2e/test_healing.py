"""Real processes on links that freeze, break or crawl."""

import signal
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import pytest

from harness.dags import MEBIBYTE, write_noise
from harness.programs import LOOPBACK, Repo, assert_same_tree

QUICK = ["--stall-interval", "2s", "--restart-backoff", "100ms"]
SIZE = 96 * MEBIBYTE
# What a socket, a window and an unfinished block can hold.
IN_FLIGHT = 24 * MEBIBYTE


@dataclass
class Route:
    """One file, to be pulled or pushed."""

    push: bool
    initiator: Repo
    responder: Repo
    source: Path

    @property
    def result(self):
        return self.source.parent / "inbox" / self.source.name

    def serve(self, listen=LOOPBACK):
        self.result.parent.mkdir(exist_ok=True)
        words = (
            ["--accept-push", "any", "--inbox", self.result.parent] if self.push else [self.source]
        )
        self.server = self.responder.serve(*words, *QUICK, listen=listen)
        return self.server

    def serve_again(self):
        self.server.stop(signal.SIGKILL)
        self.serve(listen=self.server.address.split("/p2p/")[0])

    def words(self, address):
        if self.push:
            return ["push", self.source, "--to", address, *QUICK]
        return ["get", self.server.root, "--from", address, "-o", self.result, *QUICK]

    def until_held_half_way(self, link):
        """Unless the link holds this connection, it would hold the next one."""
        link.until_holding()
        receiver = self.responder if self.push else self.initiator
        receiver.until_transfer(lambda one: one["bytes"] >= SIZE // 2 - 2 * MEBIBYTE)


@pytest.fixture
def new_route(new_repo):
    def make(push, size=SIZE):
        source = write_noise(Path(f"{push}/data"), size).resolve()
        route = Route(push, new_repo(), new_repo(), source)
        route.serve()
        return route

    return make


@pytest.fixture(params=[False, True], ids=["pull", "push"])
def route(request, new_route):
    return new_route(request.param)


def test_a_frozen_link_is_noticed_by_the_monitor_and_heals(route, proxy):
    link = proxy(route.server.address, SIZE // 2, push=route.push, once=True)
    running = route.initiator.start(*route.words(link.address))
    running.expect("progress", lambda line: line["phase"] == "stalled")
    done = running.expect("done")
    assert (done["status"], done["restarts"]) == ("completed", 1)
    assert_same_tree(route.source, route.result)
    assert link.data_bytes < SIZE + 3 * MEBIBYTE, "little is sent twice"

    timeline = route.initiator.run("transfers", "show", done["id"], "--json").done["timeline"]
    troubles = [entry["message"] for entry in timeline if entry["message"]]
    assert len(troubles) == 1
    assert troubles[0].startswith("stalled: the peer"), "it was not left to the keep-alive"
    assert troubles[0].endswith("less than 1.0 KiB in 2 s")


def test_a_push_whose_rest_fits_in_the_frozen_link_is_not_left_waiting(new_route, proxy):
    route = new_route(True, 64 * 1024)
    link = proxy(route.server.address, 32 * 1024, push=True, once=True)
    finished = route.initiator.run(*route.words(link.address), "--json")
    assert (finished.done["status"], finished.done["restarts"]) == ("completed", 1)
    assert "silent for 30 s" not in finished.stderr
    assert_same_tree(route.source, route.result)


def test_the_responder_is_killed_and_started_again(route, proxy):
    link = proxy(route.server.address, SIZE // 2, push=route.push, once=True)
    running = route.initiator.start(*route.words(link.address))
    route.until_held_half_way(link)
    route.serve_again()
    done = running.expect("done")
    assert (done["status"], done["bytes"]) == ("completed", done["total_bytes"])
    assert_same_tree(route.source, route.result)
    assert link.data_bytes < SIZE + IN_FLIGHT
    assert route.responder.until_transfer(lambda one: one["finished"])["status"] == "Completed"
    assert len(route.responder.transfers()) == 1


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_stopped_command_waits_until_it_is_run_again(route, proxy, number):
    link = proxy(route.server.address, SIZE // 2, push=route.push, once=True)
    words = [*route.words(link.address), "--stall-min-bytes", "0"]
    words.remove("2s"), words.remove("--stall-interval")
    running = route.initiator.start(*words)
    route.until_held_half_way(link)
    assert running.stop(number).code == (130 if number == signal.SIGTERM else -number)

    route.initiator.serve()
    (waiting,) = route.initiator.transfers()
    assert (waiting["waiting_on"], waiting["deadline"]) == ("pause", None)
    assert waiting["status"] != "Completed"
    assert not route.result.exists()

    done = route.initiator.run(*words, "--json").done
    assert (done["id"], done["restarts"]) == (waiting["id"], 0)
    assert_same_tree(route.source, route.result)
    assert link.data_bytes < SIZE + IN_FLIGHT


def test_a_daemon_that_is_killed_takes_up_its_detached_transfer(route, proxy):
    link = proxy(route.server.address, SIZE // 2, push=route.push, once=True)
    daemon = route.initiator.serve()
    transfer = route.initiator.run(*route.words(link.address), "--detach").text
    link.until_holding()
    daemon.stop(signal.SIGKILL)
    assert route.initiator.transfers()[0]["waiting_on"] == "daemon"

    route.initiator.serve()
    ended = route.initiator.until_transfer(lambda one: one["finished"])
    assert (ended["id"], ended["status"]) == (transfer, "Completed")
    assert_same_tree(route.source, route.result)


def test_a_slow_link_with_large_blocks_causes_no_restart(new_route, proxy):
    routes = [new_route(push, MEBIBYTE + 1) for push in (False, True)]
    links = [proxy(one.server.address, push=one.push, bytes_per_second=20 * 1024) for one in routes]
    commands = [
        one.initiator.start(*one.words(link.address))
        for one, link in zip(routes, links, strict=True)
    ]
    for one, command in zip(routes, commands, strict=True):
        done = command.expect("done")
        assert (done["status"], done["restarts"]) == ("completed", 0)
        assert one.responder.transfers()[0]["restarts"] == 0
        assert_same_tree(one.source, one.result)


@pytest.mark.parametrize("protocol", ["graphsync", "data-transfer", "filecoin"])
def test_get_restarts_by_itself_under_each_protocol(new_route, proxy, protocol):
    route = new_route(False, 8 * MEBIBYTE)
    link = proxy(route.server.address, 4 * MEBIBYTE, once=True)
    running = route.initiator.start(*route.words(link.address), "--protocol", protocol)
    link.until_holding()
    link.cut()
    done = running.expect("done")
    assert (done["status"], done["restarts"]) == ("completed", 1)
    assert "restart 1 of 15" in running.wait().stderr
    assert route.initiator.transfers()[0]["protocol"] == protocol
    assert_same_tree(route.source, route.result)


def test_a_peer_that_is_gone_ends_as_unreachable(route, proxy):
    link = proxy(route.server.address, SIZE // 2, push=route.push, once=True)
    running = route.initiator.start(*route.words(link.address), "--max-restarts", 2)
    link.until_holding()
    route.server.stop(signal.SIGKILL)
    link.cut()
    running.expect("progress", lambda line: line["phase"] == "stalled")
    done = running.expect("done")
    assert (done["error"]["code"], done["restarts"], running.wait().code) == ("unreachable", 2, 1)
    (failed,) = route.initiator.transfers()
    assert (failed["status"], failed["error"]) == ("Failed", done["error"])
    assert datetime.fromisoformat(failed["finished"]) > datetime.fromisoformat(failed["created"])
