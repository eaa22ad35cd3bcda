"""A real daemon beside a peer that misbehaves: others are served, and its memory is bounded."""

import re
import struct
from pathlib import Path

import pytest

from harness.dags import MEBIBYTE, Dag, cbor, varint, write_noise
from harness.programs import assert_same_tree

# The mock puts a real one in its place.
ID = b"<the request id>"
PREFIX = bytes([1, 0x55, 0x12, 32])
HEALTHY_BYTES = 16 * MEBIBYTE
# As docs/reference/limits.md states them.
PEAK_MEBIBYTES = 160
PEAK_MEBIBYTES_WITH_WALKS = 640
IMPATIENT = (
    "--stall-interval",
    "1s",
    "--max-restarts",
    "1",
    "--idle-timeout",
    "2s",
    "--accept-timeout",
    "2s",
)


def frame(**message):
    encoded = cbor({"gs2": message})
    return varint(len(encoded)) + encoded


def recursive(sequence):
    return {"R": {"l": {"none": {}}, ":>": sequence}}


EDGE = {"@": {}}
EVERYTHING = recursive({"a": {">": EDGE}})


def requests(root, selector=EVERYTHING, count=1, **extensions):
    one = {"id": ID, "type": "n", "root": root, "sel": selector, "ext": extensions}
    return frame(req=[one] * count)


def response(status, entries=(), blocks=()):
    meta = [[cid, "p"] for cid in entries]
    return frame(
        blk=[[PREFIX, data] for data in blocks], rsp=[{"reqid": ID, "stat": status, "meta": meta}]
    )


def yamux(kind, flags, stream, length):
    return struct.pack(">HHII", kind, flags, stream, length)


SERVED = Dag()
WIDE = SERVED.value([SERVED.add(b"%d" % number) for number in range(1000)])
for _ in range(200):
    WIDE = SERVED.value([WIDE] * 1000)
DEEP = SERVED.value("end")
for _ in range(4000):
    DEEP = SERVED.value([DEEP, [0] * 1000])
ROOT = SERVED.value([WIDE, DEEP])


def in_range(end, selector):
    return {"r": {"^": 0, "$": end, ">": selector}}


# Each names every link of a block many times, and so keeps them all open.
MULTIPLYING = recursive({"|": [in_range(1000, EDGE), *[in_range(1000, {".": {}})] * 10]})
REPEATING = recursive(
    {"|": [in_range(1000, EDGE), *[{"f": {"f>": {"0": {".": {}}}}}] * 1000]},
)
# Millions of steps in each block, which yield one link.
LABORIOUS = recursive({"|": [{"a": {">": EDGE}}, *[{"f": {"f>": {"x": {".": {}}}}}] * 1200]})

CALLERS = {
    "unasked blocks": (response(14, blocks=[bytes(MEBIBYTE)]),),
    "unasked entries": (response(14, entries=[ROOT] * 80_000), "-streams", 4),
    "an oversized frame": (varint(1 << 40) + bytes(MEBIBYTE),),
    "frames that never end": (
        varint(4 * MEBIBYTE) + bytes(4 * MEBIBYTE - 1),
        "-once",
        "-streams",
        8,
    ),
    "dripped bytes": (requests(ROOT), "-drip", "10ms", "-streams", 8),
    "a flood of empty messages": (frame() * 10_000,),
    "a flood of requests": (requests(ROOT, count=1000),),
    "a flood of requests, unread": (requests(ROOT, count=1000), "-reads=false"),
    "a flood of large requests": (requests(ROOT, padding=[0] * 400_000), "-reads=false"),
    "a flood of channel streams": (
        b"\xa3",
        "-protocol",
        "/fil/datatransfer/1.2.0",
        "-once",
        "-streams",
        500,
    ),
    "a flood of pings": (bytes(32) * 1000, "-protocol", "/ipfs/ping/1.0.0", "-streams", 100),
    "a flood of bare pings": (yamux(2, 1, 0, 7) * 5000, "-protocol", "yamux"),
    "a flood of bare pings, unread": (
        yamux(2, 1, 0, 7) * 5000,
        "-protocol",
        "yamux",
        "-reads=false",
    ),
    "a flood of bare streams": (
        b"".join(yamux(1, 1, 2 * at + 1, 0) for at in range(50_000)),
        "-protocol",
        "yamux",
    ),
    "selectors that take long": (requests(DEEP, LABORIOUS, 32), "-once"),
    "selectors that multiply links": (requests(WIDE, MULTIPLYING, 32), "-once"),
    "selectors that repeat a link": (requests(WIDE, REPEATING, 32), "-once"),
}

WANTED = Dag()
LEAVES = [WANTED.add(b"leaf %d" % number) for number in range(2)]
# Inlined, so that the mock need send raw blocks only.
TOP = WANTED.value(LEAVES, hash_code=0)

RESPONDERS = {
    "a wrong block": ("sent no bytes", response(20, [TOP, *LEAVES], [b"wrong"]), "-once"),
    "a block outside the walk": ("where the walk needs", response(14, [ROOT], [b"odd"]), "-once"),
    "endless blocks": ("sent no block", response(14, blocks=[bytes(MEBIBYTE)])),
    "endless empty responses": ("sent no block", response(14) * 1000),
    "false completion": (
        "claimed to be done",
        response(20, [TOP, LEAVES[0]], [b"leaf 0"]),
        "-once",
    ),
    "an oversized frame": ("over the limit", varint(1 << 40) + bytes(MEBIBYTE)),
    "dripped bytes": (
        "stalled|did not accept",
        response(14, blocks=[bytes(MEBIBYTE)]),
        "-drip",
        "10ms",
    ),
}


@pytest.fixture
def daemon(sender):
    paths = write_noise(Path("healthy"), HEALTHY_BYTES), SERVED.car(Path("served.car"), ROOT)
    return sender.serve(*paths, "--accept-push", "any", "--inbox", "inbox", "--push-quota", "32MiB")


def start_mock(go, content, flags, *address):
    Path("content").write_bytes(content)
    return go.start("mock", *flags, "content", *address)


def until_written(mock, size):
    while True:
        mock.tell("report")
        if mock.expect("written")["bytes"] >= size:
            return


def expect_healthy_transfers(daemon, new_repo, mebibytes=PEAK_MEBIBYTES):
    peer = new_repo()
    pulled = peer.get(daemon.root, daemon.address, "-o", f"out-{peer.path.name}")
    assert_same_tree(Path("healthy"), Path(f"out-{peer.path.name}"))
    pushed = peer.push(write_noise(Path("own"), HEALTHY_BYTES, seed=1), daemon.address)
    assert [(one["status"], one["restarts"]) for one in (pulled, pushed)] == [("completed", 0)] * 2
    assert daemon.status("VmHWM") // 1024 <= mebibytes


@pytest.mark.parametrize("name", CALLERS)
def test_a_caller(go, daemon, new_repo, name):
    content, *flags = CALLERS[name]
    mock = start_mock(go, content, flags, daemon.address)
    until_written(mock, 100 if "-drip" in flags else min(len(content), MEBIBYTE // 4))
    bound = PEAK_MEBIBYTES_WITH_WALKS if re.search("selectors|requests", name) else PEAK_MEBIBYTES
    expect_healthy_transfers(daemon, new_repo, bound)


@pytest.mark.parametrize("name", RESPONDERS)
def test_a_responder(go, sender, daemon, new_repo, name):
    cause, content, *flags = RESPONDERS[name]
    mock = start_mock(go, content, flags)
    words = ("--from", mock.address, "--protocol", "graphsync", "--car", "out.car", *IMPATIENT)
    # The daemon does this command's work.
    command = sender.start("get", str(TOP), *words)
    until_written(mock, 1)
    expect_healthy_transfers(daemon, new_repo)
    done = command.expect("done")
    assert done["status"] == "failed"
    assert re.search(cause, done["error"]["message"])
    assert not Path("out.car").exists()
    assert daemon.status("VmHWM") // 1024 <= PEAK_MEBIBYTES


@pytest.mark.parametrize("leaf", [b"", bytes(MEBIBYTE)])
def test_a_push_that_expands_without_bound(daemon, new_repo, leaf):
    dag = Dag()
    root = dag.add(leaf)
    for _ in range(30):
        root = dag.folder(*((b"%d" % number, root) for number in range(10)))
    command = new_repo().start("push", dag.car(Path("vast.car"), root), "--to", daemon.address)
    expect_healthy_transfers(daemon, new_repo)
    assert "quota" in command.expect("done")["error"]["message"]
