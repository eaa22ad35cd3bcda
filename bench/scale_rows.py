"""dagferry beside itself, with more peers or more data."""

import json
import statistics
from collections.abc import Callable
from pathlib import Path

import contenders
from harness.dags import MEBIBYTE, write_noise
from harness.programs import BINARIES, assert_same_tree
from race_rows import BLOCKS, FILES, pull_car
from report import Result
from rig import GIBIBYTE, Bench, Contender, Sample, watching
from workloads import write_small_files, write_tree

PEERS = 500
SHARE_BYTES = 8 * MEBIBYTE
SEND_BUDGET_MEBIBYTES = 256


def crowd(bench: Bench) -> Result:
    """4,000 MiB to one peer, or 8 MiB to each of 500 at once"""
    lags = []
    bench.fresh_bytes = 0

    def contender(peers: int) -> Contender:
        source = write_noise(bench.folder / f"for{peers}", PEERS * SHARE_BYTES // peers)
        server = bench.repo().serve(source)

        def contend() -> Sample:
            words = ("crowd", bench.scratch, server.address, server.root, peers)
            with watching(server.process) as usage:
                sample = bench.measure(BINARIES / "library_bench", *words)
            seconds = json.loads(sample.output)["seconds"]
            for number in range(peers):
                assert_same_tree(source, bench.scratch / f"{number}.out")
            lags.append(max(seconds) / statistics.median(seconds))
            return Sample(max(seconds), sender=usage)

        return contend

    result = Result(bench.in_turn({"one peer": contender(1), "500 peers": contender(PEERS)}))
    result.add(
        "Throughput to 500 peers, relative to one", result.speed("500 peers", "one peer"), 0.7
    )
    result.add("Time of the slowest peer, relative to the median", max(lags), at_most=3)
    memory = result.peak_mebibytes("500 peers")
    result.add("Peak memory of the sender, MiB", memory, at_most=SEND_BUDGET_MEBIBYTES + 128)
    return result


def sources(bench: Bench) -> Result:
    """256 MiB from one source or three, each limited to 32 MiB/s"""
    source = write_noise(bench.folder / "source", GIBIBYTE // 4)
    servers = [bench.repo().serve(source, "--limit-rate", "32MiB") for _ in range(3)]

    def contender(count: int) -> Contender:
        words = [word for server in servers[:count] for word in ("--from", server.address)]
        get = bench.new_repo().words("get", servers[0].root, *words, "-o", bench.out)
        return lambda: bench.fetched(source, servers[0].process, *get)

    result = Result(bench.in_turn({"one source": contender(1), "three sources": contender(3)}))
    result.add("Speed of three, relative to one", result.speed("three sources", "one source"), 2.5)
    return result


def race_with_size(
    bench: Bench, write: Callable[[Path, int], Path], size: int, flag: str, mebibytes: int
) -> Result:
    def contender(times: int) -> Contender:
        source = write(bench.folder / f"source{times}", times * size)
        if flag == "--car":
            return pull_car(bench, source, source.with_suffix(".car"))[0]
        return contenders.pull(bench, bench.repo().serve(source), source, flag)

    result = Result(bench.in_turn({"the usual size": contender(1), "ten times": contender(10)}))
    cost = result.speed("the usual size", "ten times") / 10
    result.add("Time for each part, relative to the smaller size", cost, at_most=1.5)
    result.add("Peak memory, MiB", result.peak_mebibytes("ten times"), at_most=mebibytes)
    return result


def large_file(bench: Bench) -> Result:
    """10 GiB beside 1 GiB"""
    return race_with_size(bench, write_noise, GIBIBYTE, "-o", 64)


def many_files(bench: Bench) -> Result:
    """200,000 files beside 20,000"""
    return race_with_size(bench, write_small_files, FILES, "-o", 256)


def large_tree(bench: Bench) -> Result:
    """10,000,000 blocks beside 1,000,000"""
    return race_with_size(bench, write_tree, BLOCKS, "--car", 256)
