"""How a daemon bears many transfers, and how well it keeps to its limits."""

import json
import shutil
import socket
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from harness.dags import MEBIBYTE, write_noise
from harness.programs import ADMIN, BINARIES, Line, Repo, assert_same_tree, run
from report import Result
from rig import Bench


def stats(bench: Bench) -> Result:
    """One peer's diagnostics, with ten requests of its own"""
    ours = json.loads(run(BINARIES / "library_bench", "stats", bench.folder).stdout)
    result = Result()
    result.add("Microseconds alone", ours["alone_seconds"] * 1e6)
    result.add(
        f"Microseconds beside {ours['other_requests']:,} other requests",
        ours["crowded_seconds"] * 1e6,
    )
    return result


def journal(bench: Bench) -> Result:
    """A daemon's start with 12,500 stuck transfers in its journal"""
    starts, answers, peaks = [], [], []
    # A port of our own that refuses every connection.
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        for _ in range(bench.runs):
            with ExitStack() as cleanup:
                port = refusing.getsockname()[1]
                count = run(BINARIES / "library_bench", "journal", bench.folder, port).done[
                    "transfers"
                ]
                cleanup.callback(shutil.rmtree, bench.folder / "stuck")
                repo = Repo(bench.folder / "stuck", cleanup)
                start = time.perf_counter()
                daemon = repo.serve(*ADMIN, "--log-level", "off")
                starts.append(time.perf_counter() - start)
                repo.run("transfers", "show", f"{count - 1:012x}")
                answers.append(time.perf_counter() - start)
                summary: Line = {"waiting_on": {}}
                while summary["waiting_on"] != {"backoff": count}:
                    summary = repo.run("transfers", "--summary", "--json").done
                    assert not summary["faults"]
                peaks.append(daemon.status("VmHWM") / 1024)
    result = Result(runs=bench.runs)
    result.add("Seconds until it is ready", statistics.median(starts))
    result.add("Seconds until it has answered a command", statistics.median(answers))
    result.add("Peak memory once each has been tried and listed, MiB", round(max(peaks)))
    return result


def rate_case(
    bench: Bench, command: str, flag: str, limit: int, peers: int, on_serve: bool
) -> tuple[float, int]:
    """Moves twelve seconds' worth of data, against a stall monitor that acts after two.

    Returns the share of the limit that was reached, and the number of restarts.
    """
    each = limit if "peer" in flag else limit // peers
    # A receiver would not ask twice for the same.
    sources = [
        write_noise(bench.folder / "sources" / str(number), each * 12, number)
        for number in range(1 if command == "get" else peers)
    ]
    source = sources[0]
    limited, watchful = (flag, str(limit)), ("--stall-interval", "2s")
    host, guests = bench.repo(), [bench.repo() for _ in range(peers)]
    inbox = bench.scratch / "inbox"
    serving = (source,) if command == "get" else ("--accept-push", "any", "--inbox", inbox)
    server = host.serve(*serving, *watchful, *(limited if on_serve else ()))
    own = (*watchful, *(() if on_serve else limited))

    def move(guest: Repo) -> None:
        if command == "get":
            guest.get(server.root, server.address, "-o", bench.scratch / guest.path.name, *own)
        else:
            guest.push(sources[guests.index(guest)], server.address, *own)

    start = time.perf_counter()
    with ThreadPoolExecutor(peers) as pool:
        list(pool.map(move, guests))
    seconds = time.perf_counter() - start
    server.stop()

    for number, guest in enumerate(guests):
        if command == "get":
            assert_same_tree(source, bench.scratch / guest.path.name)
        else:
            assert_same_tree(sources[number], inbox / str(number))
    restarts = sum(one["restarts"] for repo in (host, *guests) for one in repo.transfers())
    label = f"{peers} x {command}, {'serve' if on_serve else command} {flag} {limit // 1024}KiB"
    print(f"  {label:<54} {12 / seconds:.3f} of the limit, {restarts} restarts", flush=True)
    bench.empty_scratch()
    return 12 / seconds, restarts


def rate(bench: Bench) -> Result:
    """Seven kinds of rate limit, from 64 KiB/s to 60 MiB/s"""
    cases = [
        rate_case(bench, "get", "--limit-rate", 64 * 1024, peers=1, on_serve=True),
        rate_case(bench, "get", "--limit-send-rate", 60 * MEBIBYTE, peers=3, on_serve=True),
        rate_case(bench, "get", "--limit-peer-send-rate", 5 * MEBIBYTE, peers=3, on_serve=True),
        rate_case(bench, "push", "--limit-receive-rate", 30 * MEBIBYTE, peers=3, on_serve=True),
        rate_case(bench, "push", "--limit-peer-receive-rate", 256 * 1024, peers=3, on_serve=True),
        rate_case(bench, "get", "--limit-rate", 10 * MEBIBYTE, peers=1, on_serve=False),
        rate_case(bench, "push", "--limit-rate", 10 * MEBIBYTE, peers=1, on_serve=False),
    ]
    shares, restarts = zip(*cases, strict=True)
    result = Result()
    result.add("Lowest speed, relative to the limit", min(shares), 0.95)
    result.add("Highest speed, relative to the limit", max(shares), at_most=1.05)
    result.add("Restarts", sum(restarts), at_most=0)
    return result
