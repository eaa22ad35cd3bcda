"""The profile that cuts files by their content, and what an update costs under it."""

import hashlib
import random
import re
import shutil
from pathlib import Path

import pytest

from harness.dags import MEBIBYTE, car_blocks, write_noise
from harness.programs import ROOT, assert_same_tree

SYNC = ("--profile", "sync")
GEAR = [int.from_bytes(hashlib.sha256(bytes([byte])).digest()[:8]) for byte in range(256)]


def chunks_as_specified(data):
    start = 0
    while start < len(data):
        end, value = min(start + 131072, len(data)), 0
        for at in range(start + 16384 - 64, end):
            value = (2 * value + GEAR[data[at]]) % 2**64
            if at + 1 - start >= 16384 and value < 2**51:
                end = at + 1
                break
        yield data[start:end]
        start = end


def test_the_cids_are_those_in_the_manual(sender):
    Path("numbers").write_text("".join(f"{number}\n" for number in range(1, 1_000_001)))
    with Path("zeros").open("wb") as file:
        file.truncate(100 * MEBIBYTE)
    pinned = [
        "bafybeigfwbbgxkzwdw2pkb47lc3osevmtyg3rweg7dqwhgjb4zcz3gxnti",
        "bafybeihz4bbzqt477cg2sij7e7udffy5xays2t4oicof6exsfgpvnoujgi",
    ]
    assert re.findall(r"`(bafy\w+)`", (ROOT / "docs/reference/profiles.md").read_text()) == pinned
    for name, cid in zip(("numbers", "zeros"), pinned, strict=True):
        assert sender.run("add", name, *SYNC).text == cid
        assert sender.run("add", "-", *SYNC, input=Path(name).read_bytes()).text == cid


@pytest.mark.parametrize("size", [16384, MEBIBYTE, 3 * MEBIBYTE + 1, 7 * MEBIBYTE])
def test_chunks_are_cut_as_the_manual_says(sender, size):
    noise = random.Random(size)
    with Path("file").open("wb") as file:
        while file.tell() < size:
            length = noise.randrange(600_000)
            file.write(noise.randbytes(length) + b"ab" * noise.randrange(100_000))
            file.seek(noise.randrange(600_000), 1)
        file.truncate(size)
    data = Path("file").read_bytes()
    root = sender.run("add", "file", *SYNC).text
    blocks = {block for _, block in car_blocks(sender.run("export", root, "--car", "-").stdout)}
    assert set(chunks_as_specified(data)) <= blocks
    assert sender.run("add", "-", *SYNC, input=data).text == root


def insert(path, places):
    data = Path(path).read_bytes()
    step = len(data) // places
    Path(path).write_bytes(
        b"a row\n".join(data[at : at + step] for at in range(0, len(data), step))
    )


def test_a_folder_that_came_in_another_way_serves_as_the_old_version(sender, receiver):
    # Deep enough, and changed enough, that no probe near the root would find a block.
    paths = [Path("data", *parts, "file") for parts in ("aaa", "aab", "aba", "baa")]
    for seed, path in enumerate(paths):
        write_noise(path, 4 * MEBIBYTE, seed)
    shutil.copytree("data", "copy")
    for path in paths:
        insert(path, 4)
    server = sender.serve("data", *SYNC)
    done = receiver.get(server.root, server.address, "-o", "copy", "--update", "--force")
    assert_same_tree(Path("data"), Path("copy"))
    assert done["wire_bytes"] < MEBIBYTE
    receiver.run("verify")


def test_logs_that_rotate_onto_each_others_names_do_not_cross(sender, receiver):
    # More than one commit lies between a file's replacement and the use of its old blocks.
    for seed, name in enumerate(("log", "log.1", "log.2")):
        write_noise(Path("data", name), 34 * MEBIBYTE, seed)
    server = sender.serve()
    receiver.get(sender.run("add", "data", *SYNC).text, server.address, "-o", "copy")
    Path("data/log.2").rename("oldest")
    Path("data/log.1").rename("data/log.2")
    Path("data/log").rename("data/log.1")
    Path("oldest").rename("data/log")
    with Path("data/log.1").open("ab") as file:
        file.write(b"a last line\n")
    root = sender.run("add", "data", *SYNC).text
    done = receiver.get(root, server.address, "-o", "copy", "--update")
    assert_same_tree(Path("data"), Path("copy"))
    assert (done["changed"], done["conflicts"]) == (3, 0)
    assert done["wire_bytes"] < 128 << 10
    receiver.run("verify")


def test_a_copy_is_an_old_version_also_after_the_index_was_lost(sender, receiver):
    write_noise(Path("data/file"), 5 * MEBIBYTE)
    server = sender.serve()
    receiver.get(sender.run("add", "data", *SYNC).text, server.address, "-o", "copy")
    (receiver.path / "index.db").unlink()
    insert("data/file", 2)
    root = sender.run("add", "data", *SYNC).text
    assert receiver.get(root, server.address, "-o", "copy", "--update")["wire_bytes"] < 256 << 10
    assert_same_tree(Path("data"), Path("copy"))
