"""Through a relay, and through NATs. Run as a script, it is the part inside the NAT lab."""

import json
import os
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import contenders
from harness.dags import MEBIBYTE, write_noise
from harness.namespace import run_isolated
from harness.nat_lab import Lab
from harness.programs import ADMIN, BINARIES, assert_same_tree, run
from harness.relay import relay_metrics, start_relay
from report import Result
from rig import GIBIBYTE, Bench, watching

CIRCUITS = 200
ROUND_TRIP_SECONDS = 0.05
RELAYS = {"our relay": [], "a relay that only introduces": ["--circuit-size", "128KiB"]}


def relay(bench: Bench) -> Result:
    """The 1 GiB file through a relay, and 8 MiB to each of 200 peers"""
    middle = start_relay(bench.repo(), *ADMIN)
    through = ("--relay", middle.address)
    source = write_noise(bench.folder / "source", GIBIBYTE)
    server = bench.repo().serve(source, *through)
    routes = dict(zip(("relayed", "direct"), server.ready["addresses"], strict=True))
    pulls = {
        name: contenders.pull(bench, server, source, "-o", via) for name, via in routes.items()
    }
    result = Result(bench.in_turn(pulls))
    result.compare("relayed", "direct", 0.5)

    share = write_noise(bench.folder / "share", 8 * MEBIBYTE)
    server = bench.repo().serve(share, *through, "--max-streams", 2 * CIRCUITS)
    words = ("crowd", bench.scratch, server.address, server.root, CIRCUITS)
    most = 0
    with watching(middle.process) as usage, ThreadPoolExecutor() as pool:
        crowd = pool.submit(run, BINARIES / "library_bench", *words)
        while not crowd.done():
            most = max(most, int(relay_metrics(middle)["circuits"]))
            time.sleep(0.1)
        crowd.result()
    for number in range(CIRCUITS):
        assert_same_tree(share, bench.scratch / f"{number}.out")
    result.add("Circuits at once", most, at_least=CIRCUITS)
    result.add("Peak memory of the relay, MiB", round(usage.peak_mebibytes), at_most=64)
    return result


def ticket(bench: Bench) -> Result:
    """A ticket through two NATs, with a round trip of 50 ms between any two machines"""
    inside = run_isolated(bench.folder, sys.executable, __file__, bench.folder, bench.runs)
    result = Result(runs=bench.runs)
    for name, seconds in json.loads(inside.stdout).items():
        result.add(f"Seconds to the first byte, with {name}", seconds, at_most=1.5)
    return result


def seconds_to_first_byte(lab: Lab, folder: Path, runs: int, relay_flags: list[str]) -> float:
    kinds = ("public", "cone", "cone")
    public, near, far = (lab.machine(kind, delay=ROUND_TRIP_SECONDS / 4) for kind in kinds)
    middle = public.repo().start("relay", "--allow", "any", *relay_flags).until_ready()
    source = write_noise(folder / "source", 8 * MEBIBYTE)
    times = []
    for _ in range(runs):
        sending = far.repo().start("send", source, "--relay", middle.address).until_ready()
        words = near.repo().words("get", sending.ready["ticket"], "-o", "-")
        start = time.perf_counter()
        with subprocess.Popen(list(map(str, words)), stdout=subprocess.PIPE) as getting:
            assert getting.stdout
            first = os.read(getting.stdout.fileno(), 1)
            times.append(time.perf_counter() - start)
            assert first + getting.stdout.read() == source.read_bytes()
    return statistics.median(times)


def main(folder: Path, runs: int) -> None:
    with ExitStack() as cleanup:
        lab = Lab(folder, cleanup)
        times = {
            name: seconds_to_first_byte(lab, folder, runs, one) for name, one in RELAYS.items()
        }
    print(json.dumps(times))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
