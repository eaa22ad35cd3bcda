"""Transfers that share a peer, and what the sender shows of each."""

import signal
from pathlib import Path
from subprocess import PIPE, Popen

import pytest

from harness.dags import MEBIBYTE, write_noise
from harness.programs import assert_same_tree


@pytest.mark.parametrize("kind", ["dagferry", "go"])
def test_two_streams_from_one_peer_can_be_read_in_step(sender, receiver, cleanup, request, kind):
    # Each is more than a connection's window.
    files = [write_noise(Path("data", str(seed)), 40 * MEBIBYTE, seed) for seed in range(2)]
    root = sender.run("add", "data").text
    if kind == "go":
        sender.run("export", root, "--car", "data.car")
        server = request.getfixturevalue("go").start("serve", "data.car")
    else:
        server = sender.serve()
    readers = []
    for file in files:
        words = receiver.words("get", f"{root}/{file.name}", "--from", server.address, "-o", "-")
        readers.append(cleanup.enter_context(Popen(words, stdout=PIPE)))
        cleanup.callback(readers[-1].kill)
        assert readers[-1].stdout.read(1) == file.read_bytes()[:1]
    contents = [file.read_bytes() for file in files]
    for at in range(1, 40 * MEBIBYTE, MEBIBYTE // 4):
        for reader, content in zip(readers, contents, strict=True):
            assert reader.stdout.read(MEBIBYTE // 4) == content[at : at + MEBIBYTE // 4]
    assert [reader.wait() for reader in readers] == [0, 0]


def test_a_limited_fetch_does_not_hold_up_another_from_the_same_peer(sender, receiver):
    files = [write_noise(Path(str(seed)), 40 * MEBIBYTE, seed) for seed in range(2)]
    server = sender.serve(*files)
    slow, fast = (root["cid"] for root in server.ready["roots"])
    receiver.start("get", slow, "--from", server.address, "-o", "slow", "--limit-rate", "20KiB")
    receiver.until_transfer(lambda transfer: transfer["waiting_on"] == "rate_limit")
    # At the other's rate, this would take half an hour.
    assert receiver.get(fast, server.address, "-o", "fast")["status"] == "completed"
    assert receiver.transfers()[0]["bytes"] < 20 * MEBIBYTE


def test_a_fetch_of_a_subfolder_has_its_path_and_its_own_total_on_the_sender(sender, receiver):
    write_noise(Path("data/other"), 4 * MEBIBYTE, 1)
    write_noise(Path("data/sub/wanted"), 8 * MEBIBYTE, 2)
    server = sender.serve("data", "--limit-rate", "100KiB")
    getting = receiver.start("get", f"{server.root}/sub", "--from", server.address, "-o", "copy")
    total = getting.expect("progress", lambda line: line["total_bytes"])["total_bytes"]
    row = sender.until_transfer(lambda transfer: transfer["total_bytes"])
    assert (row["name"], row["total_bytes"]) == (str(Path("data/sub").resolve()), total)
    assert row["bytes"] < total < 9 * MEBIBYTE


def test_an_update_is_one_transfer_that_the_sender_can_pause_and_sees_stall(sender, receiver):
    for number in range(40):
        write_noise(Path(f"copy/{number}"), MEBIBYTE, number)
        write_noise(Path(f"data/{number}"), MEBIBYTE, number + 100 * (number % 2))
    server = sender.serve("data", "--limit-rate", "4MiB")
    words = ("get", server.root, "--from", server.address, "-o", "copy", "--update", "--force")
    getting = receiver.start(*words)
    row = sender.until_transfer(lambda transfer: transfer["bytes"] > MEBIBYTE)
    assert row["name"] == str(Path("data").resolve())

    sender.run("transfers", "pause", row["id"])
    sender.until_transfer(lambda transfer: transfer["condition"] == "paused")
    getting.expect("progress", lambda line: line["phase"] == "paused")
    getting.process.send_signal(signal.SIGSTOP)
    sender.run("transfers", "resume", row["id"])
    sender.until_transfer(lambda transfer: transfer["condition"] == "stalled")
    getting.process.send_signal(signal.SIGCONT)

    assert getting.expect("done")["status"] == "completed"
    assert_same_tree(Path("data"), Path("copy"))
    row = sender.until_transfer(lambda transfer: transfer["status"] == "Completed")
    assert len(sender.transfers()) == 1
    assert 20 * MEBIBYTE < row["total_bytes"] == row["bytes"] < 21 * MEBIBYTE
