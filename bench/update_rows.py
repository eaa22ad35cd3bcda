"""Bringing an earlier copy up to date, beside rsync."""

import json
import random
import re
from collections.abc import Callable
from pathlib import Path

import contenders
from harness.dags import MEBIBYTE, car_blocks, write_noise
from harness.programs import Background, Repo, assert_same_tree, run
from race_rows import FILES
from report import Result
from rig import GIBIBYTE, Bench, Contender, Sample, watching
from workloads import write_small_files

SLACK_BYTES = 64 * 1024


def new_block_bytes(repo: Repo, old: str, new: str) -> int:
    def sizes(root: str) -> dict[object, int]:
        car = repo.run("export", root, "--car", "-").stdout
        return {cid: len(data) for cid, data in car_blocks(car)}

    known = sizes(old)
    return sum(size for cid, size in sizes(new).items() if cid not in known)


def traffic_of(sample: Sample) -> int:
    if counts := re.findall(rb"Total bytes (?:sent|received): (\d+)", sample.output):
        return sum(map(int, counts))
    return int(json.loads(sample.output.splitlines()[-1])["wire_bytes"])


def race_to_update(bench: Bench, old: Path, change: Callable[[Path], None]) -> Result:
    new = bench.folder / "new"
    run("cp", "-a", old, new)
    change(new)
    sender = bench.repo()
    old_root = sender.run("add", old).text
    server = sender.serve(new)
    changed = new_block_bytes(sender, old_root, server.root)

    def with_earlier_copy() -> Repo:
        run("cp", "-a", old, bench.out)
        repo = bench.new_repo()
        repo.run("add", bench.out)
        return repo

    def pull(source: Background) -> Contender:
        words = (
            "get",
            server.root,
            "--from",
            source.address,
            "--json",
            "--update",
            "--force",
            "-o",
        )
        return lambda: bench.fetched(
            new, source.process, *with_earlier_copy().words(*words, bench.out)
        )

    def push() -> Sample:
        inbox = bench.scratch / "inbox"
        with with_earlier_copy().serve("--accept-push", "any", "--inbox", inbox) as receiver:
            words = ("push", server.root, "--to", receiver.address, "--json")
            with watching(receiver.process) as usage:
                pushed = bench.measure(*pusher.words(*words))
        assert_same_tree(new, *inbox.iterdir())
        return Sample(pushed.seconds, usage, pushed.receiver, pushed.output)

    pusher = bench.repo()
    pusher.run("add", new)
    field = {"dagferry get": pull(server), "dagferry push": push}
    if bench.go:
        car = bench.folder / "new.car"
        sender.run("export", server.root, "--car", car)
        field["dagferry get from Go"] = pull(bench.go.start("serve", "-default-validator", car))
        car.unlink()
    if not bench.setting.alone:
        rsync = contenders.rsync_over_ssh(bench, new, "--stats", "--no-human-readable")

        def rsync_onto_earlier_copy() -> Sample:
            run("cp", "-a", old, bench.out)
            return rsync()

        field["rsync over ssh"] = rsync_onto_earlier_copy

    result = Result(bench.in_turn(field))
    allowed = int(1.2 * changed) + SLACK_BYTES
    result.add("Bytes in the changed blocks", changed)
    for name, samples in result.samples.items():
        is_ours = name.startswith("dagferry")
        traffic = max(map(traffic_of, samples))
        result.add(f"Traffic of {name}, bytes", traffic, at_most=allowed if is_ours else None)
        if is_ours:
            result.compare(name, "rsync over ssh")
    return result


def update_file(bench: Bench) -> Result:
    """1 MiB overwritten in the 1 GiB file"""

    def change(path: Path) -> None:
        with path.open("r+b") as file:
            file.seek(GIBIBYTE // 3)
            file.write(random.Random(1).randbytes(MEBIBYTE))

    return race_to_update(bench, write_noise(bench.folder / "old", GIBIBYTE), change)


def update_files(bench: Bench) -> Result:
    """10 of the 20,000 files changed"""

    def change(folder: Path) -> None:
        noise = random.Random(1)
        for path in noise.sample(sorted(folder.rglob("*.dat")), 10):
            path.write_bytes(noise.randbytes(noise.randint(1024, 8192)))

    return race_to_update(bench, write_small_files(bench.folder / "old", FILES), change)
