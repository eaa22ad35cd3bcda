"""QUIC on real sockets: where the program listens, and what it makes of the system's answers."""

import signal
from pathlib import Path

import pytest

from harness.dags import MEBIBYTE, write_noise
from harness.isolation import isolated
from harness.programs import LOOPBACK_QUIC, assert_same_tree, run


@pytest.fixture
def data(cleanup):
    return write_noise(Path("far/data"), 6 * MEBIBYTE)


def quic_addresses(server):
    return [one for one in server.ready["addresses"] if "/quic-v1/" in one]


def test_a_ticket_with_only_a_quic_address(sender, receiver, data):
    sending = sender.start("send", "--listen", LOOPBACK_QUIC, data).until_ready()
    receiver.run("get", sending.ready["ticket"])
    assert_same_tree(data, Path("data"))
    assert sending.wait().code == 0


def test_a_push_to_a_name(sender, receiver, data):
    server = receiver.serve("--accept-push", "any", "--inbox", "inbox", listen=LOOPBACK_QUIC)
    sender.push(data, server.address.replace("/ip4/127.0.0.1/", "/dns4/localhost/"))
    assert_same_tree(data, *Path("inbox").iterdir())


def test_a_port_that_is_taken_or_closed(sender, receiver, data):
    server = sender.serve(data, listen=LOOPBACK_QUIC)
    taken = receiver.run("serve", "--listen", server.address.partition("/p2p")[0], expect=1)
    assert "Address already in use" in taken.stderr
    server.stop()
    error = receiver.get(server.root, server.address, expect=1)["error"]
    assert error["code"] == "unreachable"
    assert "Connection refused" in error["message"]


def test_a_fetch_outlives_a_killed_sender(sender, receiver, data):
    first = sender.serve(data, listen=LOOPBACK_QUIC)
    flags = ["-o", "out", "--limit-rate", "4MiB", "--restart-backoff", "200ms"]
    getting = receiver.start("get", first.root, "--from", first.address, *flags)
    getting.expect("progress", lambda line: line["bytes"])
    first.stop(signal.SIGKILL)
    sender.serve(data, listen=first.address.partition("/p2p")[0])
    done = getting.expect("done")
    assert (done["status"], done["restarts"] > 0) == ("completed", True)
    assert_same_tree(data, Path("out"))


@isolated
def test_every_interface_and_a_small_mtu(new_repo, data):
    run("ip", "link", "set", "lo", "mtu", "1300")
    assert not quic_addresses(new_repo().start("serve", data).until_ready())
    assert quic_addresses(new_repo().start("send", data).until_ready())
    other = new_repo().serve(listen=LOOPBACK_QUIC)
    server = new_repo().start("serve", data, "--announce", "--bootstrap", other.address)
    server.until_ready()
    v4, v6 = sorted(quic_addresses(server))
    # The system would answer from 127.0.0.1.
    for address in (v4.replace("/127.0.0.1/", "/127.0.0.9/"), v6):
        assert new_repo().get(server.root, address, "-o", "out")["restarts"] == 0
        assert_same_tree(data, Path("out"))
        Path("out").unlink()
