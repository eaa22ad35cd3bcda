"""How fast data moves, and in how much memory."""

import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from harness.dags import Dag, write_noise
from harness.programs import BINARIES, ROOT, WHOLE_DAG, Word, assert_same_tree, run
from rig import GIBIBYTE, Bench, Sample, median_seconds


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
