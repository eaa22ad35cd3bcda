"""What skipping repeats and starting at a path save."""

import json
import os
from pathlib import Path

from harness.dags import Dag
from harness.programs import BINARIES, ROOT, assert_same_tree, run
from report import Result, median_seconds
from rig import Bench, Contender


def repeats(bench: Bench) -> Result | None:
    """A chain export full of repeats, beside a plain thousand blocks"""
    fixtures = Path(os.environ.get("DAGFERRY_FIXTURES", ROOT / "../shared/fixtures"))
    export = fixtures / "kubo-t0054/lotus_testnet_export_128.car"
    if not export.exists():
        print("  left out: there are no fixtures")
        return None
    dag = Dag()
    root = dag.value([dag.value([at, bytes(400)]) for at in range(1042)])
    sender = bench.repo()
    server = sender.serve(export, dag.car(bench.folder / "plain.car", root))

    def contender(cid: str) -> Contender:
        expected = bench.folder / cid
        sender.run("export", cid, "--car", expected)
        words = bench.new_repo().words("get", cid, "--from", server.address, "--car", bench.out)
        return lambda: bench.fetched(expected, server.process, *words)

    names = {export.name: "the chain export", "plain.car": "the plain blocks"}
    field = {names[Path(one["path"]).name]: contender(one["cid"]) for one in server.ready["roots"]}
    result = Result(bench.in_turn(field, warm_up=True))
    for name, samples in result.samples.items():
        result.add(f"Seconds for {name}", median_seconds(samples))
    return result


def resume(bench: Bench) -> Result:
    """Resuming a tree of 1,000,000 blocks at 90%"""
    ours = json.loads(run(BINARIES / "library_bench", "resume", bench.folder).stdout)
    assert_same_tree(bench.folder / "in-one.car", bench.folder / "in-two.car")
    share = ours["rest_wire_bytes"] / (ours["whole_wire_bytes"] / 10)
    result = Result()
    result.add("Bytes in the request", ours["request_bytes"], at_most=4096)
    result.add("Blocks that the sender loads before the first new one", ours["path_reads"])
    result.add("Traffic, relative to a tenth of the whole", share, at_most=1.02)
    result.add("Seconds to the first new block", ours["first_new_block_seconds"])
    if go := bench.go:
        server = go.start("serve", bench.folder / "whole.car")
        theirs = go.fetch(server.address, ours["root"], "-have", bench.folder / "prefix.car")
        assert (theirs["errors"], theirs["blocks"]) == ([], ours["blocks"])
        result.add("The same from Go to Go", theirs["first_new_block_seconds"])
    return result
