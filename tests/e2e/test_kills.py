"""kill -9 at random moments. `scripts/kills` runs many more rounds."""

import os
import random
import shutil
import signal
import time
from pathlib import Path

import pytest

from harness.dags import MEBIBYTE, write_noise
from harness.programs import assert_same_tree

FIRST_SEED = int(os.environ.get("DAGFERRY_FIRST_SEED", "0"))
ROUNDS = int(os.environ.get("DAGFERRY_KILL_ROUNDS", "14"))
PROMPT = ("--restart-backoff", "10ms", "--max-restarts", "1000")


class Round:
    """Kills a process while a command runs, three times, and then lets the command finish."""

    def __init__(self, seed, sender, receiver):
        self.random = random.Random(seed)
        self.sender, self.receiver = sender, receiver
        self.kills = 0
        write_noise(Path("data/large"), 12 * MEBIBYTE, seed)
        for number in range(150):
            path = Path(f"data/{number % 7}/{number}")
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(self.random.randbytes(self.random.randrange(5000)))

    def still_runs_a_moment_later(self, command, seconds):
        time.sleep(self.random.uniform(0, seconds))
        return command.process.poll() is None

    def kill_command(self, repo, *words, seconds):
        for _ in range(3):
            command = repo.start(*words)
            self.still_runs_a_moment_later(command, seconds)
            code = command.stop(signal.SIGKILL).code
            assert code in (0, -signal.SIGKILL), command.wait().stderr
            self.kills += code != 0
        return repo.run(*words)

    def kill_server(self, repo, server, serving, command):
        listen = server.address.rsplit("/p2p/", 1)[0]
        # A command's first dial is final.
        command.expect("progress", lambda line: line["bytes"] > 0)
        for _ in range(3):
            self.kills += self.still_runs_a_moment_later(command, 0.15)
            server.stop(signal.SIGKILL)
            server = repo.serve(*serving, listen=listen)
        assert command.expect("done")["status"] == "completed", command.wait().stderr
        command.wait()


def add(round):
    flags = round.random.choice([(), ("--copy",), ("--profile", "unixfs-v0-2015")])
    root = round.kill_command(round.sender, "add", "data", *flags, seconds=0.08).text
    assert root == round.receiver.run("add", "data", *flags).text
    round.sender.run("export", root, "-o", "copy")


def get(round):
    server = round.sender.serve("data", "--limit-rate", "30MiB")
    words = ("get", server.root, "--from", server.address)
    if round.random.getrandbits(1):
        round.kill_command(round.receiver, *words, "-o", "copy", seconds=0.45)
    else:
        round.kill_command(round.receiver, *words, "--car", "copy.car", seconds=0.45)
        assert (
            Path("copy.car").read_bytes()
            == round.sender.run("export", server.root, "--car", "-").stdout
        )
        round.receiver.run("export", server.root, "-o", "copy")


def update(round):
    was_fetched = round.random.getrandbits(1)
    if was_fetched:
        first = round.sender.serve("data")
        round.receiver.get(first.root, first.address, "-o", "copy")
        first.stop()
    else:
        shutil.copytree("data", "copy")
    Path("data/3").rename("data/moved")
    write_noise(Path("data/large"), 13 * MEBIBYTE, round.random.randrange(2) + 1 << 32)
    server = round.sender.serve("data", "--limit-rate", "30MiB")
    words = ("get", server.root, "--from", server.address, "-o", "copy", "--update", "--delete")
    round.kill_command(round.receiver, *words, *([] if was_fetched else ["--force"]), seconds=0.45)


def source_of_get(round):
    serving = ("data", "--limit-rate", "15MiB")
    server = round.sender.serve(*serving)
    command = round.receiver.start(
        "get", server.root, "--from", server.address, "-o", "copy", *PROMPT
    )
    round.kill_server(round.sender, server, serving, command)


def push(round):
    server = round.receiver.serve("--accept-push", "any", "--limit-rate", "30MiB")
    root = round.kill_command(
        round.sender, "push", "data", "--to", server.address, seconds=0.45
    ).text
    round.receiver.run("export", root, "-o", "copy")


def receiver_of_push(round):
    serving = ("--accept-push", "any", "--inbox", "inbox", "--limit-rate", "15MiB")
    server = round.receiver.serve(*serving)
    command = round.sender.start("push", "data", "--to", server.address, *PROMPT)
    round.kill_server(round.receiver, server, serving, command)
    assert os.listdir("inbox") == ["data"]
    shutil.copytree("inbox/data", "copy")


def gc(round):
    repo = round.sender
    root = repo.run("add", "data", "--copy").text
    for seed in range(3):
        junk = write_noise(Path("junk"), 2 * MEBIBYTE, -1 - seed)
        repo.run("rm", repo.run("add", junk, "--copy").text)
        command = repo.start("gc")
        round.still_runs_a_moment_later(command, 0.08)
        round.kills += command.stop(signal.SIGKILL).code != 0
    repo.run("gc")
    assert repo.disk_bytes() < 14 * MEBIBYTE
    Path("data").rename("away")
    repo.run("export", root, "-o", "copy")
    Path("away").rename("data")


KINDS = [add, get, update, source_of_get, push, receiver_of_push, gc]


@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + ROUNDS))
def test_nothing_is_lost_corrupt_or_stuck(seed, sender, receiver, record_property):
    print(f"To replay: scripts/kills 1 {seed}")
    round = Round(seed, sender, receiver)
    KINDS[seed % len(KINDS)](round)
    record_property("kills", round.kills)
    assert_same_tree(Path("data"), Path("copy"))
    assert not list(Path().glob("*.part*"))
    for repo in (sender, receiver):
        repo.run("verify")
        repo.run("doctor")
        assert [
            one for one in repo.transfers() if one["role"] == "initiator" and not one["finished"]
        ] == []
