"""Kubo as the reference for CIDs, and as a second libp2p peer."""

import json
import os
from pathlib import Path

import pytest

from harness.dags import MEBIBYTE, car_cids, write_noise
from harness.programs import assert_same_tree, run


def fill(folder, count, name_length=100):
    folder.mkdir(parents=True)
    for number in range(count):
        (folder / f"{number:0{name_length}}").write_text(str(number % 10))
    return folder


@pytest.mark.parametrize("profile", ["unixfs-v1-2025", "unixfs-v0-2015"])
def test_add_gives_kubos_root(kubo, sender, profile):
    kubo.run("config", "profile", "apply", profile)

    def root_of(path):
        ours = sender.run("add", path, "--profile", profile).text
        assert ours == kubo.run("add", "-r", "-H", "-Q", "--only-hash", path), path
        return ours

    run("cp", "-a", "/usr/include/openssl", "/usr/include/c++", fill(Path("real"), 1))
    write_noise(Path("real/.hidden/large"), 50 * MEBIBYTE + 1)
    Path("real/empty folder").mkdir()
    Path("real/empty").touch()
    Path("real/link").symlink_to("../nowhere")
    root_of("real")

    def is_sharded(path):
        listing = sender.run("export", root_of(path), "--scope", "entity", "--car", "-")
        return len(car_cids(listing.stdout)) > 1

    assert is_sharded(fill(Path("sharded"), 5000))
    # The last name brings the folder to exactly 256 KiB, by the profile's own measure.
    count, last = {"unixfs-v1-2025": (1807, 81), "unixfs-v0-2015": (1956, 6)}[profile]
    edge = fill(Path("edge"), count)
    (edge / ("z" * last)).write_text("0")
    assert not is_sharded(edge)
    (edge / ("z" * last)).rename(edge / ("z" * (last + 1)))
    assert is_sharded(edge)


def test_kubo_reads_the_sync_profile(kubo, sender):
    data = write_noise(fill(Path("tree"), 500) / "large", 20 * MEBIBYTE).read_bytes()
    root = sender.run("add", "tree", "--profile", "sync").text
    sender.run("export", root, "--car", "tree.car")
    kubo.run("dag", "import", "tree.car")
    kubo.run("get", root, "-o", "copy")
    assert_same_tree(Path("tree"), Path("copy"))
    middle = ("--offset", str(15 * MEBIBYTE), "--length", "100000")
    with Path("tree/large").open("r+b") as file:
        file.seek(15 * MEBIBYTE)
        file.write(text := data[:50_000].hex().encode())
    root = sender.run("add", "tree/large", "--profile", "sync").text
    sender.run("export", root, "--car", "large.car")
    kubo.run("dag", "import", "large.car")
    assert kubo.run("cat", *middle, root) == text.decode()


def test_modes_and_times_give_kubos_root(kubo, sender):
    kubo.run("config", "profile", "apply", "unixfs-v0-2015")
    for name, size in {"small": 5, "large": MEBIBYTE}.items():
        os.utime(write_noise(Path(name), size), ns=(0, 1_700_000_000_000_000_123))
        theirs = kubo.run("add", "-Q", "--preserve-mode", "--preserve-mtime", name)
        assert sender.run("add", name, "--preserve", "--profile", "unixfs-v0-2015").text == theirs


def test_we_extract_kubos_other_layouts(kubo, sender):
    write_noise(fill(Path("tree"), 3) / "file", 300_000)
    root = kubo.run(
        "add", "-rQ", "--trickle", "--chunker=size-100", "--hash=blake2b-256", "--inline", "tree"
    )
    Path("tree.car").write_bytes(kubo.output("dag", "export", root))
    assert sender.run("add", "tree.car").text == root
    sender.run("export", root, "-o", "out")
    assert_same_tree(Path("tree"), Path("out"))


def test_kubo_and_we_connect_identify_and_ping(kubo, sender, receiver, cleanup):
    address = kubo.start(cleanup)
    server = sender.serve()
    peer = server.ready["peer"]
    kubo.run("swarm", "connect", server.address)
    identity = json.loads(kubo.run("id", peer))
    assert identity["AgentVersion"].startswith("dagferry/")
    assert "/ipfs/graphsync/2.0.0" in identity["Protocols"]
    assert server.address in identity["Addresses"]
    assert kubo.run("ping", "-n", 2, peer).count("Pong received") == 2

    seen = receiver.run("id", address, "--json").done
    assert seen["agent"].startswith("kubo/0.40")
    assert "/ipfs/ping/1.0.0" in seen["protocols"]
    assert seen["round_trip_ms"] > 0
    cid = "bafkreifzjut3te2nhyekklss27nh3k72ysco7y32koao5eei66wof36n5e"
    error = receiver.get(cid, address, "--protocol", "graphsync", expect=1)["error"]
    assert error["message"] == "the peer does not speak /ipfs/graphsync/2.0.0"
