"""Bitswap with stock Kubo, both ways. The benchmarks move the same kinds of data at full size."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.admin import Admin
from harness.dags import MEBIBYTE, write_random
from harness.programs import ADMIN, assert_same_tree


def write_tree(path):
    (path / "sharded").mkdir(parents=True)
    write_random(path / "large", 48 * MEBIBYTE + 1)
    (path / "empty").touch()
    (path / "link").symlink_to("large")
    for number in range(1500):
        (path / "sharded" / f"{number:0200}").write_text(str(number % 300))
    return path


@pytest.mark.parametrize("profile", ["unixfs-v1-2025", "unixfs-v0-2015"])
def test_we_fetch_from_kubo(kubo, receiver, cleanup, profile):
    kubo.run("config", "profile", "apply", profile)
    root = kubo.run("add", "-rQ", write_tree(Path("tree")))
    address = kubo.start(cleanup)
    done = receiver.get(root, address, "-o", "out")
    assert_same_tree(Path("tree"), Path("out"))
    assert (done["restarts"], receiver.transfers()[-1]["protocol"]) == (0, "bitswap")
    assert done["wire_bytes"] < 50 * MEBIBYTE

    Path("tree/sharded/new").write_text("new")
    changed = kubo.run("add", "-rQ", "tree")
    done = receiver.get(changed, address, "-o", "out", "--update", "--protocol", "bitswap")
    assert_same_tree(Path("tree"), Path("out"))
    assert done["wire_bytes"] < MEBIBYTE

    absent = kubo.run("add", "-Q", "--only-hash", write_random(Path("absent"), 100))
    assert receiver.get(absent, address, expect=1)["error"]["code"] == "not_found"


@pytest.mark.parametrize("profile", ["unixfs-v1-2025", "unixfs-v0-2015", "sync"])
def test_kubo_fetches_from_us(kubo, sender, cleanup, profile):
    server = sender.serve(write_tree(Path("tree")), "--profile", profile, *ADMIN)
    kubo.start(cleanup)
    kubo.run("swarm", "connect", server.address)
    kubo.run("pin", "add", server.root)
    kubo.run("get", "--offline", "-o", "out", server.root)
    assert_same_tree(Path("tree"), Path("out"))

    blocks = len(kubo.run("refs", "-r", "-u", server.root).split()) + 1
    (peer,) = sender.run("peers", "--json").lines
    assert peer["bitswap"]["sent_blocks"] >= blocks - 1
    assert peer["sent_bytes"] > 48 * MEBIBYTE
    counted = f'dagferry_bitswap_blocks_total{{direction="sent"}} {peer["bitswap"]["sent_blocks"]}'
    assert counted in Admin(server).call("GET", "/metrics").text


def test_kubo_gets_an_empty_file_from_us(kubo, sender, cleanup):
    Path("empty").touch()
    server = sender.serve("empty")
    kubo.start(cleanup)
    assert server.root not in kubo.run("refs", "local")
    kubo.run("swarm", "connect", server.address)
    kubo.run("get", "-o", "out", server.root)
    assert Path("out").read_bytes() == b""
    assert sender.run("peers", "--json").done["bitswap"]["sent_blocks"] == 1


def test_a_killed_fetch_from_kubo_continues(kubo, receiver, cleanup, proxy):
    root = kubo.run("add", "-Q", write_random(Path("file"), 64 * MEBIBYTE))
    address = kubo.start(cleanup)
    held = proxy(address, 48 * MEBIBYTE)
    get = receiver.start("get", root, "--from", held.address, "-o", "out")
    get.expect("progress", lambda line: line["bytes"] > 40 * MEBIBYTE)
    get.stop(signal.SIGKILL)
    held.cut()
    assert receiver.get(root, address, "-o", "out")["wire_bytes"] < 40 * MEBIBYTE
    assert_same_tree(Path("file"), Path("out"))


def test_a_killed_kubo_continues_from_us(kubo, sender, cleanup, proxy):
    server = sender.serve(write_random(Path("file"), 64 * MEBIBYTE))
    held = proxy(server.address, 40 * MEBIBYTE)
    kubo.start(cleanup)
    kubo.run("swarm", "connect", held.address)
    with ThreadPoolExecutor() as pool:
        pinning = pool.submit(kubo.run, "pin", "add", server.root)
        held.until_holding()
        kubo.daemon.kill()
        assert pinning.exception()
    kubo.daemon.wait()
    held.cut()
    kubo.start(cleanup)
    kubo.run("swarm", "connect", server.address)
    kubo.run("get", "-o", "out", server.root)
    assert_same_tree(Path("file"), Path("out"))


@pytest.mark.parametrize("rule", ["token", "allow", "unshared"])
def test_kubo_is_neither_served_nor_shown_what_is_not_open(kubo, sender, receiver, cleanup, rule):
    Path("secret").write_text("small enough to answer a want-have")
    Path("open").write_text("open")
    Path("token").write_text("0123456789abcdef")
    secret = sender.run("add", "secret").text
    words = {
        "token": ("--token-file", "token"),
        "allow": ("--allow", sender.run("id").text),
        "unshared": ("open",),
    }[rule]
    server = sender.serve(*words)
    kubo.start(cleanup)
    kubo.run("swarm", "connect", server.address)
    with pytest.raises(AssertionError, match="deadline exceeded"):
        kubo.run("--timeout", "2s", "block", "get", secret)
    (peer,) = sender.run("peers", "--json").lines
    assert (peer["received_bytes"] > 0, peer["bitswap"]["sent_blocks"]) == (True, 0)
    assert json.loads(kubo.run("bitswap", "stat", "--enc=json"))["BlocksReceived"] == 0

    refused = receiver.get(secret, server.address, "--protocol", "bitswap", expect=1)
    assert refused["error"]["code"] == "not_found"


def test_ls_lists_kubos_folders_without_their_data(kubo, sender, receiver, cleanup, proxy):
    kubo.run("config", "profile", "apply", "unixfs-v1-2025")
    root = kubo.run("add", "-rQ", write_tree(Path("tree")))
    assert sender.run("add", "tree").text == root
    counted = proxy(kubo.start(cleanup))
    for path in ("", "/sharded", "/large", "/link"):
        listed = receiver.run("ls", root + path, "--from", counted.address).text
        assert listed == sender.run("ls", root + path).text
    assert counted.data_bytes < MEBIBYTE
    assert receiver.run("ls").text == ""
