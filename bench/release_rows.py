"""This version beside release 0.1.0. Each fetches from a server of its own version."""

from pathlib import Path

import contenders
import race_rows
from harness.dags import write_noise
from harness.programs import DAGFERRY, release_program
from report import Result
from rig import GIBIBYTE, Bench, Contender
from workloads import write_small_files, write_tree

OURS, THEIRS = "dagferry get", "dagferry 0.1.0"
TARGET = 0.95


def race_with_release(bench: Bench, source: Path) -> Result:
    def contender(name: str, program: Path) -> Contender:
        if source.suffix == ".car":
            return race_rows.pull_car(bench, source, source.with_name(f"{name}.car"), program)[0]
        return contenders.pull(
            bench, bench.repo(program).serve(source), source, "-o", program=program
        )

    field = {OURS: contender(OURS, DAGFERRY), THEIRS: contender(THEIRS, release_program())}
    result = Result(bench.in_turn(field, warm_up=True))
    result.compare(OURS, THEIRS, TARGET)
    return result


def one_file(bench: Bench) -> Result:
    """The 1 GiB file, beside the last release"""
    return race_with_release(bench, write_noise(bench.folder / "source", GIBIBYTE))


def small_files(bench: Bench) -> Result:
    """The 20,000 files, beside the last release"""
    return race_with_release(bench, write_small_files(bench.folder / "source", race_rows.FILES))


def tree(bench: Bench) -> Result:
    """The tree of 1,000,000 blocks, beside the last release"""
    return race_with_release(bench, write_tree(bench.folder / "tree.car", race_rows.BLOCKS))
