"""A disk that cannot be written, and descriptors that run out."""

import os
import resource
import socket
import time
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from harness.dags import MEBIBYTE, write_noise
from harness.programs import DAGFERRY, LOOPBACK, PATIENCE_SECONDS, assert_same_tree


@pytest.fixture
def source(cleanup):
    for number in range(30):
        write_noise(
            Path(f"source/{number % 3}/{number}"), 2 * MEBIBYTE if number < 2 else 99, number
        )
    return Path("source")


def with_descriptors(count):
    return lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (count, count))


@pytest.mark.parametrize("command", ["add", "get", "get --car", "push", "gc"])
def test_every_shortage_of_descriptors_is_named_and_loses_nothing(
    sender, receiver, source, command
):
    server = sender.serve(source, "--accept-push", "any")
    earlier = receiver.run("add", "--copy", write_noise(Path("earlier"), 5000, seed=99)).text
    receiver.run(
        "rm", receiver.run("add", "--copy", write_noise(Path("litter"), 5000, seed=98)).text
    )
    words = {
        "add": ("add", "--copy", source),
        "get": ("get", server.root, "--from", server.address, "-o", "out"),
        "get --car": ("get", server.root, "--from", server.address, "--car", "out.car"),
        "push": ("push", source, "--to", server.address),
        "gc": ("gc",),
    }[command]
    for count in range(4, 40):
        finished = receiver.run(*words, preexec_fn=with_descriptors(count), expect=None, seconds=60)
        if finished.code == 0:
            break
        assert finished.code == 1, (count, finished.stderr)
        assert "Too many open files" in finished.stderr, count
    assert finished.code == 0 and count > 8
    receiver.run("verify")
    assert receiver.run("export", earlier, "-o", "-").stdout == Path("earlier").read_bytes()
    if command != "gc":
        receiver.run("export", server.root, "-o", "copy")
        assert_same_tree(source, Path("copy"))


def test_a_server_outlives_having_no_descriptors(sender, receiver, source):
    server = sender.serve(source, preexec_fn=with_descriptors(40))
    port = int(server.address.split("/")[4])
    crowd = [socket.create_connection(("127.0.0.1", port)) for _ in range(60)]
    give_up_at = time.monotonic() + PATIENCE_SECONDS
    while not Path(f"/proc/{server.process.pid}/fd/39").is_symlink():
        assert time.monotonic() < give_up_at
    command = receiver.start("get", server.root, "--from", server.address, "-o", "out")
    for one in crowd:
        one.close()
    assert command.expect("done")["status"] == "completed"
    assert_same_tree(source, Path("out"))


def test_http_clients_that_have_left_hold_no_descriptors(sender, source):
    def descriptors():
        return len(os.listdir(f"/proc/{server.process.pid}/fd"))

    server = sender.serve(source, "--gateway", "127.0.0.1:0")
    # The log opens its own descriptor for the first line.
    server.until_logged("message=serving")
    before = descriptors()
    crowd = [HTTPConnection(urlsplit(server.ready["gateway"]).netloc) for _ in range(20)]
    for one in crowd:
        one.request("GET", "/")
        one.getresponse().read()
    assert descriptors() >= before + len(crowd)
    for one in crowd:
        one.close()
    give_up_at = time.monotonic() + PATIENCE_SECONDS
    while descriptors() > before:
        assert time.monotonic() < give_up_at


@pytest.mark.parametrize("flag", ["-o", "--car"])
@pytest.mark.parametrize("repo", ["repo", "disk/repo"])
def test_a_read_only_disk_is_named_and_the_transfer_goes_on_later(in_namespace, source, flag, repo):
    # Files that cannot fit are refused before any is written, so they run out of inodes instead.
    size = "3m" if flag == "--car" else "20m"
    finished = in_namespace(f"""
        mkdir disk && mount -t tmpfs -o size={size},nr_inodes=28 none disk
        exec 3< <({DAGFERRY} serve source --repo sender --listen {LOOPBACK})
        read -r _ _ cid _ address _ < <(grep -m1 'dagferry get' <&3)
        get() {{
            {DAGFERRY} get $cid --from $address {flag} disk/out --repo {repo} --json | tail -1
        }}
        get
        mount -o remount,ro,size=20m,nr_inodes=100 disk
        get
        mount -o remount,rw disk
        get
        {DAGFERRY} export $cid {flag} expected --repo sender && diff -r expected disk/out
    """)
    full, read_only, last = finished.lines
    assert full["error"]["code"] == "disk_full"
    assert "Read-only file system" in read_only["error"]["message"]
    assert last["status"] == "completed"
    assert last["wire_bytes"] < last["bytes"] - MEBIBYTE / 2


FULL_DISK = f"""
    mkdir disk && mount -t tmpfs -o size=16m none disk
    repo() {{ {DAGFERRY} --repo disk/repo "$@"; }}
    fill() {{ cat /dev/zero >> disk/filler 2> /dev/null || true; }}
"""


def test_rm_and_gc_work_each_time_that_a_push_fills_the_disk(in_namespace):
    write_noise(Path("large"), 20 * MEBIBYTE)
    for number in range(3):
        write_noise(Path(f"kept{number}"), 100_000, seed=number + 1)
    finished = in_namespace(f"""{FULL_DISK}
        exec 3< <(repo serve --accept-push any --min-free 0 --listen {LOOPBACK} --json)
        address=$(head -1 <&3 | grep -o '/ip4[^"]*/p2p/[^"]*' | head -1)
        for number in 0 1 2; do
            root=$(repo add --copy kept$number)
            {DAGFERRY} push large --to $address --repo sender --json | tail -1
            fill
            until repo transfers list | tail -1 | grep -q Failed; do :; done
            repo rm $root >&2
            fill
            repo gc --json
            rm disk/filler
        done
    """)
    assert len(finished.lines) == 6
    for push, collected in zip(finished.lines[::2], finished.lines[1::2], strict=True):
        assert "its disk is full" in push["error"]["message"]
        assert collected["bytes"] > 8 * MEBIBYTE


def test_a_transfer_can_be_cancelled_and_collected_on_a_full_disk(in_namespace):
    write_noise(Path("data"), 3 * MEBIBYTE)
    finished = in_namespace(f"""{FULL_DISK}
        root=$(repo add --copy data)
        address=/ip4/127.0.0.1/tcp/1/p2p/$({DAGFERRY} id --repo other)
        exec 3< <(repo serve --listen {LOOPBACK} --json)
        read -r _ <&3
        repo push $root --to $address --detach >&2
        fill
        repo transfers cancel --older-than 0s >&2
        fill
        repo rm $root >&2
        fill
        repo gc --json
    """)
    assert finished.done["bytes"] > 3 * MEBIBYTE


def test_gc_on_a_full_disk_moves_more_than_there_is_room_for(in_namespace):
    write_noise(Path("kept"), 8 * MEBIBYTE)
    for number in range(3):
        write_noise(Path(f"litter{number}"), MEBIBYTE, seed=number + 1)
    finished = in_namespace(f"""{FULL_DISK}
        roots=$(for number in 0 1 2; do repo add --copy litter$number; done)
        kept=$(repo add --copy kept)
        for root in $roots; do
            fill
            repo gc >&2
            fill
            repo rm $root >&2
            fill
            repo gc --json
        done
        fill
        repo verify >&2
        repo export $kept -o - | cmp - kept
    """)
    assert [(one["bytes"] >= MEBIBYTE, one["skipped_packs"]) for one in finished.lines] == [
        (True, 0)
    ] * 3
