"""What skipping repeats and starting at a path save."""

import json
import os
from pathlib import Path

from harness.dags import Dag
from harness.programs import BINARIES, ROOT, assert_same_tree, run
from report import Race
from rig import Bench, Contender


def repeats(bench: Bench) -> Race | None:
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

    field = {Path(one["path"]).name: contender(one["cid"]) for one in server.ready["roots"]}
    return Race(bench.in_turn(field, warm_up=True))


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
