"""Relays and hole punching, through Linux's own NAT. scripts/nat runs more rounds."""

import os
import signal
from functools import partial
from pathlib import Path

import pytest

from harness.dags import MEBIBYTE, write_noise
from harness.isolation import isolated
from harness.nat_lab import Lab
from harness.programs import WHOLE_DAG, Background, assert_same_tree, run

ROUNDS = int(os.environ.get("DAGFERRY_NAT_ROUNDS", "1"))
PUBLIC = "/ip4/11.0.0.1"
QUICK_TO_RESTART = ("--stall-interval", "2s", "--restart-backoff", "100ms")


@pytest.fixture
def lab(tmp_path, cleanup):
    return Lab(tmp_path, cleanup)


@pytest.fixture
def own_relay(new_repo):
    listen = ("--listen", f"{PUBLIC}/tcp/0", "--listen", f"{PUBLIC}/udp/0/quic-v1")
    return lambda *words: new_repo().start("relay", "--allow", "any", *listen, *words).until_ready()


def over(transport, relay):
    return next(one for one in relay.ready["addresses"] if f"/{transport}/" in one)


def send(machine, relay, size, seed=0):
    source = write_noise(Path(f"far/data{seed}"), size, seed=seed)
    return machine.repo().start("send", source, "--relay", over("tcp", relay)).until_ready()


def routes_of_sends(near, far, start_relay):
    """Each send has new repos, and a new relay: Go takes few connections a minute from one NAT."""
    routes = []
    for seed in range(ROUNDS):
        relay = start_relay()
        sending = send(far, relay, 8 * MEBIBYTE, seed)
        done = near.repo().run("get", sending.ready["ticket"], "--json").done
        assert_same_tree(Path(f"far/data{seed}"), Path(f"data{seed}"))
        assert (done["restarts"], sending.wait().code) == (0, 0)
        routes.append(done["route"])
        relay.stop()
        run("rm", f"far/data{seed}", f"data{seed}")
    print(f"{routes.count('direct')} of {ROUNDS} sends went direct")
    return routes


def assert_direct(routes):
    assert routes.count("direct") >= 0.98 * ROUNDS


# The relay's rate keeps it from carrying all before a punch can end.
@isolated
def test_cone_nats_go_direct(lab, own_relay):
    assert_direct(
        routes_of_sends(lab.machine(), lab.machine(), partial(own_relay, "--limit-rate", "1MiB"))
    )


@isolated
def test_cone_nats_go_direct_without_udp(lab, own_relay):
    near, far = lab.machine(udp=False), lab.machine(udp=False)
    assert_direct(routes_of_sends(near, far, partial(own_relay, "--limit-rate", "1MiB")))


@isolated
def test_symmetric_nats_go_through_our_relay(lab, own_relay):
    near, far = lab.machine("symmetric"), lab.machine("symmetric")
    assert set(routes_of_sends(near, far, own_relay)) == {"relayed"}


@isolated
def test_a_stock_go_relay_introduces_cone_nats(lab, go):
    relay = partial(go.start, "relay", "-listen", PUBLIC)
    assert_direct(routes_of_sends(lab.machine(), lab.machine(), relay))


@isolated
def test_a_stock_go_relay_and_symmetric_nats_fail_with_the_advice(lab, go):
    sending = send(lab.machine("symmetric"), go.start("relay", "-listen", PUBLIC), MEBIBYTE)
    done = (
        lab.machine("symmetric").repo().run("get", sending.ready["ticket"], "--json", expect=1).done
    )
    assert done["wire_bytes"] == 0
    assert f"Run 'dagferry relay --allow {sending.ready['peer']}'" in done["error"]["message"]


@isolated
def test_a_transfer_survives_what_happens_to_its_way(lab, own_relay):
    near, far = lab.machine(), lab.machine()
    relay = own_relay("--limit-rate", "256KiB")
    sending = send(far, relay, 48 * MEBIBYTE)
    getting = near.repo().start(
        "get", sending.ready["ticket"], "--limit-rate", "8MiB", *QUICK_TO_RESTART
    )

    def goes_on(moved):
        """The bytes that were on their way do not count."""
        line = getting.expect(
            "progress",
            lambda line: line["route"] == "direct" and line["bytes"] >= moved + 10 * MEBIBYTE,
        )
        return line["bytes"]

    moved = goes_on(-9 * MEBIBYTE)
    near.forget_mappings()
    far.forget_mappings()
    moved = goes_on(moved)
    near.move()
    goes_on(moved)
    relay.stop(signal.SIGKILL)
    assert getting.expect("done")["status"] == "completed"
    assert_same_tree(Path("far/data0"), Path("data0"))
    assert sending.wait().code == 0


def go_on(machine, go, transport, command, *words):
    listen = {"tcp": "tcp/0", "udp": "udp/0/quic-v1"}[transport]
    return [
        *machine.prefix,
        go.program,
        command,
        "-punch",
        "-listen",
        f"/ip4/0.0.0.0/{listen}",
        *words,
    ]


@isolated
def test_go_and_we_punch_in_both_roles(lab, go, own_relay, cleanup):
    """Neither side sends data over a limited circuit. Go listens on one transport at a time."""
    near, far = lab.machine(), lab.machine()
    repo = far.repo()
    root = repo.run("add", write_noise(Path("source"), 3 * MEBIBYTE)).text
    repo.run("export", root, "--car", "source.car")
    relay = own_relay("--circuit-size", "128KiB")
    server = repo.start("serve", "--relay", over("tcp", relay)).until_ready()
    for transport in ("tcp", "udp"):
        address = over(transport, relay)
        circuit = f"{address}/p2p-circuit/p2p/{server.ready['peer']}"
        done = run(*go_on(near, go, transport, "fetch", circuit, root, WHOLE_DAG)).done
        assert (done["errors"], done["blocks"]) == ([], 4)

        words = go_on(far, go, transport, "serve", "-relay", address, "source.car")
        theirs = cleanup.enter_context(Background(words)).until_ready()
        assert near.repo().get(root, theirs.address, "-o", transport)["route"] == "direct"
        assert_same_tree(Path("source"), Path(transport))


def test_each_is_the_others_relay(go, sender, receiver, new_repo):
    source = write_noise(Path("source"), 3 * MEBIBYTE)
    theirs = go.start("relay", "-unlimited")
    for transport in ("tcp", "udp"):
        server = new_repo().serve(source, "--relay", over(transport, theirs))
        assert (
            receiver.get(server.root, server.address, "-o", transport, "--force")["status"]
            == "completed"
        )
        assert (
            new_repo().get(server.root, server.address, "--car", "source.car", "--force")["route"]
            == "relayed"
        )
    ours = sender.start("relay", "--allow", "any", "--listen", "/ip4/127.0.0.1/tcp/0").until_ready()
    behind = go.start("serve", "-punch", "-relay", ours.address, "source.car")
    done = go.fetch(behind.address, server.root, "-punch")
    assert (done["errors"], done["blocks"]) == ([], 4)


@isolated
def test_public_relays_are_found_in_the_dht(lab, go, kubo, cleanup):
    addresses = go.start("dht", "-public", "-relays", "-count", "12").ready["addresses"]
    bootstrap = ("--bootstrap", addresses[0])
    near, far = lab.machine(), lab.machine()
    repo = far.repo()
    first = repo.start("send", write_noise(Path("far/data"), MEBIBYTE), *bootstrap).until_ready()
    assert sum("/p2p-circuit/" in one for one in first.ready["addresses"]) == 2
    assert "look for a relay in the public IPFS DHT" in first.stop().stderr
    second = repo.start("send", "far/data", *bootstrap).until_ready()
    assert second.ready["ticket"] == first.ready["ticket"]
    assert near.repo().run("get", first.ready["ticket"], "--json").done["route"] == "direct"
    assert_same_tree(Path("far/data"), Path("data"))

    server = (
        far.repo()
        .start("serve", write_noise(Path("open"), 3 * MEBIBYTE, seed=1), "--announce", *bootstrap)
        .until_ready()
    )
    server.until_logged("(?s)reachable through a public relay.*announced 1 root")
    kubo.use_dht("/ip4/11.200.0.1/tcp/4001", relays=True)
    kubo.start(cleanup)
    kubo.run("swarm", "connect", *addresses)
    kubo.run("get", server.root, "-o", "kubos", "--timeout=60s")
    assert_same_tree(Path("open"), Path("kubos"))
    assert (
        near.repo().run("get", server.root, *bootstrap, "-o", "ours", "--json").done["route"]
        == "direct"
    )
    assert_same_tree(Path("open"), Path("ours"))
