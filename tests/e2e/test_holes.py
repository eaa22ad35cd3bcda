"""Sparse files, and updates that share disk space with the old version."""

import os
import random
from pathlib import Path

import pytest

from harness.dags import MEBIBYTE
from harness.programs import assert_same_tree

PROFILES = pytest.mark.parametrize("profile", ["unixfs-v1-2025", "sync"])


def write_sparse(path, size, places):
    with path.open("wb") as file:
        file.truncate(size)
        for place in places:
            file.seek(place)
            file.write(random.Random(place).randbytes(5000))
    return path


def disk_bytes(path):
    return os.stat(path).st_blocks * 512


@PROFILES
def test_holes_within_blocks_stay_holes_also_in_an_update(sender, receiver, profile):
    server = sender.serve()
    places = [*range(70_000, 8 * MEBIBYTE - 300_000, 300_000)]
    for more in ([], [7 * MEBIBYTE]):
        image = write_sparse(Path("image"), 8 * MEBIBYTE, places + more)
        root = sender.run("add", image, "--profile", profile).text
        receiver.get(root, server.address, "-o", "copy", "--update")
        assert_same_tree(image, Path("copy"))
        assert disk_bytes("copy") < 2 * disk_bytes(image) < MEBIBYTE
    receiver.run("verify")


@PROFILES
def test_neither_adding_nor_serving_reads_the_holes(sender, receiver, profile):
    size = 2048 * MEBIBYTE
    image = write_sparse(Path("image"), size, [0, size // 3])
    server = sender.serve(image, "--profile", profile)
    receiver.get(server.root, server.address, "-o", "copy")
    assert server.status("rchar") < 16 * MEBIBYTE
    assert (os.stat("copy").st_size, disk_bytes("copy") < MEBIBYTE) == (size, True)
    with Path("copy").open("rb") as file:
        file.seek(size // 3 - 1)
        assert file.read(5002) == b"\0" + random.Random(size // 3).randbytes(5000) + b"\0"


def test_data_after_a_short_hole_is_read_once(sender):
    with Path("data").open("wb") as file:
        file.write(os.urandom(MEBIBYTE // 2))
        file.seek(MEBIBYTE + 8192, os.SEEK_CUR)
        file.write(os.urandom(32 * MEBIBYTE))
    assert sender.serve("data").status("rchar") < 40 * MEBIBYTE
