"""What one more version of a name costs, in a large tree and after many versions."""

import random
import statistics
import time
from dataclasses import dataclass
from pathlib import Path

from harness.dags import MEBIBYTE, write_noise
from harness.programs import Background, Repo, assert_same_tree
from report import Result
from rig import Bench

EDITS = 20
SMALL_TREE, LARGE_TREE = 20_000, 200_000
VERSIONS = 200
# Longer than a transfer takes to record its end.
SETTLING_SECONDS = 0.3


def write_tree(top: Path, files: int, per_folder: int) -> list[Path]:
    paths = [top / f"{number // per_folder}/{number}.dat" for number in range(files)]
    for folder in {path.parent for path in paths}:
        folder.mkdir(parents=True)
    for path in paths:
        path.write_text(f"{path.name}\n" * 10)
    return paths


def cpu_seconds(program: Background) -> float:
    """Of the whole process, to the nanosecond."""
    # As clock_getcpuclockid(3) makes it, which Python lacks.
    return time.clock_gettime((~program.process.pid << 3) | 2)


@dataclass
class Mirror:
    paths: list[Path]
    source: Path
    copy: Path
    server: Background
    follower: Background

    @staticmethod
    def start(bench: Bench, files: int, per_folder: int) -> "Mirror":
        source, copy = bench.folder / f"source{files}", bench.folder / f"copy{files}"
        paths = write_tree(source, files, per_folder)
        server = bench.repo().serve(source, "--watch", "--name", "tree")
        flags = ("--update", "--delete", "--follow")
        follower = bench.repo().start("get", "@tree", "--from", server.address, "-o", copy, *flags)
        follower.expect("updated")
        return Mirror(paths, source, copy, server, follower)

    def edit(self, noise: random.Random) -> tuple[float, float, float]:
        """The seconds until the copy has it, and the CPU seconds of the source and the follower."""
        path, content = noise.choice(self.paths), noise.randbytes(200)
        before = cpu_seconds(self.server), cpu_seconds(self.follower)
        start = time.perf_counter()
        path.write_bytes(content)
        copied = self.copy / path.relative_to(self.source)
        while copied.read_bytes() != content:
            self.follower.expect("updated")
        seconds = time.perf_counter() - start
        time.sleep(SETTLING_SECONDS)
        return seconds, cpu_seconds(self.server) - before[0], cpu_seconds(self.follower) - before[1]


def edit_in_turn(bench: Bench, per_folder: int) -> Result:
    small, large = (Mirror.start(bench, files, per_folder) for files in (SMALL_TREE, LARGE_TREE))
    noise = random.Random(1)
    rounds = [(small.edit(noise), large.edit(noise)) for _ in range(EDITS)]
    for mirror in (small, large):
        assert_same_tree(mirror.source, mirror.copy)

    result = Result(runs=EDITS)
    result.add(
        "Seconds until the copy has it, at worst", max(one[1][0] for one in rounds), at_most=2
    )
    for side, name in ((1, "source"), (2, "follower")):
        few, many = (statistics.mean(one[tree][side] for one in rounds) for tree in (0, 1))
        result.add(f"The {name}'s CPU milliseconds", 1000 * many)
        result.add("The same, over that with 20,000 files", many / few, at_most=2)
    result.add("The source's memory, MiB", large.server.status("VmRSS") // 1024)
    return result


def follow(bench: Bench) -> Result:
    """One edit among 200,000 watched files, 100 to a folder"""
    return edit_in_turn(bench, 100)


def follow_flat(bench: Bench) -> Result:
    """One edit among 200,000 watched files in one folder"""
    return edit_in_turn(bench, LARGE_TREE)


def versions(bench: Bench) -> Result:
    """200 retained versions of 20,000 files and a 64 MiB file"""
    noise = random.Random(1)
    source = bench.folder / "source"
    paths = write_tree(source, SMALL_TREE, 100)
    large = write_noise(source / "large", 64 * MEBIBYTE)
    words = ("add", source, "--name", "set", "--versions", 2 * VERSIONS)

    def edit() -> None:
        noise.choice(paths).write_bytes(noise.randbytes(200))
        with large.open("r+b") as file:
            file.seek(noise.randrange(63 * MEBIBYTE))
            file.write(noise.randbytes(4096))

    def add_versions(repo: Repo, count: int) -> None:
        for _ in range(count):
            edit()
            repo.run(*words)

    def pack_bytes(repo: Repo) -> int:
        return sum(pack.stat().st_size for pack in (repo.path / "packs").iterdir())

    old, young = bench.repo(), bench.repo()
    add_versions(old, 2)
    before = old.disk_bytes(), pack_bytes(old)
    add_versions(old, VERSIONS - 2)
    growth, packed = old.disk_bytes() - before[0], pack_bytes(old) - before[1]
    add_versions(young, 2)

    bench.fresh_bytes = 0
    result = Result({"add after 200": [], "add after 2": []})
    for _ in range(3 * bench.runs):
        edit()
        for name, repo in zip(result.samples, (old, young), strict=True):
            result.samples[name].append(bench.measure(*repo.words(*words)))
    result.compare("add after 200", "add after 2", at_least=0.9)
    result.add("New blocks in each version, KiB", packed / (VERSIONS - 2) / 1024, at_most=128)
    result.add("The repo's growth, over the new blocks", growth / packed, at_most=1.25)
    return result
