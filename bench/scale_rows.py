"""dagferry beside itself, with more peers or more data."""

import json
import statistics
from collections.abc import Callable
from pathlib import Path

import contenders
from harness.dags import MEBIBYTE, write_noise
from harness.programs import BINARIES, assert_same_tree
from race_rows import BLOCKS, FILES, pull_car
from report import Race
from rig import GIBIBYTE, Bench, Contender, Sample, watching
from workloads import write_small_files, write_tree

PEERS = 500
SHARE_BYTES = 8 * MEBIBYTE
SEND_BUDGET_MEBIBYTES = 256


def crowd(bench: Bench) -> Race:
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

    race = Race(bench.in_turn({"one peer": contender(1), "500 peers": contender(PEERS)}))
    race.expect("500 peers", "one peer", 0.7)
    race.judge(f"the slowest peer: at most {max(lags):.2f} times the median", "3", max(lags) <= 3)
    race.expect_memory("500 peers", SEND_BUDGET_MEBIBYTES + 128, receiver_too=False)
    return race


def sources(bench: Bench) -> Race:
    """256 MiB from one source or three, each limited to 32 MiB/s"""
    source = write_noise(bench.folder / "source", GIBIBYTE // 4)
    servers = [bench.repo().serve(source, "--limit-rate", "32MiB") for _ in range(3)]

    def contender(count: int) -> Contender:
        words = [word for server in servers[:count] for word in ("--from", server.address)]
        get = bench.new_repo().words("get", servers[0].root, *words, "-o", bench.out)
        return lambda: bench.fetched(source, servers[0].process, *get)

    race = Race(bench.in_turn({"one source": contender(1), "three sources": contender(3)}))
    race.expect("three sources", "one source", 2.5)
    return race


def race_with_size(
    bench: Bench, write: Callable[[Path, int], Path], size: int, flag: str, mebibytes: int
) -> Race:
    def contender(times: int) -> Contender:
        source = write(bench.folder / f"source{times}", times * size)
        if flag == "--car":
            return pull_car(bench, source, source.with_suffix(".car"))[0]
        return contenders.pull(bench, bench.repo().serve(source), source, flag)

    race = Race(bench.in_turn({"the usual size": contender(1), "ten times": contender(10)}))
    cost = race.speed("the usual size", "ten times") / 10
    race.judge(f"ten times: {cost:.2f} times as long for each part", "1.5", cost <= 1.5)
    race.expect_memory("ten times", mebibytes)
    return race


def large_file(bench: Bench) -> Race:
    """10 GiB beside 1 GiB"""
    return race_with_size(bench, write_noise, GIBIBYTE, "-o", 64)


def many_files(bench: Bench) -> Race:
    """200,000 files beside 20,000"""
    return race_with_size(bench, write_small_files, FILES, "-o", 256)


def large_tree(bench: Bench) -> Race:
    """10,000,000 blocks beside 1,000,000"""
    return race_with_size(bench, write_tree, BLOCKS, "--car", 256)
