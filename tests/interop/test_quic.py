"""QUIC against go-libp2p and Kubo, in both roles."""

import json
from pathlib import Path

import pytest

from harness.dags import MEBIBYTE, car_cids, write_noise
from harness.programs import LOOPBACK_QUIC, assert_same_tree


@pytest.fixture
def tree(cleanup):
    """Go changes its keys after a hundred packets, which is well within this."""
    write_noise(Path("tree/large"), 8 * MEBIBYTE + 1)
    for number in range(100):
        Path(f"tree/{number}").write_text(str(number))
    return Path("tree")


@pytest.fixture
def server(sender, tree):
    """Also writes tree.car."""
    server = sender.serve(tree, listen=LOOPBACK_QUIC)
    sender.run("export", server.root, "--car", "tree.car")
    return server


@pytest.mark.parametrize("key", ["ed25519", "rsa", "secp256k1", "ecdsa"])
def test_graphsync_both_ways(go, server, receiver, tree, key):
    assert go.fetch(server.address, server.root, "-key", key, "-out", "go.car")["errors"] == []
    assert car_cids(Path("go.car").read_bytes()) == car_cids(Path("tree.car").read_bytes())

    theirs = go.start("serve", "-key", key, "-listen", LOOPBACK_QUIC, "tree.car")
    assert "/quic-v1/" in theirs.address
    assert receiver.get(server.root, theirs.address, "-o", "out")["restarts"] == 0
    assert_same_tree(tree, Path("out"))


def test_our_pull_and_push_to_go(go, server, sender, receiver, tree):
    theirs = go.start("channel", "-listen", LOOPBACK_QUIC)
    assert sender.push(server.root, theirs.address)["restarts"] == 0
    assert theirs.expect("CleanupComplete")["status"] == "Completed"
    assert receiver.get(server.root, theirs.address, "-o", "out")["restarts"] == 0
    assert theirs.expect("CleanupComplete")["status"] == "Completed"
    assert_same_tree(tree, Path("out"))


def test_gos_pull_and_push(go, server, sender, receiver):
    inbox = receiver.serve("--accept-push", "any", listen=LOOPBACK_QUIC)
    theirs = go.start("channel")
    for do, ours in (("pull", server), ("push", inbox)):
        command = {"Do": do, "Voucher": {}, "Address": ours.address, "Root": server.root}
        theirs.tell(json.dumps(command))
        assert theirs.expect("CleanupComplete")["status"] == "Completed"
    for repo in (sender, receiver):
        ended = repo.until_transfer(lambda one: one["finished"])
        assert (ended["status"], ended["restarts"]) == ("Completed", 0)
    receiver.run("export", server.root, "--car", "out.car")
    assert Path("out.car").read_bytes() == Path("tree.car").read_bytes()


def test_kubo_fetches_from_us_and_we_from_kubo(kubo, server, receiver, tree, cleanup):
    kubo.run("config", "--json", "Addresses.Swarm", json.dumps([LOOPBACK_QUIC]))
    address = kubo.start(cleanup)
    assert "/quic-v1/" in address
    kubo.run("swarm", "connect", server.address)
    kubo.run("pin", "add", server.root)
    kubo.run("get", "--offline", "-o", "kubos", server.root)
    assert_same_tree(tree, Path("kubos"))

    assert receiver.get(server.root, address, "-o", "ours")["restarts"] == 0
    assert_same_tree(tree, Path("ours"))
