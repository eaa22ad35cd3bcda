"""What the rows share: a scratch folder, repos, and a way to time a command."""

import itertools
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from harness.dags import MEBIBYTE
from harness.programs import GoPeer, Repo, Word, assert_same_tree, run

GIBIBYTE = 1024 * MEBIBYTE


@dataclass
class Sample:
    seconds: float
    peak_mebibytes: float


def measure(*words: Word) -> Sample:
    """GNU time reports the child's own peak, which a child of Python would inherit from it."""
    start = time.perf_counter()
    finished = run("/usr/bin/time", "-f", "%M", *words)
    return Sample(time.perf_counter() - start, int(finished.stderr.split()[-1]) / 1024)


def median_seconds(samples: list[Sample]) -> float:
    return statistics.median(sample.seconds for sample in samples)


class Bench:
    """One row's scratch folder and processes."""

    def __init__(self, parent: Path, runs: int, cleanup: ExitStack) -> None:
        self.runs = runs
        self.folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir=parent)))
        self.out = self.folder / "out"
        self._cleanup = cleanup
        self._numbers = itertools.count()
        program = os.environ.get("DAGFERRY_GO_PEER")
        self.go = GoPeer(Path(program), cleanup) if program else None

    def repo(self) -> Repo:
        return Repo(self.folder / f"repo{next(self._numbers)}", self._cleanup)

    def get(self, root: str, address: str, flag: str) -> list[Word]:
        return self.repo().words("get", root, "--from", address, flag, self.out)

    def checked(self, expected: Path, *words: Word) -> Sample:
        sample = measure(*words)
        assert_same_tree(expected, self.out)
        run("rm", "-r", self.out)
        return sample

    def in_turn(self, contenders: dict[str, Callable[[], Sample]]) -> dict[str, list[Sample]]:
        """Alternates, so that a slow spell hits all alike. The first round only warms up."""
        rounds = [{name: one() for name, one in contenders.items()} for _ in range(self.runs + 1)]
        return {name: [samples[name] for samples in rounds[1:]] for name in contenders}
