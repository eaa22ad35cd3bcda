"""`relay` and `--relay` on loopback, where no hole is punched and all goes through the relay."""

import os
import signal
from pathlib import Path

import pytest

from harness import tickets
from harness.dags import MEBIBYTE, write_noise
from harness.programs import ADMIN, LOOPBACK, assert_same_tree
from harness.relay import relay_metrics, start_relay


def test_a_fetch_and_a_push_go_through_the_relay_and_say_so(sender, receiver, new_repo):
    relay = start_relay(new_repo(), *ADMIN, allow=sender.run("id").text)
    source = write_noise(Path("source"), 5 * MEBIBYTE)
    server = sender.serve(source, "--relay", relay.address, "--accept-push", "any", "--inbox", "in")
    assert server.address == f"{relay.address}/p2p-circuit/p2p/{server.ready['peer']}"

    said = receiver.run("get", server.root, "--from", server.address, "-o", "copy").stderr
    assert "over the network, relayed" in said
    assert_same_tree(source, Path("copy"))
    assert (
        new_repo().get(server.root, server.ready["addresses"][1], "-o", "near")["route"] == "direct"
    )
    assert (
        receiver.push(write_noise(Path("back"), MEBIBYTE, seed=1), server.address)["route"]
        == "relayed"
    )
    assert_same_tree(Path("back"), Path("in/back"))

    slow = new_repo().start("get", server.root, "--from", server.address, "--limit-rate", "1MiB")
    slow.expect("progress", lambda line: line["route"] == "relayed")
    routes = {one["peer"]: one["route"] for one in sender.run("peers", "--json").lines}
    assert routes.pop(relay.ready["peer"]) == "direct"
    assert "relayed" in routes.values()
    metrics = relay_metrics(relay)
    assert (metrics["reservations"], metrics["refused_total"]) == (1, 0)
    assert metrics["circuits"] >= 1
    assert metrics["bytes_total"] > 6 * MEBIBYTE


def test_only_those_that_are_allowed_get_a_reservation(sender, receiver, new_repo):
    relay = start_relay(new_repo(), allow=receiver.run("id").text)
    source = write_noise(Path("source"), 10)
    said = sender.run(
        "send", source, "--listen", LOOPBACK, "--relay", relay.address, expect=1
    ).stderr
    assert f"cannot use the relay {relay.address}: it does not allow" in said
    server = sender.serve(source, "--relay", relay.address)
    server.until_logged("cannot use the relay .* trying again")
    circuit = f"{relay.address}/p2p-circuit/p2p/{server.ready['peer']}"
    assert (
        "the peer is not connected to it"
        in receiver.get(server.root, circuit, expect=1)["error"]["message"]
    )
    said = (
        new_repo()
        .run("send", source, "--listen", LOOPBACK, "--relay", server.address, expect=1)
        .stderr
    )
    assert "it is not a relay" in said


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["relay"], "--allow is required"),
        (["relay", "--allow", "everyone"], "peer ID"),
        (["serve", "--relay", "/ip4/127.0.0.1/tcp/1"], "lacks its peer ID"),
        (["serve", "--listen", "/ip4/127.0.0.1/tcp/1/p2p/{id}/p2p-circuit"], "through a relay"),
        (
            ["send", ".", "--relay", "/ip4/127.0.0.1/tcp/1/p2p/{id}/p2p-circuit/p2p/{id}"],
            "through a relay",
        ),
        (
            ["get", "bafkqaaa", "--from", "/ip4/127.0.0.1/tcp/1/p2p-circuit/p2p/{id}"],
            "RELAY_ID is missing",
        ),
    ],
)
def test_a_mistake_is_a_usage_error(sender, words, complaint):
    peer = sender.run("id").text
    assert complaint in sender.run(*(word.format(id=peer) for word in words), expect=2).stderr


def test_a_transfer_outlives_a_restart_of_the_relay(sender, receiver, new_repo):
    relay_repo = new_repo()
    relay = start_relay(relay_repo, "--limit-rate", "4MiB")
    source = write_noise(Path("source"), 16 * MEBIBYTE)
    server = sender.serve(source, "--relay", relay.address)
    getting = receiver.start("get", server.root, "--from", server.address, "-o", "copy")
    getting.expect("progress", lambda line: line["bytes"])
    relay.stop(signal.SIGKILL)
    server.until_logged("cannot use the relay")
    start_relay(relay_repo, listen=relay.address.partition("/p2p")[0])
    server.until_logged("reachable through")
    assert getting.expect("done")["status"] == "completed"
    assert_same_tree(source, Path("copy"))


def test_the_relay_sees_only_ciphertext(sender, receiver, new_repo):
    """All that the relay has decrypted is in its memory while a rate holds it back."""
    relay = start_relay(new_repo(), "--limit-rate", "1MiB", *ADMIN)
    marker = os.urandom(16).hex().encode()
    Path("far").mkdir()
    noise = b"".join(marker + os.urandom(480) for _ in range(16384))
    Path("far", marker.decode()).write_bytes(noise)
    sending = sender.start(
        "send", "far", "--listen", LOOPBACK, "--relay", relay.address
    ).until_ready()
    ticket = sending.ready["ticket"]
    getting = receiver.start("get", ticket, "--from", sending.address, "-o", "copy")
    getting.expect("progress", lambda line: line["bytes"] > MEBIBYTE and line["route"] == "relayed")

    memory = relay.memory()
    assert relay.ready["admin"]["token"].encode() in memory
    for private in (marker, dict(tickets.fields_of(ticket))[tickets.SECRET]):
        assert private not in memory
    assert marker in getting.memory()


def test_a_ticket_without_a_relay_that_leads_nowhere_says_how_to_run_one(sender, receiver):
    sending = sender.start(
        "send", write_noise(Path("far/data"), 10), "--listen", LOOPBACK
    ).until_ready()
    sending.stop()
    said = receiver.run("get", sending.ready["ticket"], expect=1).stderr
    assert f"'dagferry relay --allow {sending.ready['peer']}'" in said
