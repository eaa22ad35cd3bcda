"""Bitswap with Kubo: dagferry and Kubo fetch from the same Kubo, and Kubo fetches from dagferry."""

from pathlib import Path

import contenders
from delay_proxy import DelayProxy
from harness.dags import write_noise
from race_rows import FILES
from report import Result
from rig import GIBIBYTE, Bench
from workloads import write_small_files

OURS, THEIRS, SERVED = "dagferry from Kubo", "Kubo from Kubo", "Kubo from dagferry"
LINK_BYTES_PER_SECOND = 1e9 / 8


def race(bench: Bench, source: Path, target: float, round_trip_seconds: float = 0) -> Result | None:
    def over_link(address: str) -> str:
        if not round_trip_seconds:
            return address
        port = address.split("/")[4]
        proxy = DelayProxy(int(port), round_trip_seconds, LINK_BYTES_PER_SECOND)
        return address.replace(f"/tcp/{port}/", f"/tcp/{bench.cleanup.enter_context(proxy).port}/")

    if not bench.kubo:
        return None
    server = bench.repo().serve(source)
    kubo, address = contenders.serving_kubo(bench, bench.kubo, source, server.root)
    address = over_link(address)
    words = ("get", server.root, "--from", address, "-o", bench.out)
    field = {
        OURS: lambda: bench.fetched(source, kubo.daemon, *bench.new_repo().words(*words)),
        THEIRS: contenders.kubo_get(bench, bench.kubo, source, server.root, address, kubo.daemon),
        SERVED: contenders.kubo_get(
            bench, bench.kubo, source, server.root, over_link(server.address), server.process
        ),
    }
    result = Result(bench.in_turn(field))
    result.compare(OURS, THEIRS, target)
    result.compare(SERVED, THEIRS, 1)
    ends = [one.receiver for one in result.samples[OURS]]
    ends += [one.sender for one in result.samples[SERVED]]
    peak = round(max(end.peak_mebibytes for end in ends if end))
    result.add("Peak memory of dagferry, MiB", peak, at_most=96)
    return result


def one_file(bench: Bench) -> Result | None:
    """The 1 GiB file over Bitswap"""
    return race(bench, write_noise(bench.folder / "source", GIBIBYTE), 1.5)


def small_files(bench: Bench) -> Result | None:
    """The 20,000 files over Bitswap"""
    return race(bench, write_small_files(bench.folder / "source", FILES), 3)


def one_file_far(bench: Bench) -> Result | None:
    """The 1 GiB file over Bitswap, with a round trip of 100 ms"""
    return race(bench, write_noise(bench.folder / "source", GIBIBYTE), 1.5, 0.1)


def small_files_far(bench: Bench) -> Result | None:
    """The 20,000 files over Bitswap, with a round trip of 100 ms"""
    return race(bench, write_small_files(bench.folder / "source", FILES), 3, 0.1)
