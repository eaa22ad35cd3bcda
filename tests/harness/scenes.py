"""A daemon with three peers pulling from it: one frozen, one paused and one healthy."""

import signal
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness.admin import Admin
from harness.dags import MEBIBYTE, write_noise
from harness.programs import ADMIN, Background, Repo

# At the server's rate, this outlasts any test.
FILE_BYTES = 256 * MEBIBYTE
# The monitor looks every second, and is slow to act.
PATIENT = ("--stall-interval", "10m", "--stall-checks", "600")
# The keep-alive gives up on a frozen peer after 30 s, and then the cause is that.
FROZEN_CAUSE = "the peer has taken nothing for|the peer was silent for"


@dataclass
class Puller:
    repo: Repo
    peer: str
    command: Background
    # Its ID at the server.
    transfer: str


@dataclass
class Trio:
    repo: Repo
    server: Background
    admin: Admin
    frozen: Puller
    paused: Puller
    healthy: Puller


def start_trio(new_repo: Callable[[], Repo], name: str = "data") -> Trio:
    repo = new_repo()
    source = write_noise(Path(name), FILE_BYTES)
    server = repo.serve(source, *ADMIN, "--limit-peer-rate", "768KiB", *PATIENT)
    admin = Admin(server)

    def start_puller() -> Puller:
        own = new_repo()
        peer = own.run("id").text
        command = own.start("get", server.root, "--from", server.address, "-o", peer, *PATIENT)
        listed = admin.until(
            f"transfers?peer={peer}&status=Ongoing", lambda page: page["transfers"]
        )
        return Puller(own, peer, command, listed["transfers"][0]["id"])

    frozen, paused, healthy = (start_puller() for _ in range(3))
    frozen.command.process.send_signal(signal.SIGSTOP)
    paused.repo.run("transfers", "pause", paused.repo.transfers()[0]["id"])
    wanted = {"moving": 1, "paused": 1, "stalled": 1}
    admin.until("node", lambda node: node["stats"]["conditions"] == wanted)
    return Trio(repo, server, admin, frozen, paused, healthy)
