"""Whether a daemon gives back all that its peers made it take."""

import os
import random
import shutil
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from harness.admin import Admin
from harness.dags import MEBIBYTE, write_noise
from harness.programs import ADMIN, Background, Repo, assert_same_tree
from report import Result
from rig import Bench
from workloads import write_small_files

WARM_UP_SECONDS = 60
CHURN_SECONDS = 20 * 60
PEERS_AT_ONCE = 4
IDLE_SECONDS = 20
# The page caches of three databases, which take longer than the warm-up to fill.
CACHE_MEBIBYTES = 12


class Holdings(NamedTuple):
    mebibytes: int
    descriptors: int
    threads: int
    reserved_bytes: int


def visit(folder: Path, daemon: Background, source: Path, chance: random.Random) -> str:
    """A new peer pulls or pushes, and may die or freeze on the way."""
    with ExitStack() as cleanup:
        folder.mkdir()
        cleanup.callback(shutil.rmtree, folder)
        repo, out = Repo(folder / "repo", cleanup), folder / "out"
        if is_pull := chance.random() < 0.7:
            command = repo.start("get", daemon.root, "--from", daemon.address, "-o", out)
        else:
            own = write_noise(folder / "own", MEBIBYTE // 4, chance.getrandbits(64))
            command = repo.start("push", own, "--to", daemon.address)
        fate = chance.choice([None, None, signal.SIGINT, signal.SIGKILL, signal.SIGSTOP])
        if fate:
            time.sleep(chance.uniform(0, 0.3))
            command.process.send_signal(fate)
            time.sleep(chance.uniform(0, 3) if fate == signal.SIGSTOP else 0.1)
            return fate.name
        assert command.expect("done")["status"] == "completed"
        if is_pull:
            assert_same_tree(source, out)
        return "completed"


def churn(bench: Bench) -> Result:
    """Twenty minutes of peers that come, and finish, die or freeze"""
    source = write_small_files(bench.folder / "source", 200)
    write_noise(source / "large", 8 * MEBIBYTE)
    repo = bench.repo()
    limits = ("--limit-peer-send-rate", "8MiB", "--idle-timeout", f"{IDLE_SECONDS}s")
    daemon = repo.serve(source, "--accept-push", "any", "--log-level", "off", *ADMIN, *limits)

    def keep_visiting(number: int, seconds: int) -> Counter[str]:
        chance, end = random.Random(f"{number} {seconds}"), time.monotonic() + seconds
        fates: Counter[str] = Counter()
        while time.monotonic() < end:
            fates[visit(bench.scratch / str(number), daemon, source, chance)] += 1
        return fates

    def run_for(seconds: int) -> Holdings:
        with ThreadPoolExecutor(PEERS_AT_ONCE) as pool:
            fates = pool.map(keep_visiting, range(PEERS_AT_ONCE), [seconds] * PEERS_AT_ONCE)
            print(f"  {seconds} s: {dict(sum(fates, Counter[str]()))}")
        # The channels of peers that have gone wait for their deadlines.
        time.sleep(2 * IDLE_SECONDS)
        # Before our own questions, which take descriptors for a moment.
        opened = [os.readlink(one) for one in Path(f"/proc/{daemon.process.pid}/fd").iterdir()]
        holdings = Holdings(
            daemon.status("VmRSS") // 1024,
            len(opened),
            daemon.status("Threads"),
            Admin(daemon).get("node")["stats"]["reserved_bytes"],
        )
        repo.run("doctor")
        assert all(one["finished"] for one in repo.transfers())
        print(f"  open: {sorted(Path(one).name for one in opened)}")
        print(f"  then {holdings}", flush=True)
        return holdings

    baseline, end = run_for(WARM_UP_SECONDS), run_for(CHURN_SECONDS)
    result = Result()
    result.add("Growth of memory, MiB", end.mebibytes - baseline.mebibytes, at_most=CACHE_MEBIBYTES)
    result.add("Change in open descriptors", abs(end.descriptors - baseline.descriptors), at_most=0)
    result.add("Bytes still reserved", end.reserved_bytes, at_most=0)
    return result
