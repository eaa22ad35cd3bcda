"""Measures dagferry beside its yardsticks, in one run. Every output is checked."""

import argparse
import itertools
import json
import os
import shutil
import socket
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from harness.dags import MEBIBYTE, Dag, write_noise
from harness.programs import (
    BINARIES,
    ROOT,
    WHOLE_DAG,
    GoPeer,
    Line,
    Repo,
    Word,
    assert_same_tree,
    run,
)

GIBIBYTE = 1024 * MEBIBYTE


@dataclass
class Sample:
    seconds: float
    peak_mebibytes: float


def measure(*words: Word) -> Sample:
    """GNU time reports the child's own peak, which a child of Python would inherit from it."""
    start = time.perf_counter()
    finished = run("/usr/bin/time", "-f", "%M", *words)
    return Sample(time.perf_counter() - start, int(finished.stderr.split()[-1]) / 1024)


def median_seconds(samples: list[Sample]) -> float:
    return statistics.median(sample.seconds for sample in samples)


class Bench:
    """One row's scratch folder and processes."""

    def __init__(self, parent: Path, runs: int, cleanup: ExitStack) -> None:
        self.runs = runs
        self.folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir=parent)))
        self.out = self.folder / "out"
        self._cleanup = cleanup
        self._numbers = itertools.count()
        program = os.environ.get("DAGFERRY_GO_PEER")
        self.go = GoPeer(Path(program), cleanup) if program else None

    def repo(self) -> Repo:
        return Repo(self.folder / f"repo{next(self._numbers)}", self._cleanup)

    def get(self, root: str, address: str, flag: str) -> list[Word]:
        return self.repo().words("get", root, "--from", address, flag, self.out)

    def checked(self, expected: Path, *words: Word) -> Sample:
        sample = measure(*words)
        assert_same_tree(expected, self.out)
        run("rm", "-r", self.out)
        return sample

    def in_turn(self, contenders: dict[str, Callable[[], Sample]]) -> dict[str, list[Sample]]:
        """Alternates, so that a slow spell hits all alike. The first round only warms up."""
        rounds = [{name: one() for name, one in contenders.items()} for _ in range(self.runs + 1)]
        return {name: [samples[name] for samples in rounds[1:]] for name in contenders}


def one_file(bench: Bench) -> None:
    """One 1 GiB file"""
    source = write_noise(bench.folder / "source", GIBIBYTE)
    sender = bench.repo()
    server = sender.serve(source)
    contenders = {
        "limit probe": lambda: bench.checked(source, BINARIES / "limit_probe", source, bench.out),
        "dagferry": lambda: bench.checked(source, *bench.get(server.root, server.address, "-o")),
    }
    if go := bench.go:
        car = bench.folder / "source.car"
        sender.run("export", server.root, "--car", car)
        address = go.start("serve", car).address
        words: list[Word] = [
            go.program,
            "fetch",
            "-out",
            bench.out,
            address,
            server.root,
            WHOLE_DAG,
        ]
        contenders["go-graphsync"] = lambda: bench.checked(car, *words)

    results = bench.in_turn(contenders)
    for name, samples in results.items():
        seconds = median_seconds(samples)
        spread = sorted(sample.seconds for sample in samples)
        print(
            f"  {name:<13} {GIBIBYTE / seconds / 1e6:4.0f} MB/s"
            f"  {median_seconds(results['limit probe']) / seconds:.2f} of the limit"
            f"  ({seconds:.2f} s, from {spread[0]:.2f} to {spread[-1]:.2f})"
        )


def memory(bench: Bench) -> None:
    """Peak memory for the system's headers and a 2 GiB file"""
    source = bench.folder / "source"
    shutil.copytree("/usr/include", source, symlinks=True)
    write_noise(source / "large.bin", 2 * GIBIBYTE)
    server = bench.repo().serve(source)
    sample = bench.checked(source, *bench.get(server.root, server.address, "-o"))
    files = sum(1 for path in source.rglob("*") if path.is_file())
    print(f"  {files} files in {sample.seconds:.1f} s")
    print(f"  serve, hashing included  {server.status('VmHWM') / 1024:.0f} MiB")
    print(f"  get                      {sample.peak_mebibytes:.0f} MiB")


def repeats(bench: Bench) -> None:
    """A chain export full of repeats, beside a plain thousand blocks"""
    fixtures = Path(os.environ.get("DAGFERRY_FIXTURES", ROOT / "../shared/fixtures"))
    export = fixtures / "kubo-t0054/lotus_testnet_export_128.car"
    if not export.exists():
        print("  left out: there are no fixtures")
        return
    dag = Dag()
    root = dag.value([dag.value([at, bytes(400)]) for at in range(1042)])
    sender = bench.repo()
    server = sender.serve(export, dag.car(bench.folder / "plain.car", root))

    def contender(cid: str) -> Callable[[], Sample]:
        expected = bench.folder / cid
        sender.run("export", cid, "--car", expected)
        return lambda: bench.checked(expected, *bench.get(cid, server.address, "--car"))

    contenders = {Path(one["path"]).name: contender(one["cid"]) for one in server.ready["roots"]}
    for name, samples in bench.in_turn(contenders).items():
        print(f"  {name:<30} {median_seconds(samples) * 1000:.0f} ms")


def resume(bench: Bench) -> None:
    """Resuming a tree of small blocks at 90%"""
    ours = json.loads(run(BINARIES / "library_bench", "resume", bench.folder).stdout)
    assert_same_tree(bench.folder / "in-one.car", bench.folder / "in-two.car")
    share = ours["rest_wire_bytes"] / (ours["whole_wire_bytes"] / 10)
    print(f"  {ours['blocks']} blocks; the request has {ours['request_bytes']} bytes")
    print(f"  the responder loads {ours['path_reads']} blocks before the first new one")
    print(f"  traffic is {share:.4f} of a tenth of the whole transfer's")
    print(f"  first new block, dagferry      {ours['first_new_block_seconds']:.3f} s")
    if go := bench.go:
        server = go.start("serve", bench.folder / "whole.car")
        theirs = go.fetch(server.address, ours["root"], "-have", bench.folder / "prefix.car")
        assert (theirs["errors"], theirs["blocks"]) == ([], ours["blocks"])
        print(f"  first new block, go-graphsync  {theirs['first_new_block_seconds']:.3f} s")


def stats(bench: Bench) -> None:
    """One peer's diagnostics, with ten requests of its own"""
    ours = json.loads(run(BINARIES / "library_bench", "stats", bench.folder).stdout)
    print(f"  {ours['alone_seconds'] * 1e6:.0f} µs alone")
    print(
        f"  {ours['crowded_seconds'] * 1e6:.0f} µs beside {ours['other_requests']} other requests"
    )


def journal(bench: Bench) -> None:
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
                daemon = repo.serve()
                starts.append(time.perf_counter() - start)
                repo.run("transfers", "show", f"{count - 1:012x}")
                answers.append(time.perf_counter() - start)
                summary: Line = {"waiting_on": {}}
                while summary["waiting_on"] != {"backoff": count}:
                    summary = repo.run("transfers", "--summary", "--json").done
                    assert not summary["faults"]
                peaks.append(daemon.status("VmHWM") / 1024)
    print(f"  ready after {statistics.median(starts):.2f} s")
    print(f"  first command answered after {statistics.median(answers):.2f} s")
    print(f"  at most {max(peaks):.0f} MiB, once each has been tried and listed")


def main() -> None:
    rows = {row.__name__: row for row in (one_file, memory, repeats, resume, stats, journal)}
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(rows)} [all]")
    parser.add_argument("--folder", type=Path, default="/dev/shm", help="needs 5 GiB [/dev/shm]")
    parser.add_argument("--runs", type=int, default=5, help="for each median [5]")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(rows):
        parser.error(f"there is no row {unknown.pop()}")
    if "DAGFERRY_GO_PEER" not in os.environ:
        print("go-graphsync is left out: there is no Go peer", file=sys.stderr)
    for name in arguments.rows or rows:
        print(rows[name].__doc__, flush=True)
        with ExitStack() as cleanup:
            rows[name](Bench(arguments.folder, arguments.runs, cleanup))


if __name__ == "__main__":
    main()
