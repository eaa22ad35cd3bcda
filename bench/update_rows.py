"""Bringing an earlier copy up to date, beside rsync. Each run changes the source anew."""

import itertools
import json
import os
import random
import re
from collections.abc import Callable
from pathlib import Path

import contenders
from harness.dags import MEBIBYTE, car_blocks, write_noise
from harness.programs import Repo, assert_same_tree, run
from race_rows import FILES, RSYNC
from report import Result
from rig import GIBIBYTE, Bench, Contender, Sample, Usage, watching
from workloads import write_small_files

SLACK_BYTES = 64 * 1024
ADD_AND_GET, GET = "dagferry add and get", "dagferry get"
PUSH, PUSH_TO_INBOX = "dagferry push to a repo", "dagferry push to an inbox"
RSYNC_COPY = "rsync --copy-dest over ssh"

# Returns the files that it has written to.
Change = Callable[[Path, random.Random], list[Path]]


def block_sizes(repo: Repo, root: str) -> dict[object, int]:
    car = repo.run("export", root, "--car", "-").stdout
    return {cid: len(data) for cid, data in car_blocks(car)}


def traffic_of(sample: Sample) -> int:
    if counts := re.findall(rb"Total bytes (?:sent|received): (\d+)", sample.output):
        return sum(map(int, counts))
    return int(json.loads(sample.output.splitlines()[-1])["wire_bytes"])


def add_and_get(bench: Bench, source: Path, fetches: list[Sample]) -> Contender:
    """The fetches alone are appended to `fetches`."""
    sender, receiver, copy = bench.repo(), bench.repo(), bench.folder / "fetched"
    server = sender.serve()
    receiver.get(sender.run("add", source).text, server.address, "-o", copy)

    def contend() -> Sample:
        with watching(server.process) as usage:
            added = bench.measure(*sender.words("add", source))
            words = ("get", added.output.decode().strip(), "--from", server.address, "--json")
            fetched = bench.time(*receiver.words(*words, "--update", "--delete", "-o", copy))
        assert_same_tree(source, copy)
        fetches.append(fetched)
        usage += Usage(added.receiver.cpu_seconds if added.receiver else 0)
        return Sample(added.seconds + fetched.seconds, fetched.receiver, usage, fetched.output)

    return contend


def push(bench: Bench, source: Path, inbox: Path | None) -> Contender:
    sender, receiver = bench.repo(), bench.repo()
    server = receiver.serve("--accept-push", "any", *(("--inbox", inbox) if inbox else ()))
    sender.push(source, server.address)

    def contend() -> Sample:
        earlier = set(inbox.iterdir()) if inbox else set()
        with watching(server.process) as usage:
            pushed = bench.measure(*sender.words("push", source, "--to", server.address, "--json"))
        if inbox:
            assert_same_tree(source, *(set(inbox.iterdir()) - earlier))
            run("rm", "-r", *earlier)
        else:
            root = json.loads(pushed.output.splitlines()[-1])["root"]
            exporter = bench.new_repo()
            exporter.get(root, server.address, "-o", bench.out)
            assert_same_tree(source, bench.out)
        return Sample(pushed.seconds, usage, pushed.receiver, pushed.output)

    return contend


def race_to_update(bench: Bench, source: Path, change: Change, has_targets: bool) -> Result:
    fetches: list[Sample] = []
    field = {
        ADD_AND_GET: add_and_get(bench, source, fetches),
        PUSH: push(bench, source, None),
        PUSH_TO_INBOX: push(bench, source, bench.folder / "inbox"),
    }
    if not bench.setting.alone:
        flags = ("--delete", "--stats", "--no-human-readable")
        run("cp", "-a", source, copy := bench.folder / "rsynced")
        # This comes first, while `copy` is still the earlier version.
        if source.is_dir():
            field[RSYNC_COPY] = contenders.rsync_over_ssh(
                bench, source, *flags, f"--copy-dest={copy}"
            )
        field[RSYNC] = contenders.rsync_over_ssh(bench, source, *flags, out=copy)

    auditor = bench.repo()
    known = block_sizes(auditor, auditor.run("add", source).text)
    noise, dates, changed_bytes = random.Random(1), itertools.count(10**9, 60), []

    def change_source() -> None:
        # rsync would take a file of the same size and second as unchanged.
        for path, date in zip(change(source, noise), dates, strict=False):
            os.utime(path, (date, date))
        now = block_sizes(auditor, auditor.run("add", source).text)
        changed_bytes.append(sum(size for cid, size in now.items() if cid not in known))
        known.update(now)

    result = Result(bench.in_turn(field, before_round=change_source))
    result.samples[GET] = fetches
    for ours, target in ((ADD_AND_GET, 1), (GET, None), (PUSH, 1 / 1.5), (PUSH_TO_INBOX, 1 / 1.5)):
        result.compare(ours, RSYNC, round(target, 3) if target and has_targets else None)
    result.compare(PUSH_TO_INBOX, RSYNC_COPY)
    allowed = int(1.2 * max(changed_bytes)) + SLACK_BYTES
    result.add("Bytes in the changed blocks", max(changed_bytes))
    for name in (GET, PUSH, PUSH_TO_INBOX, RSYNC):
        if name in result.samples:
            traffic = max(map(traffic_of, result.samples[name]))
            at_most = None if name == RSYNC else allowed
            result.add(f"Traffic of {name}, bytes", traffic, at_most=at_most)
    return result


def update_file(bench: Bench) -> Result:
    """1 MiB overwritten in the 1 GiB file"""

    def change(path: Path, noise: random.Random) -> list[Path]:
        with path.open("r+b") as file:
            file.seek(GIBIBYTE // 3)
            file.write(noise.randbytes(MEBIBYTE))
        return [path]

    return race_to_update(bench, write_noise(bench.folder / "source", GIBIBYTE), change, False)


def update_files(bench: Bench) -> Result:
    """10 of the 20,000 files changed"""

    def change(folder: Path, noise: random.Random) -> list[Path]:
        paths = noise.sample(sorted(folder.rglob("*.dat")), 10)
        for path in paths:
            path.write_bytes(noise.randbytes(noise.randint(1024, 8192)))
        return paths

    return race_to_update(bench, write_small_files(bench.folder / "source", FILES), change, True)
